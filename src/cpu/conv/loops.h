#pragma once

#include <utility>

#include "cpu/conv/geometry.h"
#include "cpu/matmul/microkernel.h"

namespace headrace::cpu::conv {

// Runs of consecutive elements, laid out in rows and columns. Strides count elements.
template <class T>
struct Grid {
  T* data = nullptr;
  Index row_stride = 0, column_stride = 0;

  Grid at(Index row, Index column, Index element = 0) const {
    return {data + row * row_stride + column * column_stride + element, row_stride, column_stride};
  }
};

// Fetches `runs` runs of `run` elements, `stride` apart, while micro-kernels sum `tiles` tiles of `steps` steps. They
// need not be valid memory.
template <class T>
Lookahead lookahead(const T* first, Index runs, Index run, Index stride, Index tiles, Index steps) {
  constexpr Index kLongestBurst = 16, kLeastSteps = 8;
  if (run == stride) run *= std::exchange(runs, 1);
  const Index bytes = run * Index{sizeof(T)}, lines = runs * ceil_div(bytes, Lookahead::kLine);
  Index turn = Lookahead::kSteps;
  while (turn > kLeastSteps && lines * turn > kLongestBurst * tiles * steps) turn /= 2;
  return {.run = reinterpret_cast<std::uintptr_t>(first),
          .runs = runs,
          .run_bytes = bytes,
          .stride = stride * Index{sizeof(T)},
          .lines_per_turn = ceil_div(lines, tiles * ceil_div(steps, turn)),
          .steps_per_turn = turn};
}

// The vector loops that convolutions need besides the micro-kernels.
template <class T>
struct Loops {
  void (*copy)(const Grid<const T>& from, const Grid<T>& to, Index rows, Index columns, Index run);
  void (*clear)(const Grid<T>& to, Index rows, Index columns, Index run);
  // `sum` may be `a`.
  void (*add)(const T* a, const T* b, T* sum, Index count);
  // A MicroProduct of any width in which A, like B, moves on by one element with each column.
  void (*multiply_lanes)(const MicroProduct& product, const T* a, const T* b, T* c, Index rows);
};

// Those of the current Highway target, for float or double. The reference stays valid.
template <class T>
const Loops<T>& loops();
template <>
const Loops<float>& loops();
template <>
const Loops<double>& loops();

}  // namespace headrace::cpu::conv
