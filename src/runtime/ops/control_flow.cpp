#include "headrace/control_flow.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "headrace/inference.h"
#include "headrace/op_def.h"
#include "headrace/scopes.h"

namespace headrace {
namespace {

std::vector<DType> dtypes_of(const std::vector<Output>& outputs) {
  std::vector<DType> dtypes;
  for (const Output& output : outputs) {
    if (!output) fail_value("a branch or loop has a null tensor");
    dtypes.push_back(output.dtype());
  }
  return dtypes;
}

void require_types(const std::vector<Output>& outputs, const std::vector<DType>& expected, std::string_view what) {
  const std::vector<DType> actual = dtypes_of(outputs);
  if (actual.size() != expected.size()) fail_value("{} has {} tensors, not {}", what, actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] != expected[i]) fail_type("tensor {} of {} is {}, not {}", i, what, actual[i], expected[i]);
  }
}

void require_scalar(Output condition) {
  if (condition.shape().rank() > 0) fail_value("the condition must be a scalar, but has shape {}", condition.shape());
}

const Block& block_of(const Inference& op, std::string_view name) {
  const Block* block = op.attr<const Block*>(name);
  if (block == nullptr || block->parent != op.node().block()) fail_value("'{}' is not a block beside the node", name);
  for (const Output& result : block->results) {
    if (result && result.node->graph() != op.node().graph()) fail_value("'{}' is of another graph", result.name());
  }
  return *block;
}

void infer_if(Inference& op) {
  require_scalar(op.node().inputs()[0]);
  const Block& if_true = block_of(op, "then_branch");
  const Block& if_false = block_of(op, "else_branch");
  const auto& types = op.attr<std::vector<DType>>("Tout");
  require_types(if_true.results, types, "the true branch");
  require_types(if_false.results, types, "the false branch");
  if (!if_true.parameters.empty() || !if_false.parameters.empty()) fail_value("a branch takes no parameters");
  for (int i = 0; i < std::ssize(types); ++i) {
    op.set_output(i, if_true.results[i].shape().relaxed_with(if_false.results[i].shape()));
  }
}

void infer_while(Inference& op) {
  const Block& condition = block_of(op, "cond");
  const Block& body = block_of(op, "body");
  const auto& types = op.attr<std::vector<DType>>("T");
  require_types(condition.parameters, types, "the condition's state");
  require_types(condition.results, {DType::kBool}, "the condition's result");
  require_scalar(condition.results[0]);
  require_types(body.parameters, types, "the body's state");
  require_types(body.results, types, "the body's result");
  for (int i = 0; i < std::ssize(types); ++i) {
    const PartialShape& invariant = body.parameters[i].shape();
    if (invariant.relaxed_with(op.input(i)) != invariant) {
      fail_value("state {} starts with shape {}, which breaks its invariant {}", i, op.input(i), invariant);
    }
    if (const PartialShape& next = body.results[i].shape(); invariant.relaxed_with(next) != invariant) {
      fail_value(
          "state {} enters the loop with shape {} but has shape {} after one iteration; give shape_invariants "
          "to let it vary",
          i, invariant, next);
    }
    op.set_output(i, invariant);
  }
}

// Blocks use outer tensors directly. `captured` repeats the floating-point ones so that a gradient finds its way to
// the node, and is otherwise ignored.
const OpFamily family([] {
  define_op(
      "If(cond: bool, captured: Tcaptured) -> (output: Tout) "
      "{Tcaptured: types; Tout: types; then_branch: block; else_branch: block}",
      {.traits = kControlFlow, .infer = infer_if});
  define_op(
      "While(input: T, captured: Tcaptured) -> (output: T) {T: types; Tcaptured: types; cond: block; body: block}",
      {.traits = kControlFlow, .infer = infer_while});
  define_op("BlockParameter() -> (output: dtype) {dtype: type; shape: shape}",
            {.traits = kPlaceholder, .infer = [](Inference& op) { op.set_output(0, op.attr<PartialShape>("shape")); }});
});

// Adds an If or While whose blocks hold the nodes from `first_node` on.
std::vector<Output> add_control(const Graph& graph, std::string_view op, std::vector<Output> inputs, Attrs attrs,
                                int first_node, const std::vector<const Block*>& blocks) {
  std::vector<Output> captured;
  std::unordered_set<Output> seen;
  const auto is_ours = [&](const Node& node) { return std::ranges::count(blocks, node.block()) != 0; };
  const auto capture = [&](const std::vector<Output>& used) {
    for (const Output& output : used) {
      if (output && is_floating(output.dtype()) && !is_ours(*output.node) && seen.insert(output).second) {
        captured.push_back(output);
      }
    }
  };
  for (const Node* node : graph.nodes(first_node)) {
    if (is_ours(*node)) capture(node->inputs());
  }
  for (const Block* block : blocks) capture(block->results);
  attrs["Tcaptured"] = dtypes_of(captured);
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  const Node* node = graph.add(op, std::move(inputs), std::move(attrs));
  std::vector<Output> outputs;
  for (int i = 0; i < node->output_count(); ++i) outputs.push_back(node->output(i));
  return outputs;
}

const Block* build_block(const Graph& graph, const std::vector<Output>& initial,
                         const std::vector<PartialShape>& shapes, const LoopBody& build) {
  Block* block = graph.add_block();
  const Scope scope = inside(*block, graph);
  for (std::size_t i = 0; i < initial.size(); ++i) {
    const Attrs attrs = {{"dtype", initial[i].dtype()}, {"shape", shapes[i]}};
    block->parameters.push_back(graph.add("BlockParameter", {}, attrs, "state")->output());
  }
  block->results = build(block->parameters);
  return block;
}

// The same loop with a counter as the last part of its state.
std::vector<Output> bounded_loop(const LoopCondition& condition, const LoopBody& body, std::vector<Output> initial,
                                 LoopOptions options) {
  const Output limit = std::exchange(options.maximum_iterations, {});
  if (!is_integer(limit.dtype())) fail_type("maximum_iterations must be an integer, not {}", limit.dtype());
  if (limit.shape().rank() > 0) fail_value("maximum_iterations must be a scalar, but has shape {}", limit.shape());
  const Graph graph = limit.node->graph();
  const auto number = [&](int value) {
    return graph.add("Const", {}, {{"value", Tensor(value).cast(limit.dtype())}, {"dtype", limit.dtype()}})->output();
  };
  const auto own = [](const std::vector<Output>& state) { return std::vector(state.begin(), state.end() - 1); };
  initial.push_back(number(0));
  if (!options.shape_invariants.empty()) options.shape_invariants.emplace_back();
  return own(while_loop(
      [&](const std::vector<Output>& state) {
        const Output has_budget = graph.add("Less", {state.back(), limit})->output();
        return graph.add("LogicalAnd", {has_budget, condition(own(state))})->output();
      },
      [&](const std::vector<Output>& state) {
        std::vector<Output> next = body(own(state));
        require_types(next, dtypes_of(own(state)), "the body's result");
        next.push_back(graph.add("Add", {state.back(), number(1)})->output());
        return next;
      },
      std::move(initial), options));
}

}  // namespace

std::vector<Output> cond(Output predicate, const Branch& if_true, const Branch& if_false, std::string_view name) {
  if (!predicate || !if_true || !if_false) fail_value("cond needs a predicate and two branches");
  const Graph graph = predicate.node->graph();
  const Scope as_the_default = as_default(graph);
  const Scope named = name_scope(name.empty() ? "cond" : name, graph);
  const int first_node = graph.size();
  const Block* taken = build_block(graph, {}, {}, [&](const std::vector<Output>&) { return if_true(); });
  const Block* other = build_block(graph, {}, {}, [&](const std::vector<Output>&) { return if_false(); });
  return add_control(graph, "If", {predicate},
                     {{"Tout", dtypes_of(taken->results)}, {"then_branch", taken}, {"else_branch", other}}, first_node,
                     {taken, other});
}

Output cond(Output predicate, const std::function<Output()>& if_true, const std::function<Output()>& if_false,
            std::string_view name) {
  const auto as_list = [](const std::function<Output()>& branch) {
    return branch ? Branch([&branch] { return std::vector{branch()}; }) : nullptr;
  };
  return cond(predicate, as_list(if_true), as_list(if_false), name)[0];
}

std::vector<Output> while_loop(const LoopCondition& condition, const LoopBody& body, std::vector<Output> initial,
                               const LoopOptions& options) {
  if (!condition || !body || initial.empty()) fail_value("while_loop needs a condition, a body and some state");
  const std::vector<DType> types = dtypes_of(initial);
  std::vector<PartialShape> shapes = options.shape_invariants;
  if (shapes.empty()) {
    for (const Output& part : initial) shapes.push_back(part.shape());
  } else if (shapes.size() != initial.size()) {
    fail_value("while_loop has {} shape invariants for {} tensors", shapes.size(), initial.size());
  }
  if (options.maximum_iterations) return bounded_loop(condition, body, std::move(initial), options);

  const Graph graph = initial[0].node->graph();
  const Scope as_the_default = as_default(graph);
  const Scope named = name_scope(options.name.empty() ? "while" : options.name, graph);
  const int first_node = graph.size();
  const Block* test =
      build_block(graph, initial, shapes, [&](const auto& state) { return std::vector{condition(state)}; });
  const Block* step = build_block(graph, initial, shapes, body);
  return add_control(graph, "While", std::move(initial), {{"T", types}, {"cond", test}, {"body", step}}, first_node,
                     {test, step});
}

}  // namespace headrace
