// For kernels that keep a separate sum in each lane of a 128-bit block. Included once for each Highway target.
#if defined(HEADRACE_MATMUL_GROUPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_MATMUL_GROUPS_INL_H
#undef HEADRACE_MATMUL_GROUPS_INL_H
#else
#define HEADRACE_MATMUL_GROUPS_INL_H
#endif

#include <array>

#include "cpu/matmul/narrow.h"
#include "cpu/matmul/vectors-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr int kGroup = matmul::NarrowKernels<T>::kGroup;
// The columns in one vector of interleaved B.
template <class T>
constexpr int kColumns = kLanes<T> / kGroup<T>;

// The lanes of a sum's last whole group that come before its last `steps`. They must be cleared in A, since a zero in
// B would turn an infinity into NaN.
template <class T>
HWY_INLINE hn::Mask<Tag<T>> added_steps(std::int64_t steps) {
  static constexpr std::array<T, 4> kPositions{0, 1, 2, 3};
  return hn::Lt(hn::LoadDup128(Tag<T>(), kPositions.data()), hn::Set(Tag<T>(), static_cast<T>(kGroup<T> - steps)));
}

// The first lane of every block, then the second of every block, and so on.
template <class T>
HWY_INLINE Vector<T> order_by_lane(Vector<T> blocks) {
  if constexpr (kColumns<T> == 1) return blocks;
  static constexpr auto kOrder = [] {
    std::array<hwy::MakeSigned<T>, kLanes<T>> order{};
    for (int i = 0; i < kLanes<T>; ++i) order[i] = i % kColumns<T> * kGroup<T> + i / kColumns<T>;
    return order;
  }();
  return hn::TableLookupLanes(blocks, hn::SetTableIndices(Tag<T>(), kOrder.data()));
}

// Adds the two halves of each 128-bit block, and interleaves the results from both vectors in units of U.
template <class U, class V>
HWY_INLINE V add_halves(V first, V second) {
  const hn::DFromV<V> d;
  const hn::Repartition<U, decltype(d)> units;
  const auto x = hn::BitCast(units, first), y = hn::BitCast(units, second);
  return hn::Add(hn::BitCast(d, hn::InterleaveLower(units, x, y)), hn::BitCast(d, hn::InterleaveUpper(units, x, y)));
}

// The sum of each block of the kGroup vectors from sums[first], in order. Those past the end are arbitrary.
template <class T, int kCount>
HWY_INLINE Vector<T> add_blocks(const Vector<T> (&sums)[kCount], int first) {
  const auto at = [&](int i) HWY_ATTR { return sums[HWY_MIN(first + i, kCount - 1)]; };
  Vector<T> totals = add_halves<T>(at(0), at(1));
  if constexpr (kGroup<T> == 4) totals = add_halves<std::uint64_t>(totals, add_halves<T>(at(2), at(3)));
  return order_by_lane<T>(totals);
}

// Adds up each group of lanes in sums[row][vector] and writes the rows of C.
template <class T, int kRows, int kVectors>
HWY_INLINE void finish_rows(const MicroProduct& product, int columns, const Vector<T> (&sums)[kRows * kVectors], T* c) {
  constexpr int kCount = kRows * kVectors;
  HWY_ALIGN T totals[(kCount + kGroup<T>)*kColumns<T>];
  HEADRACE_UNROLL for (int i = 0; i < kCount; i += kGroup<T>) {
    hn::Store(add_blocks<T>(sums, i), Tag<T>(), totals + i * kColumns<T>);
  }
  const hn::CappedTag<T, kColumns<T>> d;
  const FirstLanes<T, decltype(d)> tail(columns - (kVectors - 1) * kColumns<T>);
  const bool accumulate = product.accumulate;
  const std::int64_t c_row_stride = product.c_row_stride;
  HEADRACE_UNROLL for (int r = 0; r < kRows; ++r, c = opaque(c + c_row_stride)) {
    HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* to = c + v * kColumns<T>;
      auto total = hn::Load(d, totals + (r * kVectors + v) * kColumns<T>);
      if (accumulate) total = hn::Add(total, v < kVectors - 1 ? hn::LoadU(d, to) : tail.load(to));
      v < kVectors - 1 ? hn::StoreU(total, d, to) : tail.store(total, to);
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
