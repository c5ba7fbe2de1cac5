// The MapOps that take a few instructions. Included once for each Highway target.
#if defined(HEADRACE_CPU_TILE_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_TILE_ARITHMETIC_INL_H
#undef HEADRACE_CPU_TILE_ARITHMETIC_INL_H
#else
#define HEADRACE_CPU_TILE_ARITHMETIC_INL_H
#endif

#include "compiler/primitives.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

template <ir::MapOp kOp, class V>
HWY_INLINE V compute(V a) {
  using enum ir::MapOp;
  if constexpr (kOp == kCopy) return a;
  if constexpr (kOp == kNeg) {
    if constexpr (std::is_integral_v<hn::TFromV<V>>) {
      return hn::Sub(constant(a, 0), a);
    } else {
      return hn::Neg(a);
    }
  }
  if constexpr (kOp == kAbs) return hn::Abs(a);
  if constexpr (kOp == kSign) {
    const V negative_or_same = hn::IfThenElse(hn::Lt(a, constant(a, 0)), constant(a, -1), a);
    return hn::IfThenElse(hn::Gt(a, constant(a, 0)), constant(a, 1), negative_or_same);
  }
  if constexpr (kOp == kNot) return hn::Not(a);
  if constexpr (kOp == kFloor) return hn::Floor(a);
  if constexpr (kOp == kCeil) return hn::Ceil(a);
  if constexpr (kOp == kRound) return hn::Round(a);
  if constexpr (kOp == kSqrt) return hn::Sqrt(a);
}

template <ir::MapOp kOp, class V>
HWY_INLINE V compute(V a, V b) {
  using enum ir::MapOp;
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kMax) return keep_nan(a, greater_or_second(a, b));
  if constexpr (kOp == kMin) return keep_nan(a, less_or_second(a, b));
  if constexpr (kOp == kAnd) return hn::And(a, b);
  if constexpr (kOp == kOr) return hn::Or(a, b);
  if constexpr (kOp == kXor) return hn::Xor(a, b);
  if constexpr (kOp == kShiftLeft || kOp == kShiftRight) {
    const V count = hn::Min(hn::Max(b, constant(b, 0)), constant(b, 8 * sizeof(hn::TFromV<V>) - 1));
    return kOp == kShiftLeft ? hn::Shl(a, count) : hn::Shr(a, count);
  }
  if constexpr (kOp == kReluGrad) return hn::IfThenElse(hn::Gt(b, constant(b, 0)), a, hn::Mul(a, constant(a, 0)));
  if constexpr (kOp == kTanhGrad) return hn::Mul(a, hn::Sub(constant(b, 1), hn::Mul(b, b)));
  if constexpr (kOp == kSigmoidGrad) return hn::Mul(hn::Mul(a, b), hn::Sub(constant(b, 1), b));
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
