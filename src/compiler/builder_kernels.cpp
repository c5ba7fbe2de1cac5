// The primitives that are kernels of their own. Each is brought to the shapes and types that KernelKind promises.
#include <algorithm>

#include "compiler/builder_state.h"

namespace headrace::ir {
namespace {

Value kernel(KernelKind kind, MapOp op, DType dtype, Dims shape, const std::vector<Value>& operands,
             const SymbolicWindow* window = nullptr) {
  Builder& builder = operands[0].builder();
  for (const Dim& dim : shape) {
    if (dim < 0) fail_value("the result would have the negative size {}", shape);
  }
  const bool takes_empty = kind == KernelKind::kGather || kind == KernelKind::kScatter;
  const auto empty = [](Value x) { return is_empty(x.shape()); };
  if (is_empty(shape) || (!takes_empty && std::any_of(operands.begin(), operands.end(), empty))) {
    return zeros(builder, dtype, shape);
  }
  Instruction instruction{Prim::kKernel, dtype, std::move(shape), {}, op, kind};
  for (const Value operand : operands) instruction.operands.push_back(operand.instruction());
  if (window != nullptr) instruction.window = std::make_shared<SymbolicWindow>(*window);
  return builder.add(std::move(instruction));
}

Value image_kernel(KernelKind kind, MapOp op, Dims shape, std::vector<Value> operands, const SymbolicWindow& window) {
  const DType dtype = operands[0].dtype();
  for (Value& operand : operands) operand = widened(operand);
  const Value result = kernel(kind, op, operands[0].dtype(), std::move(shape), operands, &window);
  return result.builder().cast(result, dtype);
}

void require_image(const Dims& shape) {
  if (shape.size() != 4) fail_value("expected 4 axes, got shape {}", shape);
}

void require_convolution(const Dims& x, const Dims& filter, const Dims& y) {
  for (const Dims* shape : {&x, &filter, &y}) require_image(*shape);
  const bool divides =
      filter[2] == 0 || x[3] == 0 ? x[3] == filter[2] : x[3] % filter[2] == 0 && filter[3] % (x[3] / filter[2]) == 0;
  if (!divides) fail_value("the channels of input {} do not fit filter {}", x, filter);
  if (x[0] != y[0] || filter[3] != y[3]) fail_value("output {} does not fit input {} and filter {}", y, x, filter);
}

void require_pooling(const Dims& x, const Dims& y) {
  require_image(x);
  require_image(y);
  if (x[0] != y[0] || x[3] != y[3]) fail_value("output {} does not fit input {}", y, x);
}

Dims resized(Value image, const std::array<Dim, 2>& size) {
  require_image(image.shape());
  return {image.dim(0), size[0], size[1], image.dim(3)};
}

// As [outer, n, inner].
Value around(Value x, int axis) {
  const std::span<const Dim> shape = x.shape();
  return x.builder().reshape(x, {product(shape.first(axis)), shape[axis], product(shape.subspan(axis + 1))});
}

Value flat_indices(Value indices) {
  Builder& builder = indices.builder();
  if (indices.dtype() != DType::kInt32) indices = builder.cast(indices, DType::kInt64);
  return builder.reshape(indices, {indices.count()});
}

}  // namespace

Value Builder::matmul(Value a, Value b) {
  if (a.rank() < 2 || b.rank() < 2) fail_value("cannot multiply {} by {}; both need 2 axes", a.shape(), b.shape());
  if (a.dim(-1) != b.dim(-2)) {
    fail_value("cannot multiply {} by {}; inner sizes {} and {} differ", a.shape(), b.shape(), a.dim(-1), b.dim(-2));
  }
  const DType dtype = a.dtype();
  const DType wide = is_half(dtype)        ? DType::kFloat32
                     : is_floating(dtype)  ? dtype
                     : size_of(dtype) == 8 ? DType::kInt64
                                           : DType::kInt32;
  const Dims batch =
      broadcast_shapes({a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2});
  const auto batched = [&](const Dim& rows, const Dim& columns) {
    Dims shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const Dims shape = batched(a.dim(-2), b.dim(-1));
  a = cast(a, wide);
  b = cast(b, wide);
  if (a.rank() > 2 && b.rank() == 2 && a.instruction()->is_dense()) {
    const Value tall = reshape(a, {product(batch) * a.dim(-2), a.dim(-1)});
    return cast(reshape(matmul(tall, b), shape), dtype);
  }
  const std::vector operands{broadcast(a, batched(a.dim(-2), a.dim(-1))), broadcast(b, batched(b.dim(-2), b.dim(-1)))};
  return cast(kernel(KernelKind::kMatMul, MapOp::kCopy, wide, shape, operands), dtype);
}

Value Builder::conv(Value x, Value filter, const SymbolicWindow& window, const std::array<Dim, 2>& output_size) {
  require_image(filter.shape());
  Dims shape = resized(x, output_size);
  shape[3] = filter.dim(3);
  require_convolution(x.shape(), filter.shape(), shape);
  return image_kernel(KernelKind::kConv, MapOp::kCopy, shape, {x, filter}, window);
}

Value Builder::conv_input_grad(Value dy, Value filter, const SymbolicWindow& window, Dims input_shape) {
  require_convolution(input_shape, filter.shape(), dy.shape());
  return image_kernel(KernelKind::kConvInputGrad, MapOp::kCopy, std::move(input_shape), {dy, filter}, window);
}

Value Builder::conv_filter_grad(Value x, Value dy, const SymbolicWindow& window, Dims filter_shape) {
  require_convolution(x.shape(), filter_shape, dy.shape());
  return image_kernel(KernelKind::kConvFilterGrad, MapOp::kCopy, std::move(filter_shape), {x, dy}, window);
}

Value Builder::pool(MapOp op, Value x, const SymbolicWindow& window, const std::array<Dim, 2>& output_size) {
  return image_kernel(KernelKind::kPool, op, resized(x, output_size), {x}, window);
}

Value Builder::max_pool_grad(Value x, Value dy, const SymbolicWindow& window) {
  require_pooling(x.shape(), dy.shape());
  return image_kernel(KernelKind::kPoolGrad, MapOp::kMax, x.shape(), {x, dy}, window);
}

Value Builder::sum_pool_grad(Value dy, const SymbolicWindow& window, Dims input_shape) {
  require_pooling(input_shape, dy.shape());
  return image_kernel(KernelKind::kPoolGrad, MapOp::kAdd, std::move(input_shape), {dy}, window);
}

Value Builder::max_pool_select(Value x, Value values, const SymbolicWindow& window,
                               const std::array<Dim, 2>& output_size) {
  if (x.shape() != values.shape()) fail_value("shapes {} and {} must be equal", x.shape(), values.shape());
  return image_kernel(KernelKind::kPoolSelect, MapOp::kMax, resized(x, output_size), {x, values}, window);
}

Value Builder::arg_reduce(MapOp op, Value x, int axis) {
  if (x.dim(axis) == 0) fail_value("axis {} of shape {} is empty", axis, x.shape());
  Dims shape = x.shape();
  shape.erase(shape.begin() + axis);
  const Value rows = around(widened(x), axis);
  return reshape(kernel(KernelKind::kArgReduce, op, DType::kInt64, {rows.dim(0), rows.dim(2)}, {rows}), shape);
}

Value Builder::scan(MapOp op, Value x, int axis) {
  const Value rows = around(widened(x), axis);
  return cast(reshape(kernel(KernelKind::kScan, op, rows.dtype(), rows.shape(), {rows}), x.shape()), x.dtype());
}

Value Builder::sort_order(MapOp op, Value x, const Dim& count) {
  Dims shape = x.shape();
  shape.back() = count;
  const Value rows = reshape(widened(x), {product(std::span(x.shape()).first(x.rank() - 1)), x.dim(-1)});
  return reshape(kernel(KernelKind::kSort, op, DType::kInt32, {rows.dim(0), count}, {rows}), shape);
}

Value Builder::gather(Value table, Value indices, int axis) {
  Dims shape = table.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  const Value rows = around(table, axis), flat = flat_indices(indices);
  const Dims gathered{rows.dim(0), flat.dim(0), rows.dim(2)};
  return reshape(kernel(KernelKind::kGather, MapOp::kCopy, table.dtype(), gathered, {rows, flat}), shape);
}

Value Builder::scatter(MapOp op, Value table, Value indices, Value updates) {
  if (table.rank() == 0) fail_value("cannot update rows of a scalar");
  if (is_half(table.dtype()) && op != MapOp::kCopy) {
    return cast(scatter(op, widened(table), indices, widened(updates)), table.dtype());
  }
  Dims shape = indices.shape();
  shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
  updates = broadcast(updates, shape);
  if (is_empty(shape)) return table;
  if (table.dim(0) == 0) fail_value("cannot update rows of the empty shape {}", table.shape());
  const Dim inner = product(std::span(table.shape()).subspan(1));
  const Value rows = reshape(table, {table.dim(0), inner}), flat = flat_indices(indices);
  const std::vector operands{rows, flat, reshape(updates, {flat.dim(0), inner})};
  return reshape(kernel(KernelKind::kScatter, op, table.dtype(), rows.shape(), operands), table.shape());
}

Value Builder::random_bits(Value state, const Dim& count) {
  return kernel(KernelKind::kRandomBits, MapOp::kCopy, DType::kUInt32, {count}, {state});
}

Value Builder::truncated_normal(Value state, DType dtype, const Dim& count) {
  const DType wide = is_half(dtype) ? DType::kFloat32 : dtype;
  return cast(kernel(KernelKind::kTruncatedNormal, MapOp::kCopy, wide, {count}, {state}), dtype);
}

}  // namespace headrace::ir
