#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "headrace/gradients.h"
#include "headrace/variables.h"

namespace headrace::train {

using GradsAndVars = std::vector<std::pair<Gradient, Variable>>;

// An int64 counter of training steps, one for each graph.
Variable get_or_create_global_step(const Graph& graph = default_graph());

struct MinimizeOptions {
  std::optional<Variable> global_step;            // Goes up by one after each update.
  std::optional<std::vector<Variable>> var_list;  // By default, the trainable variables.
  Output grad_loss;
  bool colocate_gradients_with_ops = false;
  std::string name;
};

// Builds the nodes that update variables from their gradients. A subclass supplies the rule for one variable.
class Optimizer {
 public:
  explicit Optimizer(std::string name) : name_(std::move(name)) {}
  virtual ~Optimizer() = default;

  Node* minimize(Output loss, const MinimizeOptions& options = {});
  GradsAndVars compute_gradients(Output loss, const MinimizeOptions& options = {}) const;
  // Skips variables with no gradient, and throws ValueError if none has one.
  Node* apply_gradients(const GradsAndVars& grads_and_vars, const std::optional<Variable>& global_step = {},
                        std::string_view name = {});

  const std::string& name() const { return name_; }
  std::optional<Variable> get_slot(const Variable& variable, std::string_view slot) const;
  std::vector<std::string> get_slot_names() const;
  // The optimizer's own state in the default graph, sorted by name.
  std::vector<Variable> variables() const;

 protected:
  // Called in this order by apply_gradients. The two apply functions run colocated with their variable.
  virtual void create_slots(const std::vector<Variable>& /*variables*/) {}
  virtual void prepare(const Graph& /*graph*/) {}
  virtual Node* apply_dense(Output gradient, const Variable& variable) = 0;
  // Indices may repeat. By default the gradient is made dense.
  virtual Node* apply_sparse(const Gradient& gradient, const Variable& variable);
  // Returns all the nodes that make up one step.
  virtual std::vector<Node*> finish(std::vector<Node*> updates) { return updates; }

  // State shaped like `variable` and placed with it. Made on first use.
  Variable zeros_slot(const Variable& variable, std::string_view slot);
  // State that all of a graph's variables share, placed with `neighbour`. Made on first use.
  Variable shared_state(std::string_view name, const Operand& initial_value, const Variable& neighbour);

 private:
  std::string name_;
  std::vector<Graph> graphs_;  // Keeps the nodes of the state below alive.
  std::map<std::string, std::map<const Node*, Variable>, std::less<>> slots_;
  std::vector<std::pair<std::string, Variable>> shared_;
};

class GradientDescentOptimizer : public Optimizer {
 public:
  explicit GradientDescentOptimizer(Operand learning_rate, std::string name = "GradientDescent")
      : Optimizer(std::move(name)), learning_rate_(std::move(learning_rate)) {}

 protected:
  void prepare(const Graph& graph) override;
  Node* apply_dense(Output gradient, const Variable& variable) override;
  Node* apply_sparse(const Gradient& gradient, const Variable& variable) override;

 private:
  Operand learning_rate_;
  Output rate_;
};

// Its slots are "m" and "v". As in TensorFlow, a sparse gradient still moves every row.
class AdamOptimizer : public Optimizer {
 public:
  explicit AdamOptimizer(Operand learning_rate = 0.001, Operand beta1 = 0.9, Operand beta2 = 0.999,
                         Operand epsilon = 1e-8, std::string name = "Adam");

 protected:
  void create_slots(const std::vector<Variable>& variables) override;
  void prepare(const Graph& graph) override;
  Node* apply_dense(Output gradient, const Variable& variable) override;
  std::vector<Node*> finish(std::vector<Node*> updates) override;

 private:
  Operand learning_rate_, beta1_, beta2_, epsilon_;
  std::vector<Variable> powers_;  // beta1 and beta2 to the power of the step.
  std::vector<Output> settings_;  // The four operands, in the graph.
};

}  // namespace headrace::train
