#include "headrace/queue.h"

namespace headrace {
namespace {

// An op that is given no name is called after its queue: "fifo_queue_enqueue".
Node* add_queue_op(Output handle, std::string_view op, std::vector<Output> inputs, Attrs attrs, std::string_view name,
                   std::string_view suffix) {
  const std::string& queue = handle.node->name();
  const std::string fallback = queue.substr(queue.rfind('/') + 1).append(suffix);
  inputs.insert(inputs.begin(), handle);
  return handle.node->graph().add(op, std::move(inputs), std::move(attrs), name.empty() ? fallback : name);
}

std::vector<Output> outputs_of(const Node* node) {
  std::vector<Output> outputs;
  outputs.reserve(node->output_count());
  for (int i = 0; i < node->output_count(); ++i) outputs.push_back(node->output(i));
  return outputs;
}

}  // namespace

FIFOQueue::FIFOQueue(std::int64_t capacity, std::vector<DType> dtypes, std::vector<PartialShape> shapes,
                     std::string_view name, std::string_view shared_name, const Graph& graph) {
  Attrs attrs = {{"capacity", capacity},
                 {"component_types", std::move(dtypes)},
                 {"shapes", std::move(shapes)},
                 {"shared_name", std::string(shared_name)}};
  handle_ = graph.add("FIFOQueueV2", {}, std::move(attrs), name.empty() ? "fifo_queue" : name)->output();
}

Node* FIFOQueue::enqueue(const std::vector<Output>& components, std::string_view name) const {
  return add_queue_op(handle_, "QueueEnqueueV2", components, {}, name, "_enqueue");
}

Node* FIFOQueue::enqueue_many(const std::vector<Output>& components, std::string_view name) const {
  return add_queue_op(handle_, "QueueEnqueueManyV2", components, {}, name, "_EnqueueMany");
}

std::vector<Output> FIFOQueue::dequeue(std::string_view name) const {
  return outputs_of(add_queue_op(handle_, "QueueDequeueV2", {}, {{"component_types", dtypes()}}, name, "_Dequeue"));
}

std::vector<Output> FIFOQueue::dequeue_many(Output count, std::string_view name) const {
  return outputs_of(
      add_queue_op(handle_, "QueueDequeueManyV2", {count}, {{"component_types", dtypes()}}, name, "_DequeueMany"));
}

std::vector<Output> FIFOQueue::dequeue_many(int count, std::string_view name) const {
  const Attrs attrs = {{"value", Tensor(count)}, {"dtype", DType::kInt32}};
  return dequeue_many(handle_.node->graph().add("Const", {}, attrs)->output(), name);
}

Output FIFOQueue::size(std::string_view name) const {
  return add_queue_op(handle_, "QueueSizeV2", {}, {}, name, "_Size")->output();
}

Node* FIFOQueue::close(bool cancel_pending_enqueues, std::string_view name) const {
  return add_queue_op(handle_, "QueueCloseV2", {}, {{"cancel_pending_enqueues", cancel_pending_enqueues}}, name,
                      "_Close");
}

const std::vector<DType>& FIFOQueue::dtypes() const {
  return handle_.node->attr<std::vector<DType>>("component_types");
}

const std::vector<PartialShape>& FIFOQueue::shapes() const {
  return handle_.node->attr<std::vector<PartialShape>>("shapes");
}

}  // namespace headrace
