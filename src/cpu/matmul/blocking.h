#pragma once

#include <cstdint>
#include <vector>

#include "cpu/matmul/problem.h"

namespace headrace::cpu::matmul {

// How a panel's columns are computed.
enum class Method : std::uint8_t {
  kWide,        // By the micro-kernel.
  kGrouped,     // A few last columns, with several steps of the sum in a vector.
  kTransposed,  // A few last columns, by the micro-kernel with vectors down A's contiguous columns.
  kDotRows,     // Rows of A with the one column of B.
  kDotColumns,  // Contiguous columns of B with each of a few rows of A.
};

// Columns that one kernel call covers.
struct Panel {
  Method method = Method::kWide;
  std::int64_t first = 0;
  int columns = 0;
  int width = 0;  // The elements in one step of its packed form, or 0 if it has none.

  std::int64_t end() const { return first + columns; }
};

// Steps of one term.
struct Segment {
  int input = 0;
  std::int64_t first = 0, k = 0;
};

// Steps that are summed in registers, from different terms with equal strides.
struct Block {
  static constexpr int kMostSegments = 16;

  Range segments;
  std::int64_t k = 0;
  Strides strides;
};

// What the kernels of one type and instruction set work in.
struct VectorShape {
  int lanes = 0, max_vectors = 0;
  int group = 0;  // See NarrowKernels.
  bool has_ragged = false;

  // Whether RaggedKernels take this many columns.
  bool is_ragged(std::int64_t columns) const { return has_ragged && columns > lanes && columns <= lanes + lanes / 2; }
};

// A product cut into panels of columns and blocks of steps. The cuts fix the result's bits and depend on shapes and
// strides alone, so threads may divide rows and panels in any way.
struct Blocking {
  Blocking(const Problem& problem, const VectorShape& vectors);

  std::vector<Panel> panels;
  std::vector<Segment> segments;
  std::vector<Block> blocks;  // At least one.
  std::int64_t depth = 0;     // Of the deepest block, with its segments rounded up to whole groups.
  // Whether the panels are one vector and a grouped edge, which can be multiplied together.
  bool is_ragged_pair = false;
};

}  // namespace headrace::cpu::matmul
