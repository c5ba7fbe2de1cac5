#pragma once

#include <cstdint>

#include "cpu/matmul/microkernel.h"

namespace headrace::cpu::matmul {

// Products of one vector of columns and up to half a vector more. A tile of one vector is limited by its loads of A,
// so these share each load between the vector and the edge. Each does as many first rows as suit it and returns their
// number; its bits are those of the kernels that it stands in for.
template <class T>
struct RaggedKernels {
  // For an A that is contiguous along k, and one term that starts at the operands. `b` holds the first vector, and
  // `edge` the other columns as NarrowKernels interleaves them.
  std::int64_t (*along_steps)(const MicroProduct& product, const T* a, const T* b, const T* edge, T* c,
                              std::int64_t rows) = nullptr;
  // For an A that is contiguous along its rows, in place of the micro-kernel.
  std::int64_t (*along_rows)(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows) = nullptr;
};

// Those of the current Highway target. They are null unless a vector has 16 lanes: shorter ones waste little.
template <class T>
RaggedKernels<T> ragged_kernels() {
  return {};
}
template <>
RaggedKernels<float> ragged_kernels();

}  // namespace headrace::cpu::matmul
