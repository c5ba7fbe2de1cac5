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
#define HEADRACE_UNROLL _Pragma("GCC unroll 16")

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
template <class T>
class FirstLanes {
 public:
  HWY_INLINE explicit FirstLanes(int count) : mask_(hn::FirstN(Tag<T>(), count)), count_(count) {}

  HWY_INLINE Vector<T> load(const T* from) const {
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return hn::MaskedLoad(mask_, Tag<T>(), from);
    return HWY_LIKELY(count_ == kLanes<T>) ? hn::LoadU(Tag<T>(), from) : load_singly(from, count_);
  }

  HWY_INLINE void store(Vector<T> value, T* to) const {
    if constexpr (kCheapMasks) return hn::BlendedStore(value, mask_, Tag<T>(), to);
    HWY_LIKELY(count_ == kLanes<T>) ? hn::StoreU(value, Tag<T>(), to) : store_singly(value, to, count_);
  }

 private:
  static HWY_INLINE Vector<T> load_singly(const T* from, int count) {
    Vector<T> value = hn::Zero(Tag<T>());
    HEADRACE_UNROLL for (int i = 0; i < kLanes<T> - 1; ++i) {
      if (i < count) value = hn::InsertLane(value, i, from[i]);
    }
    return value;
  }

  static HWY_NOINLINE void store_singly(Vector<T> value, T* to, int count) {
    HWY_ALIGN T lanes[kLanes<T>];
    hn::Store(value, Tag<T>(), lanes);
    HEADRACE_UNROLL for (int i = 0; i < kLanes<T> - 1; ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }

  hn::Mask<Tag<T>> mask_;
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
