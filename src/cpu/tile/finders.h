#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/tile_ops.h"

// The families of loops behind tile_ops.h. Each finder returns null for what its family lacks, and the scalar family
// has everything. Requests arrive in canonical form: bool as uint8, and an unsigned type where the sign is irrelevant.
namespace headrace::cpu::tile {

enum class Axis : std::uint8_t { kRow, kColumn };

TileOp find_vector_arithmetic(ir::MapOp op, DType dtype, unsigned uniform);
TileOp find_vector_math(ir::MapOp op, DType dtype, unsigned uniform);
TileOp find_vector_cast(DType to, DType from);
TileOp find_logical_not();
TileOp find_vector_reduction(Axis axis, ir::MapOp op, DType dtype, bool accumulate);

TileOp find_scalar_map(ir::MapOp op, DType dtype, unsigned uniform);
TileOp find_scalar_cast(DType to, DType from);
TileOp find_scalar_reduction(Axis axis, ir::MapOp op, DType dtype, bool accumulate);

// Whether integers of either sign give the same bits.
constexpr bool ignores_sign(ir::MapOp op) {
  using enum ir::MapOp;
  return op == kCopy || op == kSelect || op == kNeg || op == kNot || op == kAdd || op == kSub || op == kMul ||
         op == kAnd || op == kOr || op == kXor || op == kEqual || op == kNotEqual;
}

// Whether a canonical request can pair the two.
template <class T>
constexpr bool is_canonical(ir::MapOp op) {
  return std::is_floating_point_v<T> || std::is_unsigned_v<T> || !ignores_sign(op);
}

// The first element of row `row` of the tile's operand `operand`, where 0 is the output.
template <class T, class Void>
auto* row_of(Void* data, const TileShape& shape, int operand, std::int64_t row) {
  constexpr bool kConst = std::is_const_v<Void>;
  auto* bytes = static_cast<std::conditional_t<kConst, const std::byte, std::byte>*>(data);
  return reinterpret_cast<std::conditional_t<kConst, const T, T>*>(bytes + row * shape.row_strides[operand]);
}

}  // namespace headrace::cpu::tile
