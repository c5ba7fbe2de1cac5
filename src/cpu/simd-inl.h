// Vector helpers shared by the CPU kernels. Included once for each Highway target.
#if defined(HEADRACE_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_INL_H
#undef HEADRACE_CPU_SIMD_INL_H
#else
#define HEADRACE_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

// Whether the target has vector instructions. Code that has a scalar twin is not compiled for the others.
#undef HEADRACE_HAS_VECTORS
#define HEADRACE_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

#undef HEADRACE_HAS_AVX512
#define HEADRACE_HAS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr bool kHasMaskedMemory = HEADRACE_HAS_AVX512 || (HWY_TARGET == HWY_AVX2 && sizeof(hn::TFromD<D>) >= 4 &&
                                                                 sizeof(hn::Vec<D>) == 32);

// How many lanes an access touches: All, or a count from 1 to all of them.
struct All {};

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const void* from, All /*lanes*/) {
  return hn::LoadU(d, static_cast<const hn::TFromD<D>*>(from));
}

// The other lanes are 0.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const void* from, std::int64_t lanes) {
  using T = hn::TFromD<D>;
  if constexpr (kHasMaskedMemory<D>) {
    return hn::MaskedLoad(hn::FirstN(d, lanes), d, static_cast<const T*>(from));
  } else {
    T buffer[hn::MaxLanes(D())] = {};
    std::memcpy(buffer, from, lanes * sizeof(T));
    return hn::LoadU(d, buffer);
  }
}

template <class D>
HWY_INLINE void store(hn::Vec<D> v, D d, void* to, All /*lanes*/) {
  hn::StoreU(v, d, static_cast<hn::TFromD<D>*>(to));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> v, D d, void* to, std::int64_t lanes) {
  using T = hn::TFromD<D>;
  if constexpr (kHasMaskedMemory<D>) {
    hn::BlendedStore(v, hn::FirstN(d, lanes), d, static_cast<T*>(to));
  } else {
    T buffer[hn::MaxLanes(D())];
    hn::StoreU(v, d, buffer);
    std::memcpy(to, buffer, lanes * sizeof(T));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> broadcast(D d, const void* from) {
  hn::TFromD<D> value;
  std::memcpy(&value, from, sizeof(value));
  return hn::Set(d, value);
}

template <class V>
HWY_INLINE V constant(V /*like*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// a > b ? a : b, so b if either is NaN. That is what x86 computes; Highway leaves it open elsewhere.
template <class V>
HWY_INLINE V greater_or_second(V a, V b) {
  if constexpr ((HWY_ARCH_X86 && HEADRACE_HAS_VECTORS) || std::is_integral_v<hn::TFromV<V>>) {
    return hn::Max(a, b);
  } else {
    return hn::IfThenElse(hn::Gt(a, b), a, b);
  }
}

template <class V>
HWY_INLINE V less_or_second(V a, V b) {
  if constexpr ((HWY_ARCH_X86 && HEADRACE_HAS_VECTORS) || std::is_integral_v<hn::TFromV<V>>) {
    return hn::Min(a, b);
  } else {
    return hn::IfThenElse(hn::Lt(a, b), a, b);
  }
}

// `a` where it is NaN, and `other` elsewhere.
template <class V>
HWY_INLINE V keep_nan(V a, V other) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return other;
  } else {
    return hn::IfThenElse(hn::Eq(a, a), other, a);
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
