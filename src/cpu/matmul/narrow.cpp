#include "cpu/matmul/narrow.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/narrow.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/groups-inl.h"
#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRows>
HWY_INLINE void dot_rows(const MicroProduct& product, const T* a, const T* b, T* c) {
  constexpr int kChains = 4;
  const Tag<T> d;
  Vector<T> sums[kRows][kChains];
  HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    HEADRACE_UNROLL for (int v = 0; v < kChains; ++v) sums[r][v] = hn::Zero(d);
  }
  for (const Term *term = product.terms, *end = term + product.term_count; term != end; ++term) {
    RowCursor<T, kRows> left(a + term->a_offset, product.a_row_stride);
    const T* right = b + term->b_offset;
    std::int64_t steps = term->k;
    for (; steps >= kChains * kLanes<T>; steps -= kChains * kLanes<T>, right += kChains * kLanes<T>) {
      HEADRACE_UNROLL for (int v = 0; v < kChains; ++v) {
        const Vector<T> weights = hn::LoadU(d, right + v * kLanes<T>);
        HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          sums[r][v] = hn::MulAdd(hn::LoadU(d, left[r] + v * kLanes<T>), weights, sums[r][v]);
        }
      }
      left.advance(kChains * kLanes<T>);
    }
    for (; steps > 0; steps -= kLanes<T>, right += kLanes<T>) {
      const FirstLanes<T> some(HWY_MIN(steps, kLanes<T>));
      const Vector<T> weights = some.load(right);
      HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][0] = hn::MulAdd(some.load(left[r]), weights, sums[r][0]);
      left.advance(kLanes<T>);
    }
  }
  HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vector<T> all = hn::Add(hn::Add(sums[r][0], sums[r][1]), hn::Add(sums[r][2], sums[r][3]));
    const T sum = hn::GetLane(hn::SumOfLanes(d, all));
    T& result = c[r * product.c_row_stride];
    result = product.accumulate ? result + sum : sum;
  }
}

template <class T>
void dot(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows) {
  constexpr int kRows = kRegisters / 8;
  std::int64_t r = 0;
  for (; r + kRows <= rows; r += kRows) {
    dot_rows<T, kRows>(product, a + r * product.a_row_stride, b, c + r * product.c_row_stride);
  }
  for (; r < rows; ++r) dot_rows<T, 1>(product, a + r * product.a_row_stride, b, c + r * product.c_row_stride);
}

#if HWY_TARGET == HWY_SCALAR

template <class T>
constexpr matmul::NarrowKernels<T> kNarrow{nullptr, nullptr, &dot<T>};

#else

template <class T>
void interleave(const T* b, std::int64_t k_stride, std::int64_t column_stride, std::int64_t k, int columns, T* to) {
  constexpr int kSteps = kGroup<T>;
  const hn::Full128<T> d;
  const FirstLanes<T> row(columns);
  const int width = (columns + kColumns<T> - 1) / kColumns<T> * kColumns<T>;
  for (; k >= kSteps; k -= kSteps, b += kSteps * k_stride, to += width * kSteps) {
    if (k_stride == 1) {
      hn::StoreU(hn::Zero(Tag<T>()), Tag<T>(), to + width * kSteps - kLanes<T>);
      for (int j = 0; j < columns; ++j) hn::StoreU(hn::LoadU(d, b + j * column_stride), d, to + j * kSteps);
    } else if constexpr (kSteps == 4) {
      hn::StoreInterleaved4(row.load(b), row.load(b + k_stride), row.load(b + 2 * k_stride), row.load(b + 3 * k_stride),
                            Tag<T>(), to);
    } else {
      hn::StoreInterleaved2(row.load(b), row.load(b + k_stride), Tag<T>(), to);
    }
  }
  if (k == 0) return;
  for (int j = 0; j < width; ++j) {
    hn::StoreU(hn::Zero(d), d, to + j * kSteps);
    for (int i = 0; i < k && j < columns; ++i) to[(j + 1) * kSteps - k + i] = b[i * k_stride + j * column_stride];
  }
}

template <class T, int kRows, int kVectors>
void multiply_rows(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows) {
  const Tag<T> d;
  for (; rows >= kRows; rows -= kRows, a += kRows * product.a_row_stride, c += kRows * product.c_row_stride) {
    Vector<T> sums[kRows * kVectors];
    HEADRACE_UNROLL for (Vector<T>& sum : sums) sum = hn::Zero(d);
    for (const Term *term = product.terms, *end = term + product.term_count; term != end; ++term) {
      RowCursor<T, kRows> left(a + term->a_offset, product.a_row_stride);
      const T* right = b + term->b_offset;
      const auto add_group = [&](const auto& filter) HWY_ATTR {
        Vector<T> weights[kVectors];
        HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(d, right + v * kLanes<T>);
        HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          const Vector<T> factors = filter(hn::LoadDup128(d, left[r]));
          HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) {
            sums[r * kVectors + v] = hn::MulAdd(factors, weights[v], sums[r * kVectors + v]);
          }
        }
      };
      std::int64_t steps = term->k;
      for (; steps >= kGroup<T>; steps -= kGroup<T>, right += kVectors * kLanes<T>) {
        add_group([](Vector<T> factors) HWY_ATTR { return factors; });
        left.advance(kGroup<T>);
      }
      if (steps == 0) continue;
      const auto added = added_steps<T>(steps);
      left.advance(steps - kGroup<T>);
      add_group([&](Vector<T> factors) HWY_ATTR { return hn::IfThenZeroElse(added, factors); });
    }
    finish_rows<T, kRows, kVectors>(product, product.columns, sums, c);
  }
  if constexpr (kRows > 1) {
    if (rows > 0) multiply_rows<T, kRows / 2, kVectors>(product, a, b, c, rows);
  }
}

template <class T, int kVectors = 1>
void multiply(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t rows) {
  if constexpr (kVectors + 1 < kGroup<T>) {
    if (product.columns > kVectors * kColumns<T>) return multiply<T, kVectors + 1>(product, a, b, c, rows);
  }
  multiply_rows<T, kRegisters == 32 || kVectors == 1 ? 8 : 4, kVectors>(product, a, b, c, rows);
}

template <class T>
constexpr matmul::NarrowKernels<T> kNarrow{&interleave<T>, &multiply<T>, &dot<T>};

#endif

const matmul::NarrowKernels<float>* float_narrow() { return &kNarrow<float>; }
const matmul::NarrowKernels<double>* double_narrow() { return &kNarrow<double>; }

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_narrow);
HWY_EXPORT(double_narrow);

template <>
const matmul::NarrowKernels<float>& matmul::narrow_kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_narrow)();
}

template <>
const matmul::NarrowKernels<double>& matmul::narrow_kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_narrow)();
}

}  // namespace headrace::cpu
#endif
