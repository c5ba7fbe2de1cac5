// Vector loops for the elementary functions.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile/math.cpp"
#include <hwy/foreach_target.h>

#include "cpu/scalar_ops.h"
#include "cpu/tile/loop-inl.h"
#include "cpu/tile/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using enum ir::MapOp;

// Sine, cosine, remainder and power keep the rounding errors of products, which takes a fused multiply-add.

// Redoes some lanes with the standard library, which leaves the others' bits independent of their neighbours.
template <ir::MapOp kOp, class V, class Mask>
HWY_INLINE V redo_lanes(Mask which, V result, V x, V y) {
  const hn::DFromV<V> d;
  if (HWY_LIKELY(hn::AllFalse(d, which))) return result;
  constexpr std::size_t kLanes = hn::MaxLanes(d);
  hn::TFromV<V> xs[kLanes], ys[kLanes], chosen[kLanes], results[kLanes];
  hn::StoreU(x, d, xs);
  hn::StoreU(y, d, ys);
  hn::StoreU(hn::IfThenElseZero(which, constant(x, 1)), d, chosen);
  hn::StoreU(result, d, results);
  for (std::size_t i = 0; i < kLanes; ++i) {
    if (chosen[i] != 0) results[i] = apply_scalar<kOp>(xs[i], ys[i]);
  }
  return hn::LoadU(d, results);
}

// Exact while the quotient is a small integer: rounding can only have made that one too large.
template <class V>
HWY_INLINE V remainder(V x, V y) {
  const V a = hn::Abs(x), b = hn::Abs(y), zero = constant(x, 0), quotient = hn::Floor(hn::Div(a, b));
  const V rest = hn::NegMulAdd(quotient, b, a);
  const V result = hn::CopySign(hn::IfThenElse(hn::Lt(rest, zero), hn::Add(rest, b), rest), x);
  // A tiny divisor could leave a denormal, which runs flush.
  const auto is_moderate = hn::And(hn::Gt(b, constant(x, 0x1p-100)), hn::Lt(b, constant(x, kInfinity)));
  const auto is_exact = hn::And(is_moderate, hn::Lt(quotient, constant(x, kRounder<V> / 2)));
  return redo_lanes<kRem>(hn::AndNot(is_exact, hn::Gt(b, zero)), result, x, y);
}

template <bool kCosine, class V>
HWY_INLINE V sine_or_cosine(V x) {
  using T = hn::TFromV<V>;
  const hn::DFromV<V> d;
  constexpr bool kSingle = kIsSingle<V>;
  // |x| = n pi/2 + r, with pi/2 in three parts.
  const V magnitude = hn::Abs(x), rounder = constant(x, kRounder<V>);
  const V rounded = hn::MulAdd(magnitude, constant(x, 2 / std::numbers::pi), rounder), n = hn::Sub(rounded, rounder);
  V r = hn::NegMulAdd(n, constant(x, kSingle ? 0x1.921fb6p0 : 0x1.921fb54442d18p0), magnitude);
  r = hn::NegMulAdd(n, constant(x, kSingle ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54), r);
  r = hn::NegMulAdd(n, constant(x, kSingle ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110), r);

  // (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 for |r| <= pi/4.
  const V square = hn::Mul(r, r);
  V sine, cosine;
  if constexpr (kSingle) {
    sine = polynomial(square, {-0.166666642, 0.00833270326, -0.000195784436});
    cosine = polynomial(square, {-0.5, 0.0416666493, -0.00138874899, 2.44511957e-05});
  } else {
    sine = polynomial(square, {-0.16666666666666666, 0.008333333333330887, -0.0001984126983666588,
                               2.755731605459391e-06, -2.5051121875169608e-08, 1.5917412836707387e-10});
    cosine = polynomial(square, {-0.5, 0.04166666666666664, -0.0013888888888880567, 2.4801587293531266e-05,
                                 -2.7557315510146373e-07, 2.087587785361131e-09, -1.1367476269782768e-11});
  }
  sine = hn::MulAdd(hn::Mul(r, square), sine, r);
  cosine = hn::MulAdd(square, cosine, constant(x, 1));

  const auto one = constant(bits_of(x), 1), quadrant = kCosine ? hn::Add(bits_of(rounded), one) : bits_of(rounded);
  V sign = from_bits<V>(hn::ShiftLeft<8 * sizeof(T) - 2>(quadrant));
  if constexpr (!kCosine) sign = hn::Xor(sign, x);
  const V unsigned_result = hn::IfThenElse(hn::RebindMask(d, hn::TestBit(quadrant, one)), cosine, sine);
  const V result = hn::Xor(unsigned_result, hn::And(sign, hn::SignBit(d)));

  return redo_lanes < kCosine ? kCos : kSin > (hn::Gt(magnitude, constant(x, kSingle ? 0x1p18 : 0x1p30)), result, x, x);
}

// An unevaluated sum, with about twice the digits of one double.
template <class V>
struct Pair {
  V high, low;
};

// Requires that a is 0 or |a| >= |b|.
template <class V>
HWY_INLINE Pair<V> exact_sum(V a, V b) {
  const V sum = hn::Add(a, b);
  return {sum, hn::Sub(b, hn::Sub(sum, a))};
}

template <class V>
HWY_INLINE Pair<V> product(Pair<V> a, Pair<V> b) {
  const V high = hn::Mul(a.high, b.high);
  return {high, hn::MulAdd(a.high, b.low, hn::MulAdd(a.low, b.high, hn::MulSub(a.high, b.high, high)))};
}

// log(1 + f) = 2 s + s^3 (2/3 + s^2 rest), where s = f / (2 + f).
template <class V>
HWY_INLINE Pair<V> precise_log(V x) {
  const auto [exponent, f] = LogArgument<V>(x);
  const Pair<V> divisor = exact_sum(constant(x, 2), f);
  const V reciprocal = hn::Div(constant(x, 1), divisor.high), quotient = hn::Mul(f, reciprocal);
  const V residue = hn::NegMulAdd(quotient, divisor.low, hn::NegMulAdd(quotient, divisor.high, f));
  const Pair<V> s{quotient, hn::Mul(residue, reciprocal)}, square = product(s, s);
  const V rest =
      polynomial(square.high, {0.4, 0.28571428571429364, 0.22222222221655907, 0.181818183353876, 0.15384594963074136,
                               0.13334804663624336, 0.11706237148816372, 0.11723170160799075});
  Pair<V> factor = exact_sum(constant(x, 2.0 / 3), hn::Mul(square.high, rest));
  factor.low = hn::Add(factor.low, constant(x, 3.700743415417188e-17));
  const Pair<V> cubic = product(product(square, s), factor);
  const Pair<V> linear = exact_sum(hn::Mul(exponent, constant(x, kLn2High<V>)), hn::Add(s.high, s.high));
  const Pair<V> total = exact_sum(linear.high, cubic.high);
  const V low = hn::Add(hn::Add(linear.low, total.low), hn::MulAdd(s.low, constant(x, 2), cubic.low));
  return exact_sum(total.high, hn::MulAdd(exponent, constant(x, kLn2Low<V>), low));
}

// Its error before the last rounding is well under half a unit, so powers that a double can hold are exact.
template <class V>
HWY_INLINE V precise_exp(Pair<V> x) {
  const V clamped = clamp(x.high, -746, 710);
  const ExpArgument<V> argument(clamped);
  const V low = hn::IfThenElseZero(hn::Eq(clamped, x.high), x.low);
  const Pair<V> r = exact_sum(argument.high, hn::NegMulAdd(argument.n, constant(low, kLn2Low<V>), low));
  const Pair<V> linear = exact_sum(constant(low, 1), r.high);
  const V small = hn::MulAdd(r.low, linear.high, linear.low);
  return scale(hn::Add(linear.high, hn::MulAdd(hn::Mul(r.high, r.high), exp_remainder(r.high), small)), argument.n);
}

// On doubles. Without kPrecise the result is good enough to be rounded to float.
template <bool kPrecise, class V>
HWY_INLINE V power(V x, V y) {
  const V base = hn::Abs(x), one = constant(x, 1), zero = constant(x, 0);
  V result;
  if constexpr (kPrecise) {
    const Pair<V> logarithm = precise_log(base);
    result = precise_exp(product<V>({with_log_limits(base, logarithm.high), logarithm.low}, {y, zero}));
  } else {
    result = exp(hn::Mul(y, log(base)));
  }
  result = hn::IfThenElse(hn::Or(hn::Eq(base, one), hn::Eq(y, zero)), one, result);
  const V half = hn::Mul(y, constant(y, 0.5));
  const auto is_whole = hn::Eq(hn::Floor(y), y), is_odd = hn::AndNot(hn::Eq(hn::Floor(half), half), is_whole);
  const auto is_negative = hn::And(hn::Lt(x, zero), hn::Lt(base, constant(x, kInfinity)));
  result = hn::IfThenElse(is_odd, hn::CopySignToAbs(result, x), result);
  return hn::IfThenElse(hn::AndNot(is_whole, is_negative), constant(x, kNaN), result);
}

template <ir::MapOp kOp, class T>
struct Function : SignatureOf<kOp, T, T, std::conditional_t<kOp == kPow, double, T>> {
  template <class V>
  static HWY_INLINE V apply(V x) {
    if constexpr (kOp == kRsqrt) return rsqrt(x);
    if constexpr (kOp == kExp) return exp(x);
    if constexpr (kOp == kExpm1) return expm1(x);
    if constexpr (kOp == kLog) return log(x);
    if constexpr (kOp == kLog1p) return log1p(x);
    if constexpr (kOp == kTanh) return tanh(x);
    if constexpr (kOp == kSigmoid) return sigmoid(x);
    if constexpr (kOp == kErf) return erf(x);
    if constexpr (kOp == kSin || kOp == kCos) return sine_or_cosine<kOp == kCos>(x);
  }

  template <class V>
  static HWY_INLINE V apply(V x, V y) {
    if constexpr (kOp == kRem) {
      return remainder(x, y);
    } else if constexpr (kIsSingle<V>) {
      const hn::ScalableTag<double> wide;
      return hn::DemoteTo(hn::DFromV<V>(), power<false>(hn::PromoteTo(wide, x), hn::PromoteTo(wide, y)));
    } else {
      return power<true>(x, y);
    }
  }
};

template <class T>
TileOp find_function([[maybe_unused]] ir::MapOp op, [[maybe_unused]] unsigned uniform) {
  TileOp loop = nullptr;
  if constexpr (HEADRACE_HAS_VECTORS) {
    loop = find_among<Function, T, kRsqrt, kExp, kExpm1, kLog, kLog1p, kTanh, kSigmoid, kErf>(op, uniform);
    if constexpr (HWY_NATIVE_FMA) {
      if (loop == nullptr) loop = find_among<Function, T, kSin, kCos, kRem, kPow>(op, uniform);
    }
  }
  return loop;
}

}  // namespace

TileOp math_loop(ir::MapOp op, DType dtype, unsigned uniform) {
  if (dtype == DType::kFloat32) return find_function<float>(op, uniform);
  return dtype == DType::kFloat64 ? find_function<double>(op, uniform) : nullptr;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

HWY_EXPORT(math_loop);

TileOp tile::find_vector_math(ir::MapOp op, DType dtype, unsigned uniform) {
  return HWY_DYNAMIC_DISPATCH(math_loop)(op, dtype, uniform);
}

}  // namespace headrace::cpu
#endif
