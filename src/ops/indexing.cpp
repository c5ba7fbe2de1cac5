// Ops that pick or place elements by indices held in a tensor.
#include <algorithm>

#include "ops/rules.h"

namespace headrace::rules {
namespace {

void infer_gather(Inference& op) {
  if (op.attr<std::int64_t>("batch_dims") != 0) fail_value("batch_dims other than 0 is not supported");
  const auto given_axis = known_scalar(op, 2);
  const PartialShape& table = op.input(0);
  const PartialShape& indices = op.input(1);
  if (!table.has_rank()) return;
  const int axis = normalize_axis(given_axis.value_or(0), table.rank());
  if (!indices.has_rank()) return;
  if (!given_axis) return op.set_output(0, PartialShape::of_rank(table.rank() + indices.rank() - 1));
  Ints extents = table.extents();
  extents.insert(extents.erase(extents.begin() + axis), indices.extents().begin(), indices.extents().end());
  op.set_output(0, extents);
  const auto all = table.rank() == 1 ? op.partial_ints(0) : std::nullopt;
  if (const auto positions = all ? op.ints(1) : std::nullopt) {
    PartialInts picked;
    for (const std::int64_t at : *positions) picked.push_back(at >= 0 && at < table[0] ? (*all)[at] : std::nullopt);
    op.set_elements(0, picked);
  }
}

// The part of a vector from `begin` on, or `count` elements of it.
Output part_of(Output vector, const Operand& begin, const Operand& count = -1) {
  return slice(vector, std::initializer_list<Operand>{begin}, std::initializer_list<Operand>{count});
}

void gather_gradient(Backprop& op) {
  const Output table_shape = shape(op.input(0));
  const Output indices = reshape(op.input(1), {-1});
  const Output count = size(indices);
  const auto known_axis = constant_ints(op.input(2));
  if (known_axis && (known_axis->front() == 0 || (known_axis->front() < 0 && op.input(0).shape().has_rank() &&
                                                  known_axis->front() == -op.input(0).shape().rank()))) {
    const Output rows = reshape(op.grad(), concat({reshape(count, {1}), part_of(table_shape, 1)}, 0));
    return op.set(0, Gradient{rows, indices, table_shape});
  }
  // As [outer, axis, inner], with the axis brought to the front for the sum.
  const Output axis = cast(op.input(2), DType::kInt32) % rank(op.input(0));
  const Output outer = reduce_prod(part_of(table_shape, 0, axis));
  const Output inner = reduce_prod(part_of(table_shape, axis + 1));
  const Output rows = transpose(reshape(op.grad(), {outer, count, inner}), {1, 0, 2});
  const Output sums = unsorted_segment_sum(rows, indices, extent_of(op.input(0), axis));
  op.set(0, reshape(transpose(sums, {1, 0, 2}), table_shape));
}

void lower_gather(Lowering& op) {
  const Value table = op.input(0);
  op.set_output(0, op.builder().gather(table, op.input(1), static_axis(op, 2, table.rank())));
}

void infer_segment_sum(Inference& op) {
  const auto count = known_scalar(op, 2);
  if (count && *count < 0) fail_value("num_segments cannot be {}", *count);
  const PartialShape& data = op.input(0);
  const PartialShape& ids = op.input(1);
  if (!data.has_rank() || !ids.has_rank()) return;
  const auto row = data.extents().begin() + std::min(ids.rank(), data.rank());
  if (!ids.merged_with(Ints(data.extents().begin(), row))) {
    fail_value("the shape of data, {}, must start with that of segment_ids, {}", data, ids);
  }
  Ints extents = {count.value_or(kUnknown)};
  extents.insert(extents.end(), row, data.extents().end());
  op.set_output(0, extents);
}

// A row of zeros in front serves the negative ids, whose data is dropped.
void segment_sum_gradient(Backprop& op) {
  const Output gradient = op.grad();
  const Output no_row =
      zeros(concat({ones_like(part_of(shape(gradient), 0, 1)), part_of(shape(gradient), 1)}, 0), gradient.dtype());
  op.set(0, gather(concat({no_row, gradient}, 0), maximum(op.input(1), -1) + 1));
}

void lower_segment_sum(Lowering& op) {
  ir::Builder& builder = op.builder();
  const Value ids = op.input(1);
  const Value data = input_of_min_rank(op, 0, ids.rank());
  const auto row = data.shape().begin() + ids.rank();
  require_shape(ids, Dims(data.shape().begin(), row));
  const Dim count = static_scalar(op, 2);
  if (count < 0) fail_value("num_segments cannot be {}", count);
  // Data with a negative id goes to an extra row, which is then cut off.
  Dims shape = {count + 1};
  shape.insert(shape.end(), row, data.shape().end());
  const Value extra = builder.size(ids.dtype(), count);
  builder.check(map(MapOp::kLess, ids, extra), Code::kInvalidArgument, "a segment id is not less than num_segments");
  const Value rows = map(MapOp::kSelect, map(MapOp::kLess, ids, scalar_like(ids, 0)), extra, ids);
  const Value sums = builder.scatter(MapOp::kAdd, builder.broadcast(scalar_like(data, 0), shape), rows, data);
  op.set_output(0, builder.slice(sums, 0, 0, count));
}

void check_top_k(const Dim& k, const Dim& extent) {
  if (k < 0 || k > extent) fail_value("cannot take the top {} of {} elements", k, extent);
}

void infer_top_k(Inference& op) {
  const auto k = known_scalar(op, 1);
  const PartialShape& shape = op.input(0);
  if (!shape.has_rank()) return;
  Ints extents = shape.extents();
  std::int64_t& last = extents[normalize_axis(-1, shape.rank())];
  if (k && (last != kUnknown || *k < 0)) check_top_k(*k, last);
  last = k.value_or(kUnknown);
  op.set_output(0, extents);
  op.set_output(1, extents);
}

void top_k_gradient(Backprop& op) {
  const Output x = op.input(0);
  const Output positions = op.output(1);
  const Output width = extent_of(x, -1);
  const Output rows = floordiv(size(x), maximum(width, 1));
  const Output by_row = convert_to_tensor({rows, extent_of(positions, -1)});
  const Output flat = reshape(positions, by_row) + expand_dims(range(rows) * width, 1);
  op.set(0, reshape(unsorted_segment_sum(reshape(op.grad(), by_row), flat, size(x)), shape(x)));
}

void lower_top_k(Lowering& op) {
  ir::Builder& builder = op.builder();
  const Value x = input_of_min_rank(op, 0, 1);
  const Dim k = static_scalar(op, 1);
  check_top_k(k, x.dim(-1));
  const Value positions = builder.sort_order(MapOp::kMax, x, k);
  Dims rows = x.shape();
  rows.back() = 1;
  const Value starts = builder.iota(DType::kInt64, product(rows)) * builder.size(DType::kInt64, x.dim(-1));
  const Value flat = cast_to(positions, DType::kInt64) + builder.reshape(starts, rows);
  op.set_output(0, builder.gather(builder.reshape(x, {x.count()}), flat, 0));
  op.set_output(1, positions);
}

const OpFamily family([] {
  define_op(
      "GatherV2(params: Tparams, indices: Tindices, axis: static Taxis) -> (output: Tparams)"
      "{batch_dims: int = 0; Tparams: type; Tindices: index; Taxis: index}",
      {kShapeArithmetic, infer_gather, gather_gradient, lower_gather});
  define_op(
      "UnsortedSegmentSum(data: T, segment_ids: Tindices, num_segments: static Tnumsegments) -> (output: T)"
      "{T: numeric; Tindices: index; Tnumsegments: index = int32}",
      {kShapeArithmetic, infer_segment_sum, segment_sum_gradient, lower_segment_sum});
  define_op("TopKV2(input: T, k: static int32) -> (values: T, indices: int32) {sorted: bool = true; T: numeric}",
            {kNoTraits, infer_top_k, top_k_gradient, lower_top_k});
});

}  // namespace
}  // namespace headrace::rules
