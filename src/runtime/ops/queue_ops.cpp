#include "core/fail.h"
#include "headrace/inference.h"
#include "headrace/op_def.h"
#include "runtime/ops/queue_state.h"

namespace headrace {
namespace {

using runtime::QueueState;
using Types = std::vector<DType>;
using Shapes = std::vector<PartialShape>;

constexpr std::string_view kQueueOp = "FIFOQueueV2";

QueueState::Spec spec_of(const Node& queue) {
  const auto& shared_name = queue.attr<std::string>("shared_name");
  return {shared_name.empty() ? queue.name() : shared_name, queue.attr<std::int64_t>("capacity"),
          queue.attr<Types>("component_types"), queue.attr<Shapes>("shapes")};
}

// The queue behind an op's handle, if the graph shows it.
std::optional<QueueState::Spec> static_spec(const Inference& op) {
  const Node& producer = *op.node().inputs()[0].node;
  return producer.op().name == kQueueOp ? std::optional(spec_of(producer)) : std::nullopt;
}

void require_types(const QueueState::Spec& queue, const Types& types) {
  if (types.size() != queue.dtypes.size()) {
    fail_value("queue '{}' has {} components, not {}", queue.name, queue.dtypes.size(), types.size());
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i] != queue.dtypes[i]) {
      fail_type("component {} of queue '{}' is {}, not {}", i, queue.name, queue.dtypes[i], types[i]);
    }
  }
}

// Checks what is known of the components to enqueue, and returns the number of elements, or kUnknown.
std::int64_t check_components(const QueueState::Spec& queue, Shapes shapes, bool is_batch) {
  std::int64_t count = is_batch ? kUnknown : 1;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i].has_rank()) continue;
    if (is_batch) {
      if (shapes[i].rank() == 0) fail_value("component {} is a scalar, but needs an axis of elements", i);
      if (count != kUnknown && shapes[i][0] != kUnknown && shapes[i][0] != count) {
        fail_value("the components have different numbers of elements: {} and {}", count, shapes[i][0]);
      }
      count = std::max(count, shapes[i][0]);
      shapes[i] = std::vector(shapes[i].extents().begin() + 1, shapes[i].extents().end());
    }
    if (!queue.shapes.empty() && !queue.shapes[i].merged_with(shapes[i])) {
      fail_value("component {} of queue '{}' has shape {}, not {}", i, queue.name, queue.shapes[i], shapes[i]);
    }
  }
  return count;
}

void infer_queue(Inference& op) {
  const QueueState::Spec queue = spec_of(op.node());
  if (queue.dtypes.empty()) fail_value("a queue needs at least one component");
  if (queue.capacity == 0) fail_value("a queue's capacity cannot be 0");
  if (!queue.shapes.empty() && queue.shapes.size() != queue.dtypes.size()) {
    fail_value("it has {} shapes for {} components", queue.shapes.size(), queue.dtypes.size());
  }
  for (const PartialShape& shape : queue.shapes) {
    if (!shape.is_fully_defined()) fail_value("a queue's shapes must be fully defined, but one is {}", shape);
  }
  op.set_output(0, {});
}

void infer_enqueue(Inference& op, bool is_batch) {
  const auto queue = static_spec(op);
  if (!queue) return;
  require_types(*queue, op.attr<Types>("Tcomponents"));
  Shapes shapes;
  for (int i = 1; i < op.input_count(); ++i) shapes.push_back(op.input(i));
  check_components(*queue, std::move(shapes), is_batch);
}

void infer_dequeue(Inference& op, bool is_batch) {
  if (is_batch) op.input_of_rank(1, 0);
  const auto count = is_batch ? op.ints(1) : std::nullopt;
  if (count && count->at(0) < 0) fail_value("cannot dequeue {} elements", count->at(0));
  const auto queue = static_spec(op);
  if (!queue) return;
  require_types(*queue, op.attr<Types>("component_types"));
  for (int i = 0; i < std::ssize(queue->shapes); ++i) {
    std::vector<std::int64_t> extents = queue->shapes[i].extents();
    if (is_batch) extents.insert(extents.begin(), count ? count->at(0) : kUnknown);
    op.set_output(i, std::move(extents));
  }
}

std::shared_ptr<QueueState> find_queue(KernelContext& context, const std::string& name,
                                       const std::function<std::shared_ptr<void>()>& make = nullptr) {
  return std::static_pointer_cast<QueueState>(context.resource("queue:" + name, make));
}

std::shared_ptr<QueueState> queue_of(KernelContext& context) {
  return find_queue(context, context.input(0).item<std::string>());
}

void open_queue(KernelContext& context) {
  const QueueState::Spec spec = spec_of(context.node());
  if (find_queue(context, spec.name, [&] { return std::make_shared<QueueState>(spec); })->spec() != spec) {
    fail_value("the shared queue '{}' has another capacity, or other types or shapes", spec.name);
  }
  context.allocate_output(0, {}).values<std::string>()[0] = spec.name;
}

void enqueue(KernelContext& context, bool is_batch) {
  const auto queue = queue_of(context);
  const auto& types = context.node().attr<Types>("Tcomponents");
  require_types(queue->spec(), types);
  Shapes shapes;
  for (int i = 1; i <= std::ssize(types); ++i) shapes.push_back(context.input(i).shape());
  std::deque<QueueState::Element> elements(check_components(queue->spec(), std::move(shapes), is_batch));
  for (int i = 1; i <= std::ssize(types); ++i) {
    Tensor component = context.input(i);
    const Shape shape(std::span(component.shape().begin() + (is_batch ? 1 : 0), component.shape().end()));
    auto* next = static_cast<std::byte*>(component.data());
    for (QueueState::Element& element : elements) {
      next += element.emplace_back(Tensor::wrap(component.dtype(), shape, next).clone()).bytes();
    }
  }
  queue->enqueue(context, std::move(elements));
}

void dequeue(KernelContext& context, bool is_batch) {
  const auto queue = queue_of(context);
  require_types(queue->spec(), context.node().attr<Types>("component_types"));
  if (!is_batch) return queue->dequeue(context, std::nullopt);
  const int count = context.input(1).item<std::int32_t>();
  if (count < 0) fail_value("cannot dequeue {} elements", count);
  if (queue->spec().shapes.empty()) fail_value("dequeue_many needs queue '{}' to have shapes", queue->spec().name);
  queue->dequeue(context, count);
}

void define_queue_op(std::string_view signature, unsigned traits, std::function<void(Inference&)> infer,
                     OpaqueKernel kernel) {
  const OpDef& op = define_op(signature, {.traits = kStateful | traits, .infer = std::move(infer)});
  register_kernel(op.name, "CPU", std::move(kernel));
}

const OpFamily family([] {
  define_queue_op(
      "FIFOQueueV2() -> (handle: resource) "
      "{component_types: types; shapes: shapes = []; capacity: int = -1; shared_name: string = ''}",
      kNoTraits, infer_queue, open_queue);
  for (const bool is_batch : {false, true}) {
    define_queue_op(
        fmt::format("QueueEnqueue{}V2(handle: resource, components: Tcomponents) {{Tcomponents: types}}",
                    is_batch ? "Many" : ""),
        kMayBlock, [=](Inference& op) { infer_enqueue(op, is_batch); },
        [=](KernelContext& context) { enqueue(context, is_batch); });
    define_queue_op(
        fmt::format("{} -> (components: component_types) {{component_types: types}}",
                    is_batch ? "QueueDequeueManyV2(handle: resource, n: int32)" : "QueueDequeueV2(handle: resource)"),
        kMayBlock, [=](Inference& op) { infer_dequeue(op, is_batch); },
        [=](KernelContext& context) { dequeue(context, is_batch); });
  }
  define_queue_op(
      "QueueSizeV2(handle: resource) -> (size: int32)", kNoTraits, [](Inference& op) { op.set_output(0, {}); },
      [](KernelContext& context) { context.set_output(0, static_cast<std::int32_t>(queue_of(context)->size())); });
  define_queue_op(
      "QueueCloseV2(handle: resource) {cancel_pending_enqueues: bool = false}", kNoTraits, nullptr,
      [](KernelContext& context) { queue_of(context)->close(context.node().attr<bool>("cancel_pending_enqueues")); });
});

}  // namespace
}  // namespace headrace
