// Vector helpers for the product kernels. Included once for each Highway target, after <hwy/highway.h>.
#if defined(HEADRACE_MATMUL_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_MATMUL_VECTORS_INL_H
#undef HEADRACE_MATMUL_VECTORS_INL_H
#else
#define HEADRACE_MATMUL_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define HEADRACE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

constexpr bool kCheapMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;
constexpr int kRegisters = kCheapMasks || HWY_ARCH_ARM_A64 ? 32 : 16;

// Hides where a value came from. Otherwise the compiler keeps an address for every row and runs out of registers.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Reads and writes the first lanes of a vector and touches no memory past them. The other lanes load as zero.
template <class T, class D = Tag<T>>
class FirstLanes {
 public:
  HWY_INLINE explicit FirstLanes(int count) : mask_(hn::FirstN(D(), count)), count_(count) {}

  HWY_INLINE hn::Vec<D> load(const T* from) const {
    if constexpr (kMasksLoads) return hn::MaskedLoad(mask_, D(), from);
    if (HWY_LIKELY(count_ == kSize)) return hn::LoadU(D(), from);
    hn::Vec<D> value = hn::Zero(D());
    HEADRACE_UNROLL for (int i = 0; i < kSize - 1; ++i) {
      if (i < count_) value = hn::InsertLane(value, i, from[i]);
    }
    return value;
  }

  HWY_INLINE void store(hn::Vec<D> value, T* to) const {
    if constexpr (kCheapMasks) return hn::BlendedStore(value, mask_, D(), to);
    if (HWY_LIKELY(count_ == kSize)) return hn::StoreU(value, D(), to);
    store_halves(D(), value, to, count_);
  }

 private:
  static constexpr int kSize = static_cast<int>(hn::MaxLanes(D()));
  static constexpr bool kMasksLoads = kCheapMasks || (HWY_TARGET == HWY_AVX2 && kSize == kLanes<T>);

  template <class Whole>
  static HWY_INLINE void store_halves(Whole /*d*/, [[maybe_unused]] hn::Vec<Whole> value, [[maybe_unused]] T* to,
                                      [[maybe_unused]] int count) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (constexpr int kHalf = hn::MaxLanes(Whole()) / 2; kHalf > 0) {
      const hn::Half<Whole> half;
      auto rest = hn::LowerHalf(half, value);
      if (count & kHalf) {
        hn::StoreU(rest, half, to);
        rest = hn::UpperHalf(half, value);
        to += kHalf;
      }
      store_halves(half, rest, to, count);
    }
#endif
  }

  hn::Mask<D> mask_;
  int count_;
};

// A position in each of kRows equally spaced rows, held as one address for every four.
template <class T, int kRows>
class RowCursor {
 public:
  HWY_INLINE RowCursor(const T* first, std::int64_t row_stride)
      : stride_(opaque(row_stride * std::int64_t{sizeof(T)})), triple_(opaque(3 * stride_)) {
    HEADRACE_UNROLL for (int g = 0; g < kGroups; ++g) groups_[g] = first + 4 * g * row_stride;
  }

  HWY_INLINE const T* operator[](int row) const {
    const std::int64_t offset = row % 4 == 3 ? triple_ : row % 4 * stride_;
    return reinterpret_cast<const T*>(reinterpret_cast<const char*>(groups_[row / 4]) + offset);
  }

  HWY_INLINE void advance(std::int64_t elements) {
    HEADRACE_UNROLL for (int g = 0; g < kGroups; ++g) groups_[g] = opaque(groups_[g] + elements);
  }

 private:
  static constexpr int kGroups = (kRows + 3) / 4;
  std::int64_t stride_, triple_;
  const T* groups_[kGroups];
};

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
