// Vector loops for the common casts.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile/cast.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tile/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

#if HEADRACE_HAS_VECTORS
using std::int16_t, std::int32_t, std::int64_t, std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

// The lanes that hold a T.
template <class T>
using Bits =
    std::conditional_t<is_half(dtype_of<T>), uint16_t, std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

template <class T, class V>
using TagLike = hn::Rebind<T, hn::DFromV<V>>;

template <class To, class V>
HWY_INLINE auto from_floats(V x) {
  using From = hn::TFromV<V>;
  const TagLike<Bits<To>, V> d;
  if constexpr (is_half(dtype_of<To>) && std::is_same_v<From, double>) {
    return from_floats<To>(from_floats<float>(x));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return hn::BitCast(d, hn::DemoteTo(TagLike<hwy::float16_t, V>(), x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    const TagLike<uint32_t, V> du;
    const auto bits = hn::BitCast(du, x), odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF)));
    const auto quiet = hn::Or(bits, hn::Set(du, 0x400000));
    return hn::TruncateTo(d, hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(du, hn::Eq(x, x)), rounded, quiet)));
  } else if constexpr (sizeof(To) > sizeof(From)) {
    const auto wide = hn::PromoteTo(TagLike<double, V>(), x);
    if constexpr (std::is_same_v<To, double>) {
      return wide;
    } else {
      return from_floats<To>(wide);
    }
  } else if constexpr (std::is_same_v<To, float>) {
    return hn::DemoteTo(d, x);
  } else {
    // Highway saturates, and leaves NaN open.
    const V number = hn::IfThenElseZero(hn::Eq(x, x), x);
    if constexpr (sizeof(To) == sizeof(From)) return hn::ConvertTo(d, number);
    if constexpr (sizeof(To) == 4 && sizeof(From) == 8) return hn::DemoteTo(d, number);
    if constexpr (sizeof(To) < 4) {
      const V bounded = hn::Min(hn::Max(number, constant(x, -0x1p15)), constant(x, 0x1p15 - 1));
      return hn::DemoteTo(d, hn::ConvertTo(TagLike<int32_t, V>(), bounded));
    }
  }
}

template <class To, class V>
HWY_INLINE auto from_integers(V x) {
  using From = hn::TFromV<V>;
  const TagLike<To, V> d;
  if constexpr (std::is_floating_point_v<To>) {
    if constexpr (sizeof(From) < 4) return from_integers<To>(hn::PromoteTo(TagLike<int32_t, V>(), x));
    if constexpr (sizeof(From) == sizeof(To)) return hn::ConvertTo(d, x);
    if constexpr (sizeof(From) == 4 && sizeof(To) == 8) return hn::PromoteTo(d, x);
  } else if constexpr (sizeof(To) < sizeof(From)) {
    return hn::TruncateTo(d, x);
  } else if constexpr (sizeof(From) == 1) {
    return widen_bytes(d, x);
  } else {
    return hn::BitCast(d, hn::PromoteTo(TagLike<hwy::MakeSigned<To>, V>(), x));
  }
}

template <class To, class From>
struct Cast : Signature<std::conditional_t<(sizeof(To) > sizeof(From)), To, From>, Bits<To>, Bits<From>> {
  template <class V>
  static HWY_INLINE auto apply(V x) {
    if constexpr (std::is_same_v<To, bool>) {
      return bools_from_mask(hn::DFromV<V>(), hn::Not(hn::Eq(x, constant(x, 0))));
    } else if constexpr (is_half(dtype_of<From>) && std::is_same_v<To, double>) {
      return from_floats<double>(Cast<float, From>::apply(x));
    } else if constexpr (std::is_same_v<From, Float16>) {
      return hn::PromoteTo(TagLike<float, V>(), hn::BitCast(TagLike<hwy::float16_t, V>(), x));
    } else if constexpr (std::is_same_v<From, BFloat16>) {
      return hn::BitCast(TagLike<float, V>(), hn::ShiftLeft<16>(hn::PromoteTo(TagLike<uint32_t, V>(), x)));
    } else if constexpr (std::is_floating_point_v<From>) {
      return from_floats<To>(x);
    } else {
      return from_integers<To>(x);
    }
  }
};

template <class From, class... Tos>
TileOp cast_among(DType to) {
  TileOp loop = nullptr;
  ((loop = to == dtype_of<Tos> ? map<Cast<Tos, From>> : loop), ...);
  return loop;
}
#endif

}  // namespace

TileOp cast_loop([[maybe_unused]] DType to, [[maybe_unused]] DType from) {
#if HEADRACE_HAS_VECTORS
#if HWY_TARGET != HWY_SSE4  // Its emulation of float16 has no infinities.
  if (from == DType::kFloat16) return cast_among<Float16, float, double>(to);
  if (from == DType::kFloat64 && to == DType::kFloat16) return cast_among<double, Float16>(to);
  if (from == DType::kFloat32 && to == DType::kFloat16) return cast_among<float, Float16>(to);
#endif
#if HEADRACE_HAS_AVX512 || HWY_ARCH_ARM  // The others lack instructions for these.
  if (from == DType::kFloat32 && to == DType::kInt64) return cast_among<float, int64_t>(to);
  if (from == DType::kFloat64 && to == DType::kInt64) return cast_among<double, int64_t>(to);
  if (from == DType::kInt64) return cast_among<int64_t, double>(to);
#endif
  if (from == DType::kFloat32) return cast_among<float, double, int32_t, uint8_t, BFloat16, bool>(to);
  if (from == DType::kFloat64) return cast_among<double, float, int32_t, BFloat16, bool>(to);
  if (from == DType::kBFloat16) return cast_among<BFloat16, float, double>(to);
  if (from == DType::kInt16) return cast_among<int16_t, float>(to);
  if (from == DType::kInt32) return cast_among<int32_t, float, double, uint64_t>(to);
  if (from == DType::kUInt8) return cast_among<uint8_t, float, double, uint32_t, uint64_t>(to);
  if (from == DType::kUInt32) return cast_among<uint32_t, uint8_t, bool>(to);
  if (from == DType::kUInt64) return cast_among<uint64_t, uint32_t>(to);
#endif
  return nullptr;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

HWY_EXPORT(cast_loop);

TileOp tile::find_vector_cast(DType to, DType from) { return HWY_DYNAMIC_DISPATCH(cast_loop)(to, from); }

}  // namespace headrace::cpu
#endif
