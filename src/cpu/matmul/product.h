#pragma once

#include <cstdint>
#include <vector>

#include "cpu/matmul/microkernel.h"
#include "cpu/matmul/movers.h"
#include "cpu/matmul/narrow.h"
#include "cpu/matmul/problem.h"

namespace headrace::cpu::matmul {

// How a panel's columns are computed.
enum class Method : std::uint8_t {
  kWide,        // By the micro-kernel.
  kGrouped,     // A few last columns, with several steps of the sum in a vector.
  kTransposed,  // A few last columns, by the micro-kernel with vectors along A's contiguous rows.
  kDotRows,     // Rows of A with the one column of B.
  kDotColumns,  // Contiguous columns of B with each of a few rows of A.
};

// Columns that one kernel call covers.
struct Panel {
  Method method = Method::kWide;
  std::int64_t first = 0;
  int columns = 0;
  int width = 0;  // Of its packed form, where it starts at `first` times the packed depth.
};

// Steps of one term.
struct Segment {
  int input = 0;
  std::int64_t first = 0, k = 0;
};

// Steps that are summed in registers, from segments with equal strides.
struct Block {
  static constexpr int kMostSegments = 16;

  Range segments;
  std::int64_t k = 0;
  Strides strides;
};

// A share of a product, for one thread.
template <class T>
struct Task {
  void* const* operands = nullptr;  // This batch's inputs.
  const T* packed = nullptr;
  Range rows, panels, blocks;
  // The whole of C, unless there is an epilogue.
  T* c = nullptr;
  std::int64_t c_row_stride = 0;
  const Epilogue* epilogue = nullptr;
  std::int64_t rows_before = 0;  // Those of earlier batches.
};

// One matrix product, cut into panels of columns and blocks of steps. The cuts fix the result's bits and depend on
// shapes and strides alone, so tasks may divide rows and panels in any way.
template <class T>
class Product {
 public:
  explicit Product(const Problem& problem);

  std::int64_t panel_count() const { return panel_count_; }
  std::int64_t block_count() const { return std::ssize(blocks_); }
  // How many panels, one block deep, stay in the L2 cache.
  std::int64_t cached_panels() const;

  // Empty unless a packed B is faster.
  Packing packing() const;
  void pack(const T* b, T* packed, Range panels) const;

  void compute(const Task<T>& task) const;

 private:
  class Sweep;

  void cut_columns(const Problem& problem);
  void cut_steps(const Problem& problem);
  Panel panel(std::int64_t index) const;
  // Packs `k` steps of B to `to`, where the panel's packed form has reached those steps.
  void pack_steps(const Panel& panel, const T* b, const Strides& strides, std::int64_t k, T* to) const;

  const MicroKernels<T>& micro_ = micro_kernels<T>();
  const NarrowKernels<T>& narrow_ = narrow_kernels<T>();
  const Movers<T>& movers_ = movers<T>();
  std::int64_t m_, n_, k_;
  Method body_method_ = Method::kWide, edge_method_ = Method::kWide;
  // The body is all columns but those of a narrow edge, which is one more panel.
  std::int64_t body_columns_ = 0, body_panels_ = 0, last_body_column_ = 0, panel_count_ = 0;
  std::vector<Segment> segments_;
  std::vector<Block> blocks_;
  std::int64_t depth_ = 0;  // Of the deepest block, once packed.
  bool has_transposed_a_ = false, has_transposed_b_ = false, has_scattered_b_ = false;
};

extern template class Product<float>;
extern template class Product<double>;

}  // namespace headrace::cpu::matmul
