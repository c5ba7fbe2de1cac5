#pragma once

#include <cstdint>

#include "cpu/matmul/microkernel.h"

namespace headrace::cpu::matmul {

// Products with too few columns to fill a vector. They fill it with several steps of the sum instead, so A must be
// contiguous along k. An element's bits do not depend on the rows around it.
template <class T>
struct NarrowKernels {
  // The steps that share a vector: 128 bits of A.
  static constexpr int kGroup = 16 / sizeof(T);

  // Rearranges B [k, columns] as [k / kGroup][width][kGroup], rounding k up. `width` is `columns` rounded up to fill
  // whole vectors. An incomplete last group holds its steps at its end. `to` needs room for a whole vector
  // to each step.
  void (*interleave)(const T* b, std::int64_t k_stride, std::int64_t column_stride, std::int64_t k, int columns, T* to);
  // A MicroProduct of any number of rows, whose B is interleaved and has fewer than kGroup vectors to a group. The
  // kGroup elements of A before each term's end must be readable.
  void (*multiply)(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows);
  // A MicroProduct of any number of rows and one column, whose B is contiguous.
  void (*dot)(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows);
};

// Those of the current Highway target, for float or double. Only `dot` is set if the target has no vectors.
template <class T>
const NarrowKernels<T>& narrow_kernels();
template <>
const NarrowKernels<float>& narrow_kernels();
template <>
const NarrowKernels<double>& narrow_kernels();

}  // namespace headrace::cpu::matmul
