// Leaves, effects, maps and reductions.
#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/builder_state.h"
#include "core/dispatch.h"

namespace headrace::ir {
namespace {

// Whether a product can read the matrices in place.
bool has_matrix_layout(const Instruction& x) {
  const Dims strides = x.strides();
  const std::size_t row = x.shape.size() - 2, column = row + 1;
  const auto fits = [&](std::size_t outer, std::size_t inner) {
    return (x.shape[inner].same_as(1) || strides[inner].same_as(1)) &&
           (x.shape[outer].same_as(1) || strides[outer] >= x.shape[inner]);
  };
  return std::all_of(strides.begin(), strides.end(), [](const Dim& s) { return s >= 0; }) &&
         (fits(row, column) || fits(column, row));
}

bool needs_copy(const Instruction& user, std::size_t position) {
  const Instruction& operand = *user.operands[position];
  // Stores run last and in any order, so none may read an argument itself.
  if (user.prim == Prim::kStore) return position == 1 && operand.base()->prim == Prim::kArgument;
  if (user.prim != Prim::kKernel || (user.is(KernelKind::kScatter) && position == 0)) return false;
  if (is_empty(operand.shape)) return false;
  if (operand.base()->prim == Prim::kIota) return true;
  return user.is(KernelKind::kMatMul) ? !has_matrix_layout(operand) : !operand.is_dense();
}

Tensor identity_of(MapOp op, DType dtype) {
  if (op != MapOp::kMax && op != MapOp::kMin) {
    return Tensor(op == MapOp::kMul ? 1 : op == MapOp::kAnd ? -1 : 0).cast(dtype);
  }
  if (dtype == DType::kBool) return op == MapOp::kMin;
  const double infinity = std::numeric_limits<double>::infinity();
  return Tensor(op == MapOp::kMax ? -infinity : infinity).cast(dtype);
}

}  // namespace

DType Value::dtype() const { return instruction_->dtype; }
const Dims& Value::shape() const { return instruction_->shape; }

Value zeros(Builder& builder, DType dtype, const Dims& shape) {
  const Value zero = is_host_only(dtype) ? builder.constant(Tensor(dtype, {})) : builder.scalar(dtype, 0);
  return builder.view(zero, shape, Dims(shape.size()), 0);
}

Value copy_of(Value x) { return x.builder().add({Prim::kMap, x.dtype(), x.shape(), {x.instruction()}}); }

Builder::Builder(Module& module) : state_(std::make_unique<State>(State{module})) {}
Builder::~Builder() = default;

void Builder::set_origin(const Node* node) { state_->origin = node; }

Value Builder::add(Instruction instruction) {
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (needs_copy(instruction, i)) instruction.operands[i] = copy_of({this, instruction.operands[i]}).instruction();
  }
  Module& module = state_->module;
  instruction.id = static_cast<int>(module.instructions.size());
  instruction.origin = state_->origin;
  module.argument_count = std::max(module.argument_count, instruction.argument + 1);
  return {this, &module.instructions.emplace_back(std::move(instruction))};
}

Value Builder::argument(DType dtype, Dims shape, Role role) {
  return add({.prim = Prim::kArgument,
              .dtype = dtype,
              .shape = std::move(shape),
              .argument = state_->module.argument_count,
              .role = role});
}

void Builder::result(Value value) { state_->module.results.push_back(value.instruction()); }

void Builder::store(Value argument, Value value) {
  if (argument.shape() != value.shape()) fail_value("cannot store {} in {}", value.shape(), argument.shape());
  if (is_empty(value.shape()) || value.instruction() == argument.instruction()) return;
  add({Prim::kStore, value.dtype(), value.shape(), {argument.instruction(), value.instruction()}});
}

void Builder::check(Value condition, Code code, std::string message) {
  const Value all = reduce(MapOp::kAnd, reshape(condition, {condition.count()}), {0}, true);
  if (const std::optional<Dims> outcome = known_cheaply(all); outcome && outcome->front() != 0) return;
  add({.prim = Prim::kKernel,
       .dtype = DType::kBool,
       .operands = {all.instruction()},
       .kind = KernelKind::kCheck,
       .failure = std::make_shared<Error>(code, std::move(message))});
}

Value Builder::constant(const Tensor& tensor) {
  return add({.prim = Prim::kConstant,
              .dtype = tensor.dtype(),
              .shape = dims_of(tensor.shape()),
              .constant = std::make_shared<Tensor>(tensor)});
}

Value Builder::scalar(DType dtype, double value) {
  Value& known = state_->scalars[{dtype, std::bit_cast<std::uint64_t>(value)}];
  if (!known) known = constant(Tensor(value).cast(dtype));
  return known;
}

Value Builder::sizes(DType dtype, const Shape& shape, Dims elements) {
  if (std::all_of(elements.begin(), elements.end(), [](const Dim& dim) { return dim.is_constant(); })) {
    std::vector<std::int64_t> values;
    for (const Dim& dim : elements) values.push_back(dim.pin());
    return constant(Tensor(values, shape).cast(dtype));
  }
  return add({.prim = Prim::kSizes, .dtype = dtype, .shape = dims_of(shape), .params = std::move(elements)});
}

Value Builder::size(DType dtype, const Dim& value) { return sizes(dtype, {}, {value}); }

Value Builder::iota(DType dtype, const Dim& count) {
  if (count < 0) fail_value("cannot count to {}", count);
  return cast(add({Prim::kIota, DType::kInt64, {count}}), dtype);
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& other = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < other.size(); ++i) {
    Dim& dim = shape[shape.size() - other.size() + i];
    if (dim.same_as(other[i]) || other[i] == 1) continue;
    if (dim != 1 && dim != other[i]) fail_value("Incompatible shapes: {} vs. {}", a, b);
    if (dim == 1 || other[i].is_constant()) dim = other[i];
  }
  return shape;
}

Value Builder::map(MapOp op, Value a, Value b, Value c) {
  const DType type = op == MapOp::kSelect ? b.dtype() : a.dtype();
  const DType dtype = is_comparison(op) ? DType::kBool : type;
  if (op != MapOp::kSelect && op != MapOp::kCopy) {
    if (is_host_only(type)) fail(Code::kUnimplemented, "cannot compute {} on {} tensors", name_of(op), type);
    if (is_half(type)) return cast(map(op, widened(a), b ? widened(b) : b), dtype);
  }
  Instruction instruction{Prim::kMap, dtype, a.shape(), {}, op};
  for (const Value operand : {b, c}) {
    if (operand) instruction.shape = broadcast_shapes(instruction.shape, operand.shape());
  }
  if (is_empty(instruction.shape)) return zeros(*this, dtype, instruction.shape);
  for (const Value operand : {a, b, c}) {
    if (operand) instruction.operands.push_back(broadcast(operand, instruction.shape).instruction());
  }
  return add(std::move(instruction));
}

Value Builder::cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_host_only(dtype) || is_host_only(x.dtype())) {
    fail(Code::kUnimplemented, "cannot cast {} to {}", x.dtype(), dtype);
  }
  if (is_empty(x.shape())) return zeros(*this, dtype, x.shape());
  return add({Prim::kMap, dtype, x.shape(), {x.instruction()}, MapOp::kCast});
}

Value Builder::bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype || is_empty(x.shape())) return cast(x, dtype);
  return add({Prim::kMap, dtype, x.shape(), {x.instruction()}, MapOp::kBitcast});
}

Value Builder::reduce(MapOp op, Value x, const Axes& axes, bool keep_dims) {
  if (is_half(x.dtype())) return cast(reduce(op, widened(x), axes, keep_dims), x.dtype());
  Dims kept = x.shape(), squeezed;
  for (const int axis : axes) kept[axis] = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (keep_dims || std::find(axes.begin(), axes.end(), axis) == axes.end()) squeezed.push_back(kept[axis]);
  }
  if (is_empty(x.shape())) return broadcast(constant(identity_of(op, x.dtype())), squeezed);
  if (same_dims(kept, x.shape())) return reshape(x, squeezed);
  return reshape(add({Prim::kReduce, x.dtype(), kept, {x.instruction()}, op}), squeezed);
}

Value Builder::concat(const std::vector<Value>& parts, int axis) {
  Instruction whole{Prim::kAssemble, parts[0].dtype(), parts[0].shape()};
  Dims corner(whole.shape.size());
  for (const Value part : parts) {
    if (part.rank() == parts[0].rank()) whole.shape[axis] = part.dim(axis);
    if (part.shape() != whole.shape) {
      fail_value("cannot concatenate {} and {} along axis {}", parts[0].shape(), part.shape(), axis);
    }
    if (!is_empty(part.shape())) {
      whole.operands.push_back(part.instruction());
      whole.params.insert(whole.params.end(), corner.begin(), corner.end());
    }
    corner[axis] += part.dim(axis);
  }
  whole.shape[axis] = corner[axis];
  if (whole.operands.empty()) return zeros(*this, whole.dtype, whole.shape);
  return whole.operands.size() == 1 ? Value(this, whole.operands[0]) : add(std::move(whole));
}

Value Builder::pad(Value x, const Dims& before, const Dims& after, Value fill) {
  Instruction whole{Prim::kAssemble, x.dtype(), x.shape()};
  const auto place = [&](Value box, const Dims& corner) {
    if (is_empty(box.shape())) return;
    whole.operands.push_back(box.instruction());
    whole.params.insert(whole.params.end(), corner.begin(), corner.end());
  };
  place(x, before);
  // Each axis adds a slab on either side of what the later axes have padded.
  Dims corner = before;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (before[axis] < 0 || after[axis] < 0) fail_value("paddings {} and {} must not be negative", before, after);
    Dims slab = whole.shape;
    slab[axis] = after[axis];
    corner[axis] = before[axis] + x.dim(axis);
    place(broadcast(fill, slab), corner);
    slab[axis] = before[axis];
    corner[axis] = 0;
    place(broadcast(fill, slab), corner);
    whole.shape[axis] += before[axis] + after[axis];
  }
  if (whole.operands.empty()) return zeros(*this, whole.dtype, whole.shape);
  return whole.operands.size() == 1 ? Value(this, whole.operands[0]) : add(std::move(whole));
}

}  // namespace headrace::ir
