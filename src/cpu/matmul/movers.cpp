#include "cpu/matmul/movers.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/movers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

template <class T, bool kAdds>
void copy_block(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride, std::int64_t rows,
                std::int64_t columns) {
  const Tag<T> d;
  const std::int64_t whole = columns / kLanes<T> * kLanes<T>;
  const FirstLanes<T> tail(columns - whole);
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    for (std::int64_t j = 0; j < whole; j += kLanes<T>) {
      const Vector<T> value = hn::LoadU(d, from + j);
      hn::StoreU(kAdds ? hn::Add(value, hn::LoadU(d, to + j)) : value, d, to + j);
    }
    if (whole == columns) continue;
    const Vector<T> value = tail.load(from + whole);
    tail.store(kAdds ? hn::Add(value, tail.load(to + whole)) : value, to + whole);
  }
}

#if HWY_TARGET == HWY_SCALAR
template <class T>
HWY_INLINE void transpose_square(Vector<T> (&/*square*/)[1]) {}
#else
// Each round of separating even from odd lanes rotates the bits of an element's index by one.
template <class T>
HWY_INLINE void transpose_square(Vector<T> (&square)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  HEADRACE_UNROLL for (int round = 0; round < __builtin_ctz(kLanes<T>); ++round) {
    Vector<T> next[kLanes<T>];
    HEADRACE_UNROLL for (int i = 0; i < kHalf; ++i) {
      next[i] = hn::ConcatEven(Tag<T>(), square[2 * i + 1], square[2 * i]);
      next[kHalf + i] = hn::ConcatOdd(Tag<T>(), square[2 * i + 1], square[2 * i]);
    }
    HEADRACE_UNROLL for (int i = 0; i < kLanes<T>; ++i) square[i] = next[i];
  }
}
#endif

template <class T>
HWY_NOINLINE void transpose_edge(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride, int rows,
                                 int columns) {
  const FirstLanes<T> read(columns), write(rows);
  Vector<T> square[kLanes<T>];
  HEADRACE_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
    square[i] = i < rows ? read.load(from) : hn::Zero(Tag<T>());
    from = opaque(from + from_stride);
  }
  transpose_square<T>(square);
  HEADRACE_UNROLL for (int j = 0; j < kLanes<T>; ++j) {
    if (j < columns) write.store(square[j], to);
    to = opaque(to + to_stride);
  }
}

template <class T>
void transpose_block(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride, std::int64_t rows,
                     std::int64_t columns) {
  constexpr std::int64_t kSide = kLanes<T>;
  for (std::int64_t i = 0; i < rows; i += kSide) {
    for (std::int64_t j = 0; j < columns; j += kSide) {
      const T* source = from + i * from_stride + j;
      T* target = to + j * to_stride + i;
      if (i + kSide > rows || j + kSide > columns) {
        transpose_edge(source, from_stride, target, to_stride, std::min(kSide, rows - i), std::min(kSide, columns - j));
        continue;
      }
      Vector<T> square[kSide];
      HEADRACE_UNROLL for (int r = 0; r < kSide; ++r) {
        square[r] = hn::LoadU(Tag<T>(), source);
        source = opaque(source + from_stride);
      }
      transpose_square<T>(square);
      HEADRACE_UNROLL for (int r = 0; r < kSide; ++r) {
        hn::StoreU(square[r], Tag<T>(), target);
        target = opaque(target + to_stride);
      }
    }
  }
}

template <class T>
constexpr matmul::Movers<T> kMovers{&copy_block<T, false>, &copy_block<T, true>, &transpose_block<T>};

const matmul::Movers<float>* float_movers() { return &kMovers<float>; }
const matmul::Movers<double>* double_movers() { return &kMovers<double>; }

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_movers);
HWY_EXPORT(double_movers);

template <>
const matmul::Movers<float>& matmul::movers() {
  return *HWY_DYNAMIC_DISPATCH(float_movers)();
}

template <>
const matmul::Movers<double>& matmul::movers() {
  return *HWY_DYNAMIC_DISPATCH(double_movers)();
}

}  // namespace headrace::cpu
#endif
