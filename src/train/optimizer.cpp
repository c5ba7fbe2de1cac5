#include <algorithm>

#include "api/op_scope.h"
#include "core/fail.h"
#include "headrace/ops.h"
#include "headrace/train.h"

namespace headrace::train {

Variable get_or_create_global_step(const Graph& graph) {
  if (const auto found = variables_in(kGlobalStep, graph); !found.empty()) return found[0];
  const Scope in_graph = as_default(graph);
  const Scope at_root = name_scope("");
  return Variable(0, {.name = "global_step",
                      .trainable = false,
                      .dtype = DType::kInt64,
                      .collections = {std::string(kGlobalVariables), std::string(kGlobalStep)}});
}

Node* Optimizer::minimize(Output loss, const MinimizeOptions& options) {
  return apply_gradients(compute_gradients(loss, options), options.global_step, options.name);
}

GradsAndVars Optimizer::compute_gradients(Output loss, const MinimizeOptions& options) const {
  if (!loss || !is_floating(loss.dtype())) fail_value("the loss must be a tensor of floats");
  const auto variables = options.var_list ? *options.var_list : variables_in(kTrainableVariables, loss.node->graph());
  if (variables.empty()) fail_value("No variables to optimize.");
  std::vector<Output> refs;
  for (const Variable& variable : variables) refs.push_back(variable.ref());
  const auto gradients = sparse_gradients(
      {loss}, refs,
      {.grad_ys = {options.grad_loss}, .colocate_gradients_with_ops = options.colocate_gradients_with_ops});
  GradsAndVars pairs;
  for (std::size_t i = 0; i < variables.size(); ++i) pairs.emplace_back(gradients[i], variables[i]);
  return pairs;
}

Node* Optimizer::apply_gradients(const GradsAndVars& grads_and_vars, const std::optional<Variable>& global_step,
                                 std::string_view name) {
  std::vector<Variable> trained;
  std::string names;
  for (const auto& [gradient, variable] : grads_and_vars) {
    if (gradient) trained.push_back(variable);
    names += (names.empty() ? "" : ", ") + variable.name();
  }
  if (trained.empty()) fail_value("No gradients provided for any variable: [{}]", names);
  const Graph graph = trained[0].node()->graph();
  const Scope in_graph = as_default(graph);
  if (std::ranges::count(graphs_, graph) == 0) graphs_.push_back(graph);
  create_slots(trained);

  const OpScope scope(name, name_, graph);
  prepare(graph);
  std::vector<Node*> updates;
  for (const auto& [gradient, variable] : grads_and_vars) {
    if (!gradient) continue;
    const Scope named = name_scope("update_" + variable.node()->name());
    const Scope beside = colocate_with(*variable.node());
    updates.push_back(gradient.is_sparse() ? apply_sparse(gradient, variable) : apply_dense(gradient.values, variable));
  }
  Node* step = group(finish(std::move(updates)), global_step ? "update" : scope.name());
  if (!global_step) return step;
  const Scope after = control_dependencies({step});
  const Scope beside = colocate_with(*global_step->node());
  return global_step->assign_add(1, scope.name()).node;
}

Node* Optimizer::apply_sparse(const Gradient& gradient, const Variable& variable) {
  const Output extents = gradient.dense_shape ? gradient.dense_shape : shape(variable);
  return apply_dense(Gradient{gradient.values, gradient.indices, extents}.dense(), variable);
}

std::optional<Variable> Optimizer::get_slot(const Variable& variable, std::string_view slot) const {
  const auto named = slots_.find(slot);
  if (named == slots_.end()) return std::nullopt;
  const auto found = named->second.find(variable.node());
  return found == named->second.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Optimizer::get_slot_names() const {
  std::vector<std::string> names;
  for (const auto& [name, variables] : slots_) names.push_back(name);
  return names;
}

std::vector<Variable> Optimizer::variables() const {
  std::vector<Variable> all;
  for (const auto& [name, variable] : shared_) all.push_back(variable);
  for (const auto& [name, slots] : slots_) {
    for (const auto& [owner, variable] : slots) all.push_back(variable);
  }
  std::erase_if(all, [](const Variable& variable) { return variable.node()->graph() != default_graph(); });
  std::ranges::sort(all, {}, &Variable::name);
  return all;
}

Variable Optimizer::zeros_slot(const Variable& variable, std::string_view slot) {
  if (const auto existing = get_slot(variable, slot)) return *existing;
  const Scope at_top_level = control_dependencies(std::nullopt);
  const Scope at_root = name_scope("");
  const Scope beside = colocate_with(*variable.node());
  // "weights/Adam", then "weights/Adam_1": the names in TensorFlow's checkpoints.
  const std::string name = default_graph().unique_name(variable.node()->name() + '/' + name_);
  const bool is_known = variable.shape().is_fully_defined();
  const Operand extents = is_known ? Operand(variable.shape().extents()) : Operand(shape(variable.initial_value()));
  const Variable state(zeros(extents, variable.dtype(), name + "/Initializer/zeros"),
                       {.name = name + '/', .trainable = false, .validate_shape = is_known});
  return slots_[std::string(slot)].emplace(variable.node(), state).first->second;
}

Variable Optimizer::shared_state(std::string_view name, const Operand& initial_value, const Variable& neighbour) {
  for (const auto& [key, variable] : shared_) {
    if (key == name && variable.node()->graph() == neighbour.node()->graph()) return variable;
  }
  const Scope beside = colocate_with(*neighbour.node());
  return shared_.emplace_back(name, Variable(initial_value, {.name = std::string(name), .trainable = false})).second;
}

}  // namespace headrace::train
