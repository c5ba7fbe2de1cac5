#pragma once

#include <array>
#include <cstdint>

// The register-blocked product under matmul and convolution. Strides and offsets count elements.
namespace headrace::cpu {

// `k` consecutive steps of a sum, starting at these offsets from A and B.
struct Term {
  std::int64_t a_offset, b_offset, k;
};

// Takes the line from other cores too. The compiler's own prefetch for writing needs a target option on x86.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Memory that will be needed soon: `runs` stretches of `run_bytes`, `stride` bytes apart. Micro-kernels fetch a little
// of it every `steps_per_turn` steps, since a burst would stall their multiply-adds.
struct Lookahead {
  static constexpr std::int64_t kSteps = 32, kLine = 64;

  std::uintptr_t run = 0;
  std::int64_t runs = 0, run_bytes = 0, stride = 0;
  std::int64_t lines_per_turn = 0, steps_per_turn = kSteps;
  std::int64_t fetched = 0;  // Bytes of the current run.
  bool is_written = false;
  Lookahead* next = nullptr;  // Another, which is fetched alongside.

  // Returns whether anything was left.
  __attribute__((always_inline)) bool fetch_some() {
    bool any = false;
    for (Lookahead* each = this; each; each = each->next) {
      if (each->runs == 0) continue;
      each->fetch_lines();
      any = true;
    }
    return any;
  }

 private:
  __attribute__((always_inline)) void fetch_lines() {
    std::int64_t offset = fetched;
    for (std::int64_t lines = lines_per_turn; lines > 0; --lines) {
      const auto* line = reinterpret_cast<const void*>(run + offset);
      is_written ? prefetch_to_write(line) : __builtin_prefetch(line, 0, 2);
      if ((offset += kLine) < run_bytes) continue;
      offset = 0;
      run += stride;
      if (--runs == 0) break;
    }
    fetched = offset;
  }
};

// For each row r and each column j below `columns`,
//   C[r * c_row_stride + j] = sum over the terms t, and i below t.k, of
//                             A[t.a_offset + r * a_row_stride + i * a_k_stride] * B[t.b_offset + i * b_k_stride + j].
// The sum starts at zero and runs in that order, so its bits do not depend on which micro-kernel makes it. Nothing else
// is read or written, and no alignment is needed.
struct MicroProduct {
  std::int64_t a_row_stride = 0, a_k_stride = 1, b_k_stride = 0, c_row_stride = 0;
  const Term* terms = nullptr;
  int term_count = 0;
  int columns = 0;
  // Adds the finished sum to C. Cutting a long sum into calls of a few hundred steps keeps its error small.
  bool accumulate = false;
  // Whether C is probably not in cache, so that each tile should be fetched while it is summed.
  bool prefetches_c = false;
  Lookahead* lookahead = nullptr;
};

// Computes `tiles` tiles, at least one, each below the one before.
template <class T>
using MicroKernel = void (*)(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t tiles);

// The micro-kernels of one instruction set.
template <class T>
struct MicroKernels {
  static constexpr int kMostRows = 12, kMostVectors = 4;

  int lanes = 0;
  // The widest tile, which is also the fastest: 6 rows of 4 vectors with AVX-512, 4 of 3 with AVX2.
  int max_vectors = 0;
  // By the number of vectors. A tile needs 8 or more rows x vectors to hide the latency of a multiply-add.
  std::array<int, kMostVectors + 1> max_rows{};
  // By vectors, then rows, both from 1. `vectors` must be vectors_for(columns).
  std::array<std::array<MicroKernel<T>, kMostRows + 1>, kMostVectors + 1> table{};

  int max_columns() const { return lanes * max_vectors; }
  int vectors_for(int columns) const { return (columns + lanes - 1) >> __builtin_ctz(lanes); }

  // Any number of rows of at most max_columns(), in tiles of nearly equal heights.
  void multiply(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows) const {
    const int vectors = vectors_for(product.columns), most = max_rows[vectors];
    if (rows <= most) {
      if (rows > 0) table[vectors][rows](product, a, b, c, 1);
      return;
    }
    const std::int64_t tiles = (rows + most - 1) / most, height = rows / tiles, taller = rows % tiles;
    if (taller > 0) table[vectors][height + 1](product, a, b, c, taller);
    const std::int64_t done = taller * (height + 1);
    table[vectors][height](product, a + done * product.a_row_stride, b, c + done * product.c_row_stride,
                           tiles - taller);
  }
};

// Those of the current Highway target, for float or double. The reference stays valid.
template <class T>
const MicroKernels<T>& micro_kernels();
template <>
const MicroKernels<float>& micro_kernels();
template <>
const MicroKernels<double>& micro_kernels();

}  // namespace headrace::cpu
