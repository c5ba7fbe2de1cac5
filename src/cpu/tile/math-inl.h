// Elementary functions of float and double vectors, accurate to a few units in the last place. The coefficients are
// Chebyshev or minimax fits over the stated intervals. Included once for each Highway target.
#if defined(HEADRACE_CPU_TILE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_TILE_MATH_INL_H
#undef HEADRACE_CPU_TILE_MATH_INL_H
#else
#define HEADRACE_CPU_TILE_MATH_INL_H
#endif

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

template <class V>
inline constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == 4;
template <class V>
inline constexpr int kMantissaBits = kIsSingle<V> ? 23 : 52;
template <class V>
inline constexpr double kExponentBias = kIsSingle<V> ? 127 : 1023;
// Adding this to a small number rounds it to an integer, which is then the low bits of the sum.
template <class V>
inline constexpr double kRounder = kIsSingle<V> ? 0x1.8p23 : 0x1.8p52;
// ln 2 in two parts. The first is short, so that its product with any exponent is exact.
template <class V>
inline constexpr double kLn2High = kIsSingle<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;
template <class V>
inline constexpr double kLn2Low = kIsSingle<V> ? 3.1946184945309415e-05 : 1.9082149292705877e-10;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class V>
HWY_INLINE auto bits_of(V x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}

template <class V, class Bits>
HWY_INLINE V from_bits(Bits bits) {
  return hn::BitCast(hn::DFromV<V>(), bits);
}

// NaN stays NaN.
template <class V>
HWY_INLINE V clamp(V x, double low, double high) {
  return less_or_second(constant(x, high), greater_or_second(constant(x, low), x));
}

// Estrin's scheme, whose latency is logarithmic in the degree. powers[i] is x^(2^i).
template <std::size_t kFirst, std::size_t kCount, class V>
HWY_INLINE V estrin(const V* powers, const double* coefficients) {
  if constexpr (kCount == 1) {
    return constant(powers[0], coefficients[kFirst]);
  } else {
    // Five or six terms are done as soon without x^4.
    constexpr std::size_t kLow = kCount == 5 || kCount == 6 ? 2 : std::bit_floor(kCount - 1);
    constexpr int kLevel = std::countr_zero(kLow);
    return hn::MulAdd(estrin<kFirst + kLow, kCount - kLow>(powers, coefficients), powers[kLevel],
                      estrin<kFirst, kLow>(powers, coefficients));
  }
}

// The constant term comes first.
template <class V, std::size_t kCount>
HWY_INLINE V polynomial(V x, const double (&coefficients)[kCount]) {
  const V x2 = hn::Mul(x, x), x4 = hn::Mul(x2, x2);
  const V powers[] = {x, x2, x4, hn::Mul(x4, x4)};
  return estrin<0, kCount>(powers, coefficients);
}

// 2^n, for an integer n in the range of normal exponents.
template <class V>
HWY_INLINE V power_of_two(V n) {
  return from_bits<V>(
      hn::ShiftLeft<kMantissaBits<V>>(bits_of(hn::Add(n, constant(n, kRounder<V> + kExponentBias<V>)))));
}

// x * 2^n, for an integer n up to twice that range.
template <class V>
HWY_INLINE V scale(V x, V n) {
#if HEADRACE_HAS_AVX512
  if constexpr (kIsSingle<V>) {
    return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, n.raw)};
  } else {
    return V{_mm512_maskz_scalef_pd(0xFF, x.raw, n.raw)};
  }
#else
  const V rounder = constant(n, kRounder<V>);
  const V half = hn::Sub(hn::MulAdd(n, constant(n, 0.5), rounder), rounder);
  return hn::Mul(hn::Mul(x, power_of_two(half)), power_of_two(hn::Sub(n, half)));
#endif
}

// x = n ln 2 + high + low, where |high + low| is at most (ln 2) / 2.
template <class V>
struct ExpArgument {
  HWY_INLINE explicit ExpArgument(V x)
      : n(hn::Sub(hn::MulAdd(x, constant(x, std::numbers::log2e), constant(x, kRounder<V>)), constant(x, kRounder<V>))),
        high(hn::NegMulAdd(n, constant(x, kLn2High<V>), x)) {}
  HWY_INLINE V rest() const { return hn::NegMulAdd(n, constant(n, kLn2Low<V>), high); }

  V n, high;
};

// (exp(r) - 1 - r) / r^2 for |r| <= (ln 2) / 2.
template <class V>
HWY_INLINE V exp_remainder(V r) {
  if constexpr (kIsSingle<V>) {
    return polynomial(r, {0.5, 0.166665763, 0.0416665524, 0.00836324692, 0.00139262679});
  } else {
    return polynomial(r, {0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332607, 0.0013888888888883703,
                          0.00019841269875048905, 2.480158732570832e-05, 2.755725511097889e-06, 2.7557273438596146e-07,
                          2.510533724466521e-08, 2.0914772220496422e-09});
  }
}

template <class V>
HWY_INLINE V small_expm1(V r) {
  return hn::MulAdd(hn::Mul(r, r), exp_remainder(r), r);
}

template <class V>
HWY_INLINE V exp(V x) {
  const ExpArgument<V> argument(kIsSingle<V> ? clamp(x, -105, 89) : clamp(x, -746, 710));
  return scale(hn::Add(small_expm1(argument.rest()), constant(x, 1)), argument.n);
}

template <class V>
HWY_INLINE V expm1(V x) {
  const ExpArgument<V> argument(kIsSingle<V> ? clamp(x, -40, 88.8) : clamp(x, -40, 709.8));
  // Half the result is computed first, since 2^n alone can overflow.
  const V half_scale = power_of_two(hn::Sub(argument.n, constant(x, 1)));
  const V half = hn::MulAdd(half_scale, small_expm1(argument.rest()), hn::Sub(half_scale, constant(x, 0.5)));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), constant(x, 0x1p-60)), x, hn::Add(half, half));
}

template <class V>
HWY_INLINE V rsqrt(V x) {
#if HEADRACE_HAS_AVX512
  // A 14-bit estimate y is corrected by the series for (1 - e)^(-1/2), where e = 1 - x y^2. At 0 and infinity e is NaN.
  V y;
  if constexpr (kIsSingle<V>) {
    y.raw = _mm512_maskz_rsqrt14_ps(0xFFFF, x.raw);
  } else {
    y.raw = _mm512_maskz_rsqrt14_pd(0xFF, x.raw);
  }
  const V e = hn::NegMulAdd(hn::Mul(x, y), y, constant(x, 1));
  const V series = kIsSingle<V> ? constant(x, 0.5) : polynomial(e, {0.5, 0.375, 0.3125});
  return hn::IfThenElse(hn::Eq(e, e), hn::MulAdd(hn::Mul(y, e), series, y), y);
#else
  return hn::Div(constant(x, 1), hn::Sqrt(x));
#endif
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return hn::Div(constant(x, 1), hn::Add(constant(x, 1), exp(hn::Neg(x))));
}

// x P(x^2) / Q(x^2), for an odd function that rounds to 1 from `limit` on. Past it the quotient is held, so the
// result grows with x and is cut off.
template <class V, std::size_t kCount>
HWY_INLINE V saturating_rational(V x, double limit, const double (&p)[kCount], const double (&q)[kCount]) {
  const V square = less_or_second(hn::Mul(x, x), constant(x, limit * limit));
  return clamp(hn::Div(hn::Mul(x, polynomial(square, p)), polynomial(square, q)), -1, 1);
}

template <class V>
HWY_INLINE V tanh(V x) {
  if constexpr (kIsSingle<V>) {
    return saturating_rational(x, 9, {1, 0.133839801, 0.00349899661, 2.06612731e-05, 1.34198359e-08},
                               {1, 0.46717301, 0.0258902088, 0.000329103932, 7.80473499e-07});
  } else {
    const V magnitude = hn::Abs(x);
    const ExpArgument<V> argument(less_or_second(constant(x, 40), hn::Add(magnitude, magnitude)));
    const V power = power_of_two(argument.n), fraction = small_expm1(argument.rest());
    const V below = hn::MulAdd(power, fraction, hn::Sub(power, constant(x, 1)));
    return hn::CopySignToAbs(hn::Div(below, hn::Add(below, constant(x, 2))), x);
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  if constexpr (kIsSingle<V>) {
    return saturating_rational(x, 3.92,
                               {1.12837923, 0.189879611, 0.0526793227, 0.0037428427, 0.00028433933, 2.05388483e-06},
                               {1, 0.501609385, 0.113891415, 0.014924014, 0.00115693267, 3.81022946e-05});
  } else {
    const V a = less_or_second(constant(x, 6), hn::Abs(x)), square = hn::Mul(a, a);
    // erf(a) / a on [0, 1], and erfc(a) exp(a^2) on [1, 6].
    const V near = polynomial(
        square, {1.1283791670955126, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
                 0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
                 1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10});
    const V far = polynomial(hn::Sub(hn::Div(constant(x, 1), hn::Add(a, constant(x, 2))), constant(x, 0.25)),
                             {0.25539567631050697, 1.7087433896558164, 3.8665311078558475, 5.054629186132321,
                              0.9556204908781835, -7.1654036212115715, -3.469876003235231, 16.090156753434396,
                              2.8220649426649413, -45.68800012143299, 34.85656469003258, 48.3344345427009});
    const V complement = hn::NegMulAdd(far, exp(hn::Neg(square)), constant(x, 1));
    return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(a, constant(x, 1)), hn::Mul(a, near), complement), x);
  }
}

// A positive finite x is 2^exponent (1 + fraction), where 1 + fraction is within a factor of sqrt(2) of 1.
template <class V>
struct LogArgument {
  HWY_INLINE explicit LogArgument(V x) {
    const auto is_denormal = hn::Lt(x, constant(x, std::numeric_limits<hn::TFromV<V>>::min()));
    const V normal = hn::IfThenElse(is_denormal, hn::Mul(x, constant(x, 0x1p60)), x);
    const auto lowest = bits_of(constant(x, std::numbers::sqrt2 / 2));
    const auto shifted = hn::Add(bits_of(normal), hn::Sub(bits_of(constant(x, 1)), lowest));
    const V biased = from_bits<V>(hn::Or(hn::ShiftRight<kMantissaBits<V>>(shifted), bits_of(constant(x, kRounder<V>))));
    constexpr double kOffset = kRounder<V> + kExponentBias<V>;
    exponent = hn::Sub(biased, hn::IfThenElse(is_denormal, constant(x, kOffset + 60), constant(x, kOffset)));
    const auto mantissa = hn::AndNot(bits_of(constant(x, -kInfinity)), shifted);
    fraction = hn::Sub(from_bits<V>(hn::Add(mantissa, lowest)), constant(x, 1));
  }

  V exponent, fraction;
};

// `value` where x is positive and finite, and log(x) elsewhere.
template <class V>
HWY_INLINE V with_log_limits(V x, V value) {
  const V zero = constant(x, 0);
  const V undefined = hn::IfThenElse(hn::Eq(x, zero), constant(x, -kInfinity), constant(x, kNaN));
  return hn::IfThenElse(hn::Gt(x, zero), hn::IfThenElse(hn::Eq(x, constant(x, kInfinity)), x, value), undefined);
}

// log(x) + small, for a positive finite x.
template <class V>
HWY_INLINE V log_plus(V x, V small) {
  const auto [exponent, f] = LogArgument<V>(x);
  V low = hn::MulAdd(exponent, constant(x, kLn2Low<V>), small);
  if constexpr (kIsSingle<V>) {
    // (log(1 + f) - f) / f^2.
    const V rest = polynomial(f, {-0.49999997, 0.333333313, -0.250007808, 0.200012296, -0.166266188, 0.142049536,
                                  -0.131279662, 0.127220765, -0.0767161176});
    low = hn::MulAdd(hn::Mul(f, f), rest, low);
  } else {
    // log(1 + f) = 2 atanh(s) = 2 s + s^3 rest, and 2 s = f - s f.
    const V s = hn::Div(f, hn::Add(f, constant(x, 2))), square = hn::Mul(s, s);
    const V rest = polynomial(square, {0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
                                       0.18182889433757515, 0.15331711346672997, 0.14616576421644387});
    low = hn::MulAdd(s, hn::MulSub(square, rest, f), low);
  }
  return hn::MulAdd(exponent, constant(x, kLn2High<V>), hn::Add(f, low));
}

template <class V>
HWY_INLINE V log(V x) {
  return with_log_limits(x, log_plus(x, constant(x, 0)));
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V one = constant(x, 1), sum = hn::Add(x, one);
  const V lost = hn::Sub(x, hn::Sub(sum, one));
  return hn::IfThenElse(hn::Eq(sum, one), x, with_log_limits(sum, log_plus(sum, hn::Div(lost, sum))));
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
