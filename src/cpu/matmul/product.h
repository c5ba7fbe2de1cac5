#pragma once

#include <cstdint>

#include "cpu/matmul/blocking.h"
#include "cpu/matmul/panel_kernels.h"
#include "cpu/matmul/problem.h"

namespace headrace::cpu::matmul {

// A share of one batch's product, for one thread.
template <class T>
struct Task {
  void* const* operands = nullptr;  // This batch's inputs.
  Range rows, panels, blocks;
  const T* packed = nullptr;
  // The whole of C, unless there is an epilogue.
  T* c = nullptr;
  std::int64_t c_row_stride = 0;
  const Epilogue* epilogue = nullptr;
  std::int64_t rows_before = 0;  // Those of earlier batches.
};

// A problem prepared for the kernels. Its packed B holds each panel in turn, with all of its steps.
template <class T>
struct Product {
  // Tasks and their strips start at multiples of this many rows, which most tile heights divide.
  static constexpr std::int64_t kRowUnit = 12;

  explicit Product(const ir::Kernel& kernel) : problem(kernel), blocking(problem, kernels.shape()) {}

  std::int64_t packed_offset(const Panel& panel) const { return panel.first * kernels.packed_steps(problem.k); }

  void compute(const Task<T>& task) const;

  Problem problem;
  PanelKernels<T> kernels;
  Blocking blocking;
};

extern template struct Product<float>;
extern template struct Product<double>;

}  // namespace headrace::cpu::matmul
