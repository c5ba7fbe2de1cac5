#include "cpu/conv/loops.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

using conv::Grid;
using conv::Index;

// FirstLanes' counterpart for a whole vector.
template <class T>
struct AllLanes {
  HWY_INLINE Vector<T> load(const T* from) const { return hn::LoadU(Tag<T>(), from); }
  HWY_INLINE void store(Vector<T> value, T* to) const { hn::StoreU(value, Tag<T>(), to); }
};

template <class T, bool kClear>
HWY_INLINE void fill(const Grid<const T> from, const Grid<T> to, Index rows, Index columns, Index run) {
  const Tag<T> d;
  if (to.column_stride == run && (kClear || from.column_stride == run)) run *= std::exchange(columns, 1);
  const Index whole = run / kLanes<T> * kLanes<T>;
  const FirstLanes<T> tail(whole < run ? static_cast<int>(run - whole) : 1);
  for (Index row = 0; row < rows; ++row) {
    const T* source = from.data + row * from.row_stride;
    T* target = to.data + row * to.row_stride;
    for (Index column = 0; column < columns; ++column, source += from.column_stride, target += to.column_stride) {
      for (Index i = 0; i < whole; i += kLanes<T>) {
        hn::StoreU(kClear ? hn::Zero(d) : hn::LoadU(d, source + i), d, target + i);
      }
      if (whole < run) tail.store(kClear ? hn::Zero(d) : tail.load(source + whole), target + whole);
    }
  }
}

template <class T>
void copy(const Grid<const T>& from, const Grid<T>& to, Index rows, Index columns, Index run) {
  fill<T, false>(from, to, rows, columns, run);
}

template <class T>
void clear(const Grid<T>& to, Index rows, Index columns, Index run) {
  fill<T, true>({}, to, rows, columns, run);
}

template <class T>
void add(const T* a, const T* b, T* sum, Index count) {
  const Tag<T> d;
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    hn::StoreU(hn::Add(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, sum + i);
  }
  for (; i < count; ++i) sum[i] = a[i] + b[i];
}

template <class T, int kRows, int kVectors, class Lanes>
HWY_INLINE void multiply_vectors(const MicroProduct& product, const Lanes& lanes, const T* a, const T* b, T* c) {
  Vector<T> sums[kRows][kVectors];
  HEADRACE_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Tag<T>());
  for (const Term *term = product.terms, *end = term + product.term_count; term != end; ++term) {
    RowCursor<T, kRows> left(a + term->a_offset, product.a_row_stride);
    const T* right = b + term->b_offset;
    for (Index steps = term->k; steps > 0; --steps, left.advance(product.a_k_stride), right += product.b_k_stride) {
      HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vector<T> weight = lanes.load(right + v * kLanes<T>);
        HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          sums[r][v] = hn::MulAdd(lanes.load(left[r] + v * kLanes<T>), weight, sums[r][v]);
        }
      }
    }
  }
  HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* target = c + r * product.c_row_stride + v * kLanes<T>;
      lanes.store(product.accumulate ? hn::Add(sums[r][v], lanes.load(target)) : sums[r][v], target);
    }
  }
}

template <class T, int kRows = 3>
void multiply_lanes(const MicroProduct& shared, const T* a, const T* b, T* c, Index rows) {
  constexpr int kVectors = 4;
  const MicroProduct product = shared;  // No store can change a copy, so it stays in registers.
  for (; rows >= kRows; rows -= kRows, a += kRows * product.a_row_stride, c += kRows * product.c_row_stride) {
    int j = 0;
    for (; j + kVectors * kLanes<T> <= product.columns; j += kVectors * kLanes<T>) {
      multiply_vectors<T, kRows, kVectors>(product, AllLanes<T>(), a + j, b + j, c + j);
    }
    for (; j < product.columns; j += kLanes<T>) {
      const FirstLanes<T> lanes(std::min(product.columns - j, kLanes<T>));
      multiply_vectors<T, kRows, 1>(product, lanes, a + j, b + j, c + j);
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) multiply_lanes<T, kRows - 1>(shared, a, b, c, rows);
  }
}

template <class T>
constexpr conv::Loops<T> kLoops{&copy<T>, &clear<T>, &add<T>, &multiply_lanes<T>};

const conv::Loops<float>* float_loops() { return &kLoops<float>; }
const conv::Loops<double>* double_loops() { return &kLoops<double>; }

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

template <>
const conv::Loops<float>& conv::loops() {
  return *HWY_DYNAMIC_DISPATCH(float_loops)();
}

template <>
const conv::Loops<double>& conv::loops() {
  return *HWY_DYNAMIC_DISPATCH(double_loops)();
}

}  // namespace headrace::cpu
#endif
