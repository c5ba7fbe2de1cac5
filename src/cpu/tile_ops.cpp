#include "cpu/tile_ops.h"

#include "cpu/tile/finders.h"

namespace headrace::cpu {
namespace {

using enum ir::MapOp;

DType unsigned_like(DType dtype) {
  const std::int64_t bytes = ir::element_bytes(dtype);
  return bytes == 1 ? DType::kUInt8 : bytes == 2 ? DType::kUInt16 : bytes == 4 ? DType::kUInt32 : DType::kUInt64;
}

DType canonical_type(ir::MapOp op, DType dtype) {
  const bool only_moved = op == kCopy || op == kSelect;
  return only_moved || dtype == DType::kBool || (is_integer(dtype) && tile::ignores_sign(op)) ? unsigned_like(dtype)
                                                                                              : dtype;
}

// Bools stay 0 or 1 under these.
ir::MapOp canonical_op(ir::MapOp op, DType dtype) {
  if (dtype != DType::kBool) return op;
  return op == kAdd || op == kMax ? kOr : op == kMul || op == kMin ? kAnd : op;
}

bool has_loop(ir::MapOp op, unsigned uniform) {
  if (op == kSelect) return (uniform & ~6U) == 0;
  return uniform <= (op == kCopy ? 1U : ir::arity(op) == 2 ? 2U : 0U);
}

TileOp find_cast(DType to, DType from) {
  const bool both_integers = is_integer(to) && (is_integer(from) || from == DType::kBool);
  if (to == from || (both_integers && size_of(to) == size_of(from))) return find_map(kCopy, to, to, 0);
  if (from == DType::kBool) from = DType::kUInt8;
  // Only widening looks at a sign: that of its source.
  if (both_integers) to = unsigned_like(to);
  if ((both_integers && size_of(to) < size_of(from)) || (to == DType::kBool && is_integer(from))) {
    from = unsigned_like(from);
  }
  const TileOp loop = tile::find_vector_cast(to, from);
  return loop != nullptr ? loop : tile::find_scalar_cast(to, from);
}

TileOp find_reduction(tile::Axis axis, ir::MapOp op, DType dtype, bool accumulate) {
  op = canonical_op(op, dtype);
  dtype = canonical_type(op, dtype);
  const TileOp loop = tile::find_vector_reduction(axis, op, dtype, accumulate);
  return loop != nullptr ? loop : tile::find_scalar_reduction(axis, op, dtype, accumulate);
}

}  // namespace

TileOp find_map(ir::MapOp op, DType result, DType operand, unsigned uniform) {
  if (op == kBitcast) op = kCopy;
  if (!has_loop(op, uniform)) return nullptr;
  if (op == kCast) return find_cast(result, operand);
  if (op == kNot && operand == DType::kBool) return tile::find_logical_not();
  op = canonical_op(op, operand);
  const DType dtype = canonical_type(op, operand);
  if (const TileOp loop = tile::find_vector_arithmetic(op, dtype, uniform)) return loop;
  if (const TileOp loop = tile::find_vector_math(op, dtype, uniform)) return loop;
  return tile::find_scalar_map(op, dtype, uniform);
}

TileOp find_row_reduction(ir::MapOp op, DType dtype, bool accumulate) {
  return find_reduction(tile::Axis::kRow, op, dtype, accumulate);
}

TileOp find_column_reduction(ir::MapOp op, DType dtype, bool accumulate) {
  return find_reduction(tile::Axis::kColumn, op, dtype, accumulate);
}

}  // namespace headrace::cpu
