#include "sample.h"

#include <algorithm>
#include <utility>

namespace headrace::testing {

using Kind = ir::Region::Kind;

ir::Access Sample::buffer(Tensor first_contents) {
  const Shape& shape = first_contents.shape();
  ir::Access access{static_cast<int>(contents.size()), first_contents.dtype(), 0, {shape.begin(), shape.end()}};
  access.strides.assign(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    access.strides[axis - 1] = access.strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  program.buffers.push_back({ir::Storage::kArgument, static_cast<std::int64_t>(first_contents.bytes()), access.buffer});
  contents.push_back(std::move(first_contents));
  return access;
}

ir::Access Sample::whole(DType dtype, const ir::Extents& shape, int low, int high) {
  Tensor numbers(DType::kInt32, shape);
  for (std::int32_t& number : numbers.values<std::int32_t>())
    number = low + static_cast<int>(random_() % (high - low + 1));
  return buffer(numbers.cast(dtype));
}

ir::Access Sample::variable(ir::Access operand) {
  program.buffers[operand.buffer].is_variable = true;
  return operand;
}

ir::Access Sample::iota(const ir::Extents& shape, const ir::Extents& strides, std::int64_t offset) {
  const ir::Access none = zeros(DType::kInt64, {0});
  program.buffers.back().storage = ir::Storage::kIota;
  return view(none, shape, strides, offset);
}

void Sample::add(ir::KernelKind kind, ir::MapOp op, std::vector<ir::Access> inputs, std::vector<ir::Access> outputs,
                 const ir::Window& window) {
  const auto info = std::make_shared<ir::KernelInfo>(ir::KernelInfo{kind, op, std::exchange(region_, {})});
  program.steps.push_back({.kernels = {{info, std::move(inputs), std::move(outputs), window}}});
}

int Sample::append(const ir::Region::Line& line) {
  region_.lines.push_back(line);
  return static_cast<int>(region_.lines.size()) - 1;
}

int Sample::load(const ir::Access& operand) {
  inputs_.push_back(operand);
  return append({.kind = Kind::kLoad, .dtype = operand.dtype, .operand = static_cast<int>(inputs_.size()) - 1});
}

int Sample::constant(DType dtype, std::uint64_t bits) {
  return append({.kind = Kind::kConstant, .dtype = dtype, .bits = bits});
}

int Sample::map(ir::MapOp op, DType dtype, int a, int b, int c) { return append({Kind::kMap, op, dtype, {a, b, c}}); }

void Sample::store(int line, const ir::Access& operand) {
  append({Kind::kStore, ir::MapOp::kCopy, operand.dtype, {line, -1, -1}, static_cast<int>(outputs_.size())});
  outputs_.push_back(operand);
}

void Sample::reduce(ir::MapOp op, int line, const std::vector<int>& axes) {
  ir::Extents kept = inputs_[0].shape;
  for (const int axis : axes) kept[axis] = 1;
  ir::Access output = whole(region_.lines[line].dtype, kept);
  output.shape = inputs_[0].shape;
  for (const int axis : axes) output.strides[axis] = 0;
  append({Kind::kReduce, op, output.dtype, {line, -1, -1}, static_cast<int>(outputs_.size())});
  outputs_.push_back(output);
}

void Sample::end_region() {
  add(ir::KernelKind::kRegion, ir::MapOp::kCopy, std::exchange(inputs_, {}), std::exchange(outputs_, {}));
}

ir::Access view(ir::Access operand, ir::Extents shape, ir::Extents strides, std::int64_t offset) {
  return {operand.buffer, operand.dtype, offset, std::move(shape), std::move(strides)};
}

}  // namespace headrace::testing
