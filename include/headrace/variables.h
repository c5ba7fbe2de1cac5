#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headrace/operand.h"

namespace headrace {

// Collections whose items are Variables.
inline constexpr std::string_view kGlobalVariables = "variables";
inline constexpr std::string_view kLocalVariables = "local_variables";
inline constexpr std::string_view kTrainableVariables = "trainable_variables";
inline constexpr std::string_view kGlobalStep = "global_step";

struct VariableOptions {
  std::string name;
  bool trainable = true;
  DType dtype = DType::kInvalid;  // By default, the initial value's.
  // If false, the shape need not be known and may change.
  bool validate_shape = true;
  std::vector<std::string> collections = {std::string(kGlobalVariables)};
};

// A tensor that keeps its value between a session's runs. A handle, valid while its graph lives.
class Variable {
 public:
  explicit Variable(const Operand& initial_value, const VariableOptions& options = {});

  // The variable itself, for ops that write it.
  Output ref() const { return initializer_->inputs()[0]; }
  // What other ops read.
  Output value() const { return value_; }
  operator Output() const { return value_; }
  Node* node() const { return ref().node; }
  Node* initializer() const { return initializer_; }
  Output initial_value() const { return initializer_->inputs()[1]; }

  // "weights:0".
  std::string name() const { return ref().name(); }
  DType dtype() const { return ref().dtype(); }
  const PartialShape& shape() const { return ref().shape(); }
  bool trainable() const { return trainable_; }
  bool operator==(const Variable&) const = default;

  // Each gives the variable after the write.
  Output assign(const Operand& value, std::string_view name = {}) const;
  Output assign_add(const Operand& delta, std::string_view name = {}) const;
  Output assign_sub(const Operand& delta, std::string_view name = {}) const;
  Output scatter_update(const Operand& indices, const Operand& rows, std::string_view name = {}) const;
  Output scatter_add(const Operand& indices, const Operand& rows, std::string_view name = {}) const;
  Output scatter_sub(const Operand& indices, const Operand& rows, std::string_view name = {}) const;
  Output is_initialized(std::string_view name = {}) const;

 private:
  Node* initializer_ = nullptr;
  Output value_;
  bool trainable_ = true;
};

// The Variables in a collection, in the order they were added.
std::vector<Variable> variables_in(std::string_view collection, const Graph& graph = default_graph());
inline std::vector<Variable> global_variables() { return variables_in(kGlobalVariables); }
inline std::vector<Variable> local_variables() { return variables_in(kLocalVariables); }
inline std::vector<Variable> trainable_variables() { return variables_in(kTrainableVariables); }

Node* variables_initializer(const std::vector<Variable>& variables, std::string_view name = "init");
inline Node* global_variables_initializer() { return variables_initializer(global_variables()); }
inline Node* local_variables_initializer() { return variables_initializer(local_variables()); }

}  // namespace headrace
