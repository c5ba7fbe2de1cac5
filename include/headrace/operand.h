#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

// An op's argument: a graph tensor, or a value that becomes a constant. Plain numbers and lists of them take the type
// that the op needs, and otherwise float32 or int32.
class Operand {
 public:
  // Left out. Where an argument is required it is the empty list, so that `{}` is a scalar's shape.
  Operand() = default;
  Operand(Output output) : output_(output), is_given_(true) {}
  Operand(Tensor value);
  Operand(const char* text) : Operand(Tensor(text)) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : Operand(literal(static_cast<Widest<T>>(number))) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(const std::vector<T>& numbers)
      : Operand(Tensor(std::vector<Widest<T>>(numbers.begin(), numbers.end()))) {
    is_plain_ = true;
  }
  // A Variable.
  template <class T>
  requires std::same_as<decltype(std::declval<const T&>().value()), Output> Operand(const T& variable)
      : Operand(variable.value()) {}
  // Stacks its items: {{1, 2}, {3, 4}} or {batch, 10}.
  Operand(std::initializer_list<Operand> items);

  // Numbers or bools that take the type the op needs, as a literal does.
  static Operand plain(const Tensor& numbers);

  bool is_given() const { return is_given_; }
  bool is_plain() const { return is_plain_ || !is_given_; }
  // Null unless it is already in a graph.
  Output output() const { return output_; }
  // The type that it has if nothing asks for another.
  DType dtype() const;
  // The value of an operand that is not in a graph. Throws TypeError if it cannot have `dtype`.
  Tensor to_tensor(DType dtype = DType::kInvalid) const;
  // Adds a constant to `graph` if need be. Throws TypeError if it cannot have `dtype`.
  Output to_output(const Graph& graph, DType dtype = DType::kInvalid, std::string_view name = {}) const;

 private:
  template <class T>
  using Widest = std::conditional_t<std::is_same_v<T, bool>, bool,
                                    std::conditional_t<std::is_integral_v<T>, std::int64_t, double>>;

  static Operand literal(bool number);
  static Operand literal(std::int64_t number);
  static Operand literal(double number);

  Output output_;
  std::shared_ptr<const Tensor> value_;
  bool is_given_ = false, is_plain_ = false;
};

// The graph of the first operand that has one, else the default graph.
Graph graph_of(std::initializer_list<Operand> operands);
// The type of the first graph tensor, else of the first Tensor, else the widest of the plain numbers.
DType common_type(std::initializer_list<Operand> operands);

Output convert_to_tensor(const Operand& value, DType dtype = DType::kInvalid, std::string_view name = {});

// Adds any registered op, making constants of the operands that need it.
Node* add_op(std::string_view op, const std::vector<Operand>& operands, Attrs attrs = {}, std::string_view name = {});
// The same, giving its first output.
Output apply_op(std::string_view op, const std::vector<Operand>& operands, Attrs attrs = {},
                std::string_view name = {});

}  // namespace headrace
