#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/memory.h"
#include "cpu/matmul/blocking.h"
#include "cpu/matmul/microkernel.h"
#include "cpu/matmul/movers.h"
#include "cpu/matmul/narrow.h"
#include "cpu/matmul/ragged.h"

namespace headrace::cpu::matmul {

// Packs and multiplies one panel, by its method, with the Highway target that was current when this was made.
template <class T>
struct PanelKernels {
  const MicroKernels<T>& micro = micro_kernels<T>();
  const NarrowKernels<T>& narrow = narrow_kernels<T>();
  RaggedKernels<T> ragged = ragged_kernels<T>();
  const Movers<T>& move = movers<T>();

  VectorShape shape() const {
    return {micro.lanes, micro.max_vectors, NarrowKernels<T>::kGroup, ragged.along_rows != nullptr};
  }

  // The steps that `k` take up once packed.
  static std::int64_t packed_steps(std::int64_t k) { return round_up(k, NarrowKernels<T>::kGroup); }

  // Whether the panel cannot be multiplied from B as it lies.
  static bool must_pack(const Panel& panel, const Strides& strides) {
    return panel.method == Method::kGrouped || (panel.method == Method::kWide && strides.b_column != 1);
  }

  // `b` is at the panel's first column. `to` has room for its columns rounded up to whole vectors.
  void pack(const Panel& panel, const T* b, const Strides& strides, std::int64_t k, T* to) const {
    if (panel.method == Method::kGrouped) {
      narrow.interleave(b, strides.b_k, strides.b_column, k, panel.columns, to);
    } else if (strides.b_column == 1) {
      move.copy(b, strides.b_k, to, panel.width, k, panel.columns);
    } else {
      move.transpose(b, strides.b_column, to, panel.width, panel.columns, k);
    }
  }

  void multiply(Method method, const MicroProduct& product, std::int64_t b_column_stride, const T* a, const T* b, T* c,
                std::int64_t rows) const {
    if (method == Method::kWide) {
      const bool is_ragged = product.a_row_stride == 1 && shape().is_ragged(product.columns);
      const std::int64_t done = is_ragged ? ragged.along_rows(product, a, b, c, rows) : 0;
      return micro.multiply(product, a + done, b, c + done * product.c_row_stride, rows - done);
    }
    if (method == Method::kGrouped) return narrow.multiply(product, a, b, c, rows);
    if (method == Method::kDotRows) return narrow.dot(product, a, b, c, rows);
    multiply_swapped(method, product, b_column_stride, a, b, c, rows);
  }

  // Both panels of a ragged pair. `product` describes the first, and its columns are changed.
  void multiply_pair(MicroProduct& product, const Panel& edge, const T* a, const T* b, const T* edge_b, T* c,
                     std::int64_t rows) const {
    product.columns += edge.columns;
    const std::int64_t done = ragged.along_steps(product, a, b, edge_b, c, rows);
    if (done == rows) return;
    a += done * product.a_row_stride;
    c += done * product.c_row_stride;
    product.columns -= edge.columns;
    micro.multiply(product, a, b, c, rows - done);
    product.columns = edge.columns;
    narrow.multiply(product, a, edge_b, c + edge.first, rows - done);
  }

 private:
  // Computes the transpose of the product, with B in the place of A.
  void multiply_swapped(Method method, const MicroProduct& product, std::int64_t b_column_stride, const T* a,
                        const T* b, T* c, std::int64_t rows) const {
    std::array<Term, Block::kMostSegments> terms;
    std::transform(product.terms, product.terms + product.term_count, terms.begin(), [](const Term& term) {
      return Term{term.b_offset, term.a_offset, term.k};
    });
    MicroProduct swapped{.a_row_stride = b_column_stride,
                         .a_k_stride = product.b_k_stride,
                         .b_k_stride = product.a_k_stride,
                         .terms = terms.data(),
                         .term_count = product.term_count};
    if (method == Method::kDotColumns) {
      // A few columns at a time stay in the L1 cache for all rows.
      constexpr int kColumns = 4;
      swapped.c_row_stride = 1;
      swapped.accumulate = product.accumulate;
      for (int j = 0, step = rows == 1 ? product.columns : kColumns; j < product.columns; j += step) {
        for (std::int64_t r = 0; r < rows; ++r) {
          narrow.dot(swapped, b + j * b_column_stride, a + r * product.a_row_stride, c + r * product.c_row_stride + j,
                     std::min(step, product.columns - j));
        }
      }
      return;
    }
    constexpr std::int64_t kSide = kAlignment / sizeof(T), kWidth = MicroKernels<T>::kMostVectors * kSide;
    alignas(kAlignment) std::array<T, kSide * kWidth> transposed, upright;
    swapped.c_row_stride = kWidth;
    for (std::int64_t r = 0; r < rows; r += swapped.columns) {
      T* const to = c + r * product.c_row_stride;
      swapped.columns = static_cast<int>(std::min<std::int64_t>(micro.max_columns(), rows - r));
      micro.multiply(swapped, b, a + r, transposed.data(), product.columns);
      if (product.accumulate) {
        move.transpose(transposed.data(), kWidth, upright.data(), kSide, product.columns, swapped.columns);
        move.add(upright.data(), kSide, to, product.c_row_stride, swapped.columns, product.columns);
      } else {
        move.transpose(transposed.data(), kWidth, to, product.c_row_stride, product.columns, swapped.columns);
      }
    }
  }
};

}  // namespace headrace::cpu::matmul
