#include "ops/rules.h"

namespace headrace::rules {
namespace {

const std::string& input_name(const Node& node, int input) { return input_def(node, input).name; }

// The axes to sum over, if the static shapes settle them.
std::optional<Ints> broadcast_axes(const PartialShape& shape, const PartialShape& other) {
  if (!shape.has_rank() || !other.has_rank()) return std::nullopt;
  const int rank = std::max(shape.rank(), other.rank());
  Ints axes;
  for (int back = rank; back > 0; --back) {
    const bool other_is_one = back > other.rank() || other[-back] == 1;
    if (back > shape.rank() || (shape[-back] == 1 && !other_is_one)) {
      axes.push_back(rank - back);
    } else if (shape[-back] == kUnknown && !other_is_one) {
      return std::nullopt;
    }
  }
  return axes;
}

}  // namespace

int normalize_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail_value("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<bool> axis_mask(const Ints& axes, int rank) {
  std::vector<bool> mask(rank);
  for (const std::int64_t axis : axes) mask[normalize_axis(axis, rank)] = true;
  return mask;
}

bool is_channels_first(const Node& node) {
  const auto& format = node.attr<std::string>("data_format");
  if (format != "NHWC" && format != "NCHW") fail_value("data_format must be NHWC or NCHW, not '{}'", format);
  return format == "NCHW";
}

void same_shape(Inference& op) { op.set_output(0, op.input(0)); }

void same_elements(Inference& op) { op.set_elements(0, op.partial_ints(0)); }

void merged_shape(Inference& op) {
  if (op.input_count() == 0) fail_value("it needs at least one input");
  PartialShape shape = op.input(0);
  for (int i = 1; i < op.input_count(); ++i) shape = merge_shapes(shape, op.input(i));
  op.set_output(0, shape);
}

std::optional<std::int64_t> known_scalar(const Inference& op, int input) {
  const std::int64_t count = op.input(input).count();
  if (count != kUnknown && count != 1) {
    fail_value("'{}' must be a scalar, but its shape is {}", input_name(op.node(), input), op.input(input));
  }
  const auto elements = op.partial_ints(input);
  return elements ? elements->front() : std::nullopt;
}

PartialInts ints_for_axes(const Inference& op, int input, PartialShape& shape, int per_axis) {
  const auto elements = op.partial_ints(input);
  if (!elements) return PartialInts(static_cast<std::size_t>(std::max(shape.rank(), 0) * per_axis));
  if (!shape.has_rank()) shape = PartialShape::of_rank(static_cast<int>(elements->size()) / per_axis);
  if (std::ssize(*elements) != std::int64_t{shape.rank()} * per_axis) {
    fail_value("'{}' has shape {}, which does not fit a tensor of shape {}", input_name(op.node(), input),
               op.input(input), shape);
  }
  return *elements;
}

void pass_through(Lowering& op) { op.set_output(0, op.input(0)); }

std::vector<Value> inputs_of(Lowering& op, int count) {
  std::vector<Value> values;
  for (int i = 0; i < count; ++i) values.push_back(op.input(i));
  return values;
}

Value input_of_rank(Lowering& op, int input, int rank) {
  const Value x = op.input(input);
  if (x.rank() != rank) {
    fail_value("'{}' must have rank {}, but its shape is {}", input_name(op.node(), input), rank, x.shape());
  }
  return x;
}

Value input_of_min_rank(Lowering& op, int input, int rank) {
  const Value x = op.input(input);
  if (x.rank() < rank) {
    fail_value("'{}' must have rank {} or more, but its shape is {}", input_name(op.node(), input), rank, x.shape());
  }
  return x;
}

Dim static_scalar(Lowering& op, int input) { return static_list(op, input, 1)[0]; }

int static_axis(Lowering& op, int input, int rank) { return normalize_axis(static_scalar(op, input).pin(), rank); }

Ints pinned_input(Lowering& op, int input) {
  Ints values;
  for (const Dim& element : op.static_input(input)) values.push_back(element.pin());
  return values;
}

Dims static_list(Lowering& op, int input, int count) {
  Dims elements = op.static_input(input);
  if (std::ssize(elements) != count) {
    fail_value("'{}' must have {} element(s), but it is {}", input_name(op.node(), input), count, elements);
  }
  return elements;
}

Dims static_shape(Lowering& op, int input) {
  Dims shape = op.static_input(input);
  if (shape.size() > kMaxRank) fail_value("a shape has {} axes; the limit is {}", shape.size(), kMaxRank);
  for (const Dim& extent : shape) {
    if (extent < 0) fail_value("shape {} has a negative size", shape);
  }
  product(shape);  // An overflow is reported here, where the node is known.
  return shape;
}

void require_shape(Value x, const Dims& shape) {
  if (x.shape() != shape) fail_value("shapes {} and {} are incompatible", shape, x.shape());
}

Value zero_of(ir::Builder& builder, DType dtype) {
  return is_host_only(dtype) ? builder.constant(Tensor::zeros(dtype, {})) : builder.scalar(dtype, 0);
}

Value widened(Value x) { return is_half(x.dtype()) ? cast_to(x, DType::kFloat32) : x; }

Value cast_to(Value x, DType dtype) { return x.dtype() == dtype ? x : x.builder().cast(x, dtype); }

Value divisor(Value y) {
  if (is_integer(y.dtype())) {
    y.builder().check(map(MapOp::kNotEqual, y, scalar_like(y, 0)), Code::kInvalidArgument, "Integer division by zero");
  }
  return y;
}

Value insert_axis(Value x, int axis) {
  Dims shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return x.builder().reshape(x, shape);
}

Value remove_axis(Value x, int axis) {
  Dims shape = x.shape();
  shape.erase(shape.begin() + axis);
  return x.builder().reshape(x, shape);
}

Value flip(Value x, int axis) {
  const Dim extent = x.dim(axis);
  return extent < 2 ? x : x.builder().slice(x, axis, extent - 1, extent, -1);
}

void pass_gradient(Backprop& op) { op.set(0, op.sparse_grad()); }

void reshape_gradient(Backprop& op) { op.set(0, reshape(op.grad(), shape(op.input(0)))); }

Output unbroadcast(Output gradient, Output x, const PartialShape& other) {
  const auto axes = broadcast_axes(x.shape(), other);
  if (!axes) {
    const Output target = shape(x);
    return reshape(reduce_sum(gradient, apply_op("BroadcastGradientArgs", {target, shape(gradient)})), target);
  }
  if (axes->empty()) return gradient;
  const int added = std::max(other.rank() - x.shape().rank(), 0);
  if (added == 0) return reduce_sum(gradient, *axes, true);
  const Output sum = reduce_sum(gradient, *axes);
  return std::ssize(*axes) == added ? sum : reshape(sum, shape(x));
}

Output BroadcastPair::unbroadcast(int side, Output gradient) {
  if (sides_[0] == sides_[1]) return gradient;
  const PartialShape& other = sides_[1 - side].shape();
  if (broadcast_axes(sides_[side].shape(), other)) return rules::unbroadcast(gradient, sides_[side], other);
  if (axes_ == nullptr) axes_ = add_op("BroadcastGradientArgs", {shape(sides_[0]), shape(sides_[1])});
  return reshape(reduce_sum(gradient, axes_->output(side)), axes_->inputs()[side]);
}

Output extent_of(Output x, const Operand& axis) {
  return strided_slice(shape(x), std::initializer_list<Operand>{axis}, {0}, {1}, {.shrink_axis = 1});
}

}  // namespace headrace::rules
