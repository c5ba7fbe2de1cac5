#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/primitives.h"
#include "core/dim.h"
#include "headrace/tensor.h"

namespace headrace {
class Node;
}

namespace headrace::ir {

class Builder;
struct Instruction;
struct Module;

using Axes = std::vector<int>;
using SymbolicWindow = BasicWindow<Dim>;

// An immutable tensor in the module being built.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, const Instruction* instruction) : builder_(builder), instruction_(instruction) {}

  explicit operator bool() const { return instruction_ != nullptr; }
  DType dtype() const;
  const Dims& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  // A negative axis counts from the end.
  const Dim& dim(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  Dim count() const { return product(shape()); }
  Builder& builder() const { return *builder_; }
  const Instruction* instruction() const { return instruction_; }

 private:
  Builder* builder_ = nullptr;
  const Instruction* instruction_ = nullptr;
};

// What a backend may assume of an argument's contents.
enum class Role : std::uint8_t { kFeed, kVariable };

// Builds a module out of primitives. Axes must be in range and not negative, and operand types must agree. Shapes
// that do not fit throw ValueError. Empty tensors and the 16-bit floats are accepted everywhere.
class Builder {
 public:
  explicit Builder(Module& module);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // The graph node that errors and traces name for what is built next.
  void set_origin(const Node* node);

  // The module's next argument.
  Value argument(DType dtype, Dims shape, Role role = Role::kFeed);
  // The module's next result.
  void result(Value value);
  // Overwrites an argument with a value of the same shape, at most once. Other uses still see the old contents.
  void store(Value argument, Value value);
  // Fails the run, before any store, unless every element of `condition` is true.
  void check(Value condition, Code code, std::string message);

  // The tensor is shared, not copied.
  Value constant(const Tensor& tensor);
  Value scalar(DType dtype, double value);
  // An integer or bool tensor whose elements are known when sizes are bound.
  Value sizes(DType dtype, const Shape& shape, Dims elements);
  // A scalar of any numeric type.
  Value size(DType dtype, const Dim& value);
  // 0, 1, ..., count - 1, of any numeric type.
  Value iota(DType dtype, const Dim& count);

  // The elements of an integer or bool value that is computed from constants and sizes alone, by
  // maps, views, concat, pad, reduce, scan, gather and scatter.
  std::optional<Dims> known(Value value);

  // Operands broadcast as in NumPy. For kCast and kBitcast use the next two.
  Value map(MapOp op, Value a, Value b = {}, Value c = {});
  Value cast(Value x, DType dtype);
  Value bitcast(Value x, DType dtype);

  // Views: they copy nothing unless a later kernel needs a dense operand.
  Value reshape(Value x, Dims shape);
  Value broadcast(Value x, const Dims& shape);
  Value transpose(Value x, const Axes& permutation);
  // Elements begin, begin + step, ... along one axis. The step may be negative.
  Value slice(Value x, int axis, const Dim& begin, const Dim& count, const Dim& step = 1);

  Value concat(const std::vector<Value>& parts, int axis);
  Value pad(Value x, const Dims& before, const Dims& after, Value fill);

  // `op` is kAdd, kMul, kMax, kMin, kAnd or kOr. Reducing nothing gives the op's identity.
  Value reduce(MapOp op, Value x, const Axes& axes, bool keep_dims = false);
  // For the rest, see the KernelKind of the same name.
  Value arg_reduce(MapOp op, Value x, int axis);
  Value scan(MapOp op, Value x, int axis);
  // The first `count` positions along the last axis.
  Value sort_order(MapOp op, Value x, const Dim& count);
  // Ranks are at least 2; batch axes broadcast. Any numeric type.
  Value matmul(Value a, Value b);
  // Groups follow from the channels of x and of the filter.
  Value conv(Value x, Value filter, const SymbolicWindow& window, const std::array<Dim, 2>& output_size);
  Value conv_input_grad(Value dy, Value filter, const SymbolicWindow& window, Dims input_shape);
  Value conv_filter_grad(Value x, Value dy, const SymbolicWindow& window, Dims filter_shape);
  Value pool(MapOp op, Value x, const SymbolicWindow& window, const std::array<Dim, 2>& output_size);
  Value max_pool_grad(Value x, Value dy, const SymbolicWindow& window);
  Value sum_pool_grad(Value dy, const SymbolicWindow& window, Dims input_shape);
  Value max_pool_select(Value x, Value values, const SymbolicWindow& window, const std::array<Dim, 2>& output_size);
  // The indices' shape takes the place of `axis`.
  Value gather(Value table, Value indices, int axis);
  // `table` with rows updated. Updates broadcast to the indices' shape followed by a row's.
  Value scatter(MapOp op, Value table, Value indices, Value updates);
  Value random_bits(Value state, const Dim& count);
  Value truncated_normal(Value state, DType dtype, const Dim& count);

  // For passes: adds an instruction whose operands are already in this module.
  Value add(Instruction instruction);
  // For passes: any strided view of the elements of `x`, counted in x's row-major order.
  Value view(Value x, Dims shape, Dims strides, Dim offset);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Arithmetic that reads as it would on numbers. A double becomes a scalar of the other operand's type.
inline Value map(MapOp op, Value a, Value b = {}, Value c = {}) { return a.builder().map(op, a, b, c); }
inline Value scalar_like(Value x, double value) { return x.builder().scalar(x.dtype(), value); }
inline Value operator-(Value x) { return map(MapOp::kNeg, x); }
inline Value operator+(Value a, Value b) { return map(MapOp::kAdd, a, b); }
inline Value operator-(Value a, Value b) { return map(MapOp::kSub, a, b); }
inline Value operator*(Value a, Value b) { return map(MapOp::kMul, a, b); }
inline Value operator/(Value a, Value b) { return map(MapOp::kDiv, a, b); }
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }
inline Value operator+(double a, Value b) { return scalar_like(b, a) + b; }
inline Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
inline Value operator*(double a, Value b) { return scalar_like(b, a) * b; }
inline Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

// NumPy's rule. Throws ValueError, naming both shapes.
Dims broadcast_shapes(const Dims& a, const Dims& b);

}  // namespace headrace::ir
