#pragma once

#include <string_view>
#include <vector>

#include "compiler/lowering.h"
#include "headrace/array_ops.h"
#include "headrace/gradients.h"
#include "headrace/inference.h"
#include "headrace/math_ops.h"
#include "headrace/op_def.h"

// Pieces that the definitions of ops share.
namespace headrace::rules {

using ir::MapOp;
using ir::Value;
using Ints = std::vector<std::int64_t>;

// An axis in [-rank, rank), as one in [0, rank).
int normalize_axis(std::int64_t axis, int rank);
// Whether each axis is in the list.
std::vector<bool> axis_mask(const Ints& axes, int rank);
// Whether the "data_format" attribute is NCHW.
bool is_channels_first(const Node& node);

// Shape rules.
void same_shape(Inference& op);
// For an op that keeps its first input's elements in their order. Call it after setting the output's shape.
void same_elements(Inference& op);
// All inputs have the output's shape.
void merged_shape(Inference& op);
// The one element of an integer input, if it is known.
std::optional<std::int64_t> known_scalar(const Inference& op, int input);
// The elements of an integer input that has `per_axis` of them for each axis of `shape`, which gains its rank.
PartialInts ints_for_axes(const Inference& op, int input, PartialShape& shape, int per_axis = 1);

// Lowerings.
void pass_through(Lowering& op);
std::vector<Value> inputs_of(Lowering& op, int count);
Value input_of_rank(Lowering& op, int input, int rank);
Value input_of_min_rank(Lowering& op, int input, int rank);
Dim static_scalar(Lowering& op, int input);
int static_axis(Lowering& op, int input, int rank);
// For axes and permutations: the step is compiled again if they change.
Ints pinned_input(Lowering& op, int input);
// A static input with `count` elements.
Dims static_list(Lowering& op, int input, int count);
// A static input that spells a shape.
Dims static_shape(Lowering& op, int input);
void require_shape(Value x, const Dims& shape);
// Also for strings.
Value zero_of(ir::Builder& builder, DType dtype);
// The 16-bit floats as float32, so that a chain of steps rounds once.
Value widened(Value x);
Value cast_to(Value x, DType dtype);
// y, with a check that the run fails if an integer in it is 0.
Value divisor(Value y);
Value insert_axis(Value x, int axis);
Value remove_axis(Value x, int axis);
Value flip(Value x, int axis);

// Gradient rules.
void pass_gradient(Backprop& op);
void reshape_gradient(Backprop& op);
// Sums `gradient` over the axes along which x was broadcast against a tensor of shape `other`.
Output unbroadcast(Output gradient, Output x, const PartialShape& other);
// One extent of x, as an int32 scalar.
Output extent_of(Output x, const Operand& axis);

// Two tensors that were broadcast against each other. Their gradients share the nodes that compare the shapes.
class BroadcastPair {
 public:
  BroadcastPair(Output x, Output y) : sides_{x, y} {}
  Output unbroadcast(int side, Output gradient);

 private:
  std::array<Output, 2> sides_;
  const Node* axes_ = nullptr;
};

}  // namespace headrace::rules
