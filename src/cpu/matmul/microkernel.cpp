#include "cpu/matmul/microkernel.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/microkernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxVectors = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 ? 1 : kRegisters == 32 ? 4 : 3;

// The sums share the registers with a row of B and an element of A.
constexpr int max_rows(int vectors) {
  const int most = kMaxVectors == 1 ? 4 : kRegisters == 32 ? 12 : 8, fitting = (kRegisters - 1 - vectors) / vectors;
  return vectors == 3 && fitting > 8 ? 8 : fitting < most ? fitting : most;
}

// Reads and writes a row of kVectors vectors, of which the last may be incomplete. Without cheap masks, the last
// overlaps the one before it.
template <class T, int kVectors>
class Row {
 public:
  HWY_INLINE explicit Row(int columns)
      : tail_(columns - (kVectors - 1) * kLanes<T>),
        last_(kOverlaps ? columns - kLanes<T> : (kVectors - 1) * kLanes<T>) {}

  HWY_INLINE Vector<T> load(const T* row, int v) const {
    if (v < kVectors - 1) return hn::LoadU(Tag<T>(), row + v * kLanes<T>);
    return kOverlaps ? hn::LoadU(Tag<T>(), row + last_) : tail_.load(row + last_);
  }

  HWY_INLINE void store(Vector<T> value, T* row, int v) const {
    if (v < kVectors - 1) return hn::StoreU(value, Tag<T>(), row + v * kLanes<T>);
    kOverlaps ? hn::StoreU(value, Tag<T>(), row + last_) : tail_.store(value, row + last_);
  }

 private:
  static constexpr bool kOverlaps = !kCheapMasks && kVectors > 1;
  FirstLanes<T> tail_;
  std::int64_t last_;
};

template <class T, int kRows, int kVectors>
void multiply_tiles(const MicroProduct& product, const T* a, const T* b, T* c, std::int64_t tiles) {
  const Tag<T> d;
  const Row<T, kVectors> row(product.columns);
  const std::int64_t a_k_stride = product.a_k_stride, b_k_stride = product.b_k_stride;
  do {
    if (kVectors > 1 && product.prefetches_c) {
      const T* old = c;
      HEADRACE_UNROLL for (int r = 0; r < kRows; ++r, old = opaque(old + product.c_row_stride)) {
        HEADRACE_UNROLL for (int j = 0; j < kVectors * kLanes<T>; j += Lookahead::kLine / sizeof(T)) {
          prefetch_to_write(old + j);
        }
        prefetch_to_write(old + product.columns - 1);
      }
    }
    Vector<T> sums[kRows][kVectors];
    HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
      HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    for (const Term *term = product.terms, *end = term + product.term_count; term != end; ++term) {
      RowCursor<T, kRows> left(a + term->a_offset, product.a_row_stride);
      const T* right = b + term->b_offset;
      for (std::int64_t remaining = term->k; remaining > 0;) {
        std::int64_t steps = remaining;
        if (product.lookahead && product.lookahead->fetch_some()) {
          steps = HWY_MIN(steps, product.lookahead->steps_per_turn);
        }
        remaining -= steps;
        do {
          Vector<T> weights[kVectors];
          HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = row.load(right, v);
          HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
            const Vector<T> factor = hn::Set(d, *left[r]);
            HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, weights[v], sums[r][v]);
          }
          left.advance(a_k_stride);
          right += b_k_stride;
        } while (--steps > 0);
      }
    }
    const std::int64_t c_row_stride = product.c_row_stride;
    if (product.accumulate) {
      const T* old = c;
      HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
        HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Add(sums[r][v], row.load(old, v));
        old = opaque(old + c_row_stride);
      }
    }
    HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
      HEADRACE_UNROLL for (int v = 0; v < kVectors; ++v) row.store(sums[r][v], c, v);
      c = opaque(c + c_row_stride);
    }
    a += kRows * product.a_row_stride;
  } while (--tiles > 0);
}

template <class T, int kVectors, int... kRows>
constexpr void add_kernels(MicroKernels<T>& kernels, std::integer_sequence<int, kRows...> /*heights*/) {
  kernels.max_rows[kVectors] = sizeof...(kRows);
  kernels.table[kVectors] = {nullptr, &multiply_tiles<T, kRows + 1, kVectors>...};
  if constexpr (kVectors < kMaxVectors) {
    add_kernels<T, kVectors + 1>(kernels, std::make_integer_sequence<int, max_rows(kVectors + 1)>());
  }
}

template <class T>
constexpr MicroKernels<T> kKernels = [] {
  MicroKernels<T> kernels{.lanes = kLanes<T>, .max_vectors = kMaxVectors};
  add_kernels<T, 1>(kernels, std::make_integer_sequence<int, max_rows(1)>());
  return kernels;
}();

const MicroKernels<float>* float_kernels() { return &kKernels<float>; }
const MicroKernels<double>* double_kernels() { return &kKernels<double>; }

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);

template <>
const MicroKernels<float>& micro_kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

template <>
const MicroKernels<double>& micro_kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

}  // namespace headrace::cpu
#endif
