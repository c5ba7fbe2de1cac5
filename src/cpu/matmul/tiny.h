#pragma once

#include <algorithm>
#include <array>

#include "core/memory.h"
#include "cpu/matmul/product.h"

// Products of one short term, for which the bookkeeping of a task would take a noticeable time.
namespace headrace::cpu::matmul {

// The most of B, and of C, that is kept on the stack.
inline constexpr std::int64_t kTinyBytes = 16 << 10;

template <class T>
bool fits_on_stack(const Product<T>& product, bool has_epilogue) {
  constexpr std::int64_t kMost = kTinyBytes / sizeof(T);
  const Problem& problem = product.problem;
  const MicroKernels<T>& micro = product.kernels.micro;
  const std::int64_t width = std::min<std::int64_t>(round_up(problem.n, micro.lanes), micro.max_columns());
  return problem.inputs == 2 && product.blocking.segments.size() == 1 && product.blocking.depth * width <= kMost &&
         (!has_epilogue || problem.m * problem.n <= kMost);
}

// One batch of a product that fits on the stack.
template <class T>
inline void multiply_tiny(const Product<T>& product, const Call& call, const T* a, const T* b, T* c,
                          std::int64_t batch) {
  const Problem& problem = product.problem;
  const PanelKernels<T>& kernels = product.kernels;
  const std::vector<Panel>& panels = product.blocking.panels;
  const Strides& strides = problem.terms[0].strides;
  const Term term{0, 0, problem.k};
  alignas(kAlignment) std::array<T, kTinyBytes / sizeof(T)> packed, sums;
  if (call.epilogue) c = sums.data();
  MicroProduct micro{strides.a_row, strides.a_k, 0, call.epilogue ? problem.n : problem.c_row_stride, &term, 1};

  const auto select = [&](const Panel& panel, T* buffer) -> const T* {
    micro.columns = panel.columns;
    micro.b_k_stride = panel.width;
    if (call.packed && panel.width > 0) return static_cast<const T*>(call.packed) + product.packed_offset(panel);
    const T* columns = b + panel.first * strides.b_column;
    if (!kernels.must_pack(panel, strides)) {
      micro.b_k_stride = strides.b_k;
      return columns;
    }
    kernels.pack(panel, columns, strides, term.k, buffer);
    return buffer;
  };
  if (product.blocking.is_ragged_pair) {
    const T* edge = select(panels[1], packed.data() + product.packed_offset(panels[1]));
    const T* body = select(panels[0], packed.data());
    kernels.multiply_pair(micro, panels[1], a, body, edge, c, problem.m);
  } else {
    for (const Panel& panel : panels) {
      const T* right = select(panel, packed.data());
      kernels.multiply(panel.method, micro, strides.b_column, a, right, c + panel.first, problem.m);
    }
  }
  if (call.epilogue) (*call.epilogue)({c, problem.n, batch * problem.m, problem.m, 0, problem.n});
}

}  // namespace headrace::cpu::matmul
