#include "headrace/variables.h"

#include <algorithm>

#include "api/op_scope.h"
#include "core/fail.h"
#include "headrace/array_ops.h"

namespace headrace {

Variable::Variable(const Operand& initial_value, const VariableOptions& options) : trainable_(options.trainable) {
  const Graph graph = graph_of({initial_value});
  const Scope at_top_level = control_dependencies(std::nullopt, graph);
  const OpScope scope(options.name, "Variable", graph);
  const Output initial = initial_value.to_output(graph, options.dtype, "initial_value");
  if (initial.node->block() != nullptr) {
    fail_value("a variable's initial value, '{}', cannot come from a branch or loop body", initial.name());
  }
  if (options.validate_shape && !initial.shape().is_fully_defined()) {
    fail_value("a variable needs a known shape, but '{}' has shape {}", initial.name(), initial.shape());
  }
  const PartialShape shape = options.validate_shape ? initial.shape() : PartialShape::unknown();
  const Output ref =
      graph.add("VariableV2", {}, {{"shape", shape}, {"dtype", initial.dtype()}}, scope.name())->output();
  initializer_ = graph.add("Assign", {ref, initial}, {{"validate_shape", options.validate_shape}});
  {
    const Scope beside = colocate_with(*ref.node);
    value_ = identity(ref, "read");
  }
  for (const std::string& key : options.collections) graph.add_to_collection(key, *this);
  if (trainable_ && std::ranges::count(options.collections, kTrainableVariables) == 0) {
    graph.add_to_collection(kTrainableVariables, *this);
  }
}

Output Variable::assign(const Operand& value, std::string_view name) const {
  return apply_op("Assign", {ref(), value}, {}, name);
}

Output Variable::assign_add(const Operand& delta, std::string_view name) const {
  return apply_op("AssignAdd", {ref(), delta}, {}, name);
}

Output Variable::assign_sub(const Operand& delta, std::string_view name) const {
  return apply_op("AssignSub", {ref(), delta}, {}, name);
}

Output Variable::scatter_update(const Operand& indices, const Operand& rows, std::string_view name) const {
  return apply_op("ScatterUpdate", {ref(), indices, rows}, {}, name);
}

Output Variable::scatter_add(const Operand& indices, const Operand& rows, std::string_view name) const {
  return apply_op("ScatterAdd", {ref(), indices, rows}, {}, name);
}

Output Variable::scatter_sub(const Operand& indices, const Operand& rows, std::string_view name) const {
  return apply_op("ScatterSub", {ref(), indices, rows}, {}, name);
}

Output Variable::is_initialized(std::string_view name) const {
  return apply_op("IsVariableInitialized", {ref()}, {}, name);
}

std::vector<Variable> variables_in(std::string_view collection, const Graph& graph) {
  std::vector<Variable> variables;
  for (const std::any& item : graph.collection(collection)) {
    if (const auto* variable = std::any_cast<Variable>(&item)) variables.push_back(*variable);
  }
  return variables;
}

Node* variables_initializer(const std::vector<Variable>& variables, std::string_view name) {
  std::vector<Node*> initializers;
  for (const Variable& variable : variables) initializers.push_back(variable.initializer());
  return group(initializers, name);
}

}  // namespace headrace
