#include <algorithm>

#include "headrace/ops.h"
#include "headrace/scopes.h"
#include "headrace/train.h"

namespace headrace::train {
namespace {

// A setting in the graph. A plain number is kept in float64, so that it loses nothing for float64 variables.
Output setting(const Operand& value, const Graph& graph, std::string_view name) {
  return value.to_output(graph, value.is_plain() ? DType::kFloat64 : DType::kInvalid, name);
}

}  // namespace

void GradientDescentOptimizer::prepare(const Graph& graph) { rate_ = setting(learning_rate_, graph, "learning_rate"); }

Node* GradientDescentOptimizer::apply_dense(Output gradient, const Variable& variable) {
  return add_op("ApplyGradientDescent", {variable.ref(), cast(rate_, variable.dtype()), gradient});
}

Node* GradientDescentOptimizer::apply_sparse(const Gradient& gradient, const Variable& variable) {
  return variable.scatter_sub(gradient.indices, gradient.values * cast(rate_, variable.dtype())).node;
}

AdamOptimizer::AdamOptimizer(Operand learning_rate, Operand beta1, Operand beta2, Operand epsilon, std::string name)
    : Optimizer(std::move(name)),
      learning_rate_(std::move(learning_rate)),
      beta1_(std::move(beta1)),
      beta2_(std::move(beta2)),
      epsilon_(std::move(epsilon)) {}

void AdamOptimizer::create_slots(const std::vector<Variable>& variables) {
  const Variable first = std::ranges::min(variables, {}, &Variable::name);
  powers_ = {shared_state("beta1_power", beta1_, first), shared_state("beta2_power", beta2_, first)};
  for (const Variable& variable : variables) {
    zeros_slot(variable, "m");
    zeros_slot(variable, "v");
  }
}

void AdamOptimizer::prepare(const Graph& graph) {
  settings_ = {setting(learning_rate_, graph, "learning_rate"), setting(beta1_, graph, "beta1"),
               setting(beta2_, graph, "beta2"), setting(epsilon_, graph, "epsilon")};
}

Node* AdamOptimizer::apply_dense(Output gradient, const Variable& variable) {
  std::vector<Operand> inputs = {variable.ref(), get_slot(variable, "m")->ref(), get_slot(variable, "v")->ref()};
  for (const Variable& power : powers_) inputs.emplace_back(cast(power, variable.dtype()));
  for (const Output& value : settings_) inputs.emplace_back(cast(value, variable.dtype()));
  inputs.emplace_back(gradient);
  return add_op("ApplyAdam", inputs);
}

std::vector<Node*> AdamOptimizer::finish(std::vector<Node*> updates) {
  const Scope after = control_dependencies(updates);
  const Scope beside = colocate_with(*powers_[0].node());
  for (std::size_t i = 0; i < powers_.size(); ++i) {
    updates.push_back(powers_[i].assign(powers_[i] * cast(settings_[1 + i], powers_[i].dtype())).node);
  }
  return updates;
}

}  // namespace headrace::train
