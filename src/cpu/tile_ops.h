#pragma once

#include <array>
#include <cstdint>

#include "compiler/primitives.h"

// The vector loops that fused regions are interpreted with. Each works on a [rows, columns] tile whose rows are
// contiguous, touches no byte outside it, and gives an element the same bits wherever in a tile it lies.
namespace headrace::cpu {

struct TileShape {
  std::int64_t rows = 1, columns = 1;  // Neither is 0.
  // Bytes from one row to the next, for the output and then each input. An input's may be 0 or negative.
  std::array<std::int64_t, 4> row_strides{};
};

// The output may be the very same elements as an input of the same element size.
using TileOp = void (*)(const TileShape& shape, void* out, const void* a, const void* b, const void* c);

// Bit i of `uniform` says that input i has one element a row, which stands for the whole row. kCopy takes 1, the
// two-operand ops take 1 or 2, and kSelect takes 2, 4 or 6; null is returned for a mask that has no loop.
// `operand` is the type of the last input. Types that are only moved go by their size, strings included.
TileOp find_map(ir::MapOp op, DType result, DType operand, unsigned uniform);

// Reductions by kAdd, kMul, kMax, kMin, kAnd or kOr; never of the 16-bit floats. With `accumulate` the old output
// takes part. The first gives one element a row, row_strides[0] apart; the second gives one contiguous row.
TileOp find_row_reduction(ir::MapOp op, DType dtype, bool accumulate);
TileOp find_column_reduction(ir::MapOp op, DType dtype, bool accumulate);

// Copies a tile whose columns need not be adjacent. Strides are in bytes; transposes go through registers.
struct StridedTile {
  void* data;
  std::int64_t row_stride, column_stride;
};
using StridedCopy = void (*)(std::int64_t rows, std::int64_t columns, const StridedTile& to, const StridedTile& from);
StridedCopy find_strided_copy(std::int64_t element_bytes);

}  // namespace headrace::cpu
