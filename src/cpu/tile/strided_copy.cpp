// Copies between tiles of any strides.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile/strided_copy.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <utility>

#include "cpu/simd-inl.h"
#include "cpu/tile_ops.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE StridedTile transposed(const StridedTile& tile) { return {tile.data, tile.column_stride, tile.row_stride}; }

template <class T>
HWY_NOINLINE void copy_elements(std::int64_t rows, std::int64_t columns, StridedTile to, StridedTile from) {
  // A short inner loop would be mostly overhead.
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    to = transposed(to);
    from = transposed(from);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* out = static_cast<std::byte*>(to.data) + row * to.row_stride;
    const std::byte* in = static_cast<const std::byte*>(from.data) + row * from.row_stride;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < columns; ++i) {
      std::memcpy(out + i * to.column_stride, in + i * from.column_stride, sizeof(T));
    }
  }
}

#if HEADRACE_HAS_VECTORS
// Fills each 16-byte block of a vector from its own address, `stride` bytes apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* from, [[maybe_unused]] std::int64_t stride) {
  constexpr std::int64_t kBlocks = sizeof(hn::Vec<D>) / 16;
  if constexpr (kBlocks == 1) {
    return load(d, from, All());
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + kBlocks / 2 * stride, stride), load_blocks(half, from, stride));
  }
}

// Makes as many rows as a block has lanes, each one vector long. Interleaving transposes every block on its own.
template <class D>
HWY_INLINE void transpose_patch(D d, std::byte* to, std::int64_t to_stride, const std::byte* from,
                                std::int64_t from_stride) {
  constexpr int kSide = 16 / sizeof(hn::TFromD<D>);
  hn::Vec<D> lines[kSide], mixed[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[i] = load_blocks(d, from + i * from_stride, kSide * from_stride);
#pragma GCC unroll 4
  for (int span = 1; span < kSide; span *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(lines[i], d, to + i * to_stride, All());
}

// The rows of `to` and the columns of `from` are contiguous. The last patch of either axis overlaps its neighbour.
template <class D>
void transpose(D d, std::int64_t rows, std::int64_t columns, StridedTile to, StridedTile from) {
  constexpr std::int64_t kSize = sizeof(hn::TFromD<D>), kSide = 16 / kSize, kLanes = hn::MaxLanes(D());
  if (rows < kSide || columns < kSide) return copy_elements<hn::TFromD<D>>(rows, columns, to, from);
  if constexpr (kLanes > kSide) {
    if (columns < kLanes) return transpose(hn::Half<D>(), rows, columns, to, from);
  }
  for (std::int64_t j = 0; j < columns; j += kLanes) {
    const std::int64_t column = std::min(j, columns - kLanes);
    for (std::int64_t i = 0; i < rows; i += kSide) {
      const std::int64_t row = std::min(i, rows - kSide);
      transpose_patch(d, static_cast<std::byte*>(to.data) + row * to.row_stride + column * kSize, to.row_stride,
                      static_cast<const std::byte*>(from.data) + column * from.column_stride + row * kSize,
                      from.column_stride);
    }
  }
}

// The columns of `to` are adjacent, and those of `from` adjacent and descending.
template <class D>
void mirror(D d, std::int64_t rows, std::int64_t columns, StridedTile to, StridedTile from) {
  constexpr std::int64_t kSize = sizeof(hn::TFromD<D>), kLanes = hn::MaxLanes(D());
  if (columns < kLanes) return copy_elements<hn::TFromD<D>>(rows, columns, to, from);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* out = static_cast<std::byte*>(to.data) + row * to.row_stride;
    const std::byte* in = static_cast<const std::byte*>(from.data) + row * from.row_stride;
    for (std::int64_t j = 0; j < columns; j += kLanes) {
      const std::int64_t column = std::min(j, columns - kLanes);
      store(hn::Reverse(d, load(d, in - (column + kLanes - 1) * kSize, All())), d, out + column * kSize, All());
    }
  }
}
#endif

template <class T>
void copy(std::int64_t rows, std::int64_t columns, const StridedTile& to, const StridedTile& from) {
#if HEADRACE_HAS_VECTORS
  constexpr std::int64_t kSize = sizeof(T);
  const hn::CappedTag<T, sizeof(T) < 4 ? 16 / sizeof(T) : 16> d;
  if (to.column_stride == kSize && from.row_stride == kSize) return transpose(d, rows, columns, to, from);
  if constexpr (kSize >= 4) {
    if (to.column_stride == kSize && from.column_stride == -kSize) return mirror(d, rows, columns, to, from);
  }
  if (to.row_stride == kSize && from.column_stride == kSize) {
    return transpose(d, columns, rows, transposed(to), transposed(from));
  }
#endif
  copy_elements<T>(rows, columns, to, from);
}

}  // namespace

StridedCopy strided_copy_loop(std::int64_t element_bytes) {
  if (element_bytes == 1) return copy<std::uint8_t>;
  if (element_bytes == 2) return copy<std::uint16_t>;
  if (element_bytes == 4) return copy<std::uint32_t>;
  return element_bytes == 8 ? copy<std::uint64_t> : nullptr;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

HWY_EXPORT(strided_copy_loop);

StridedCopy find_strided_copy(std::int64_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(strided_copy_loop)(element_bytes);
}

}  // namespace headrace::cpu
#endif
