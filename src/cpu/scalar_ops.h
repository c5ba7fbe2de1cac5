#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "compiler/primitives.h"

// The meaning of each MapOp on one element.
namespace headrace::cpu {

// Unsigned and at least as wide as int, so that arithmetic on it wraps.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <class T>
T integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return 0;
  }
  Wrapping<T> result = 1;
  for (auto square = static_cast<Wrapping<T>>(base); exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<T>(result);
}

// One-operand ops ignore `b`.
template <ir::MapOp kOp, class T>
T apply_to_integers(T a, [[maybe_unused]] T b) {
  using enum ir::MapOp;
  using W = Wrapping<T>;
  [[maybe_unused]] const auto x = static_cast<W>(a), y = static_cast<W>(b);
  [[maybe_unused]] const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  [[maybe_unused]] const T shift = std::clamp<T>(b, 0, 8 * sizeof(T) - 1);
  if constexpr (kOp == kNeg) return static_cast<T>(W{0} - x);
  if constexpr (kOp == kAbs) return a > 0 || std::is_unsigned_v<T> ? a : static_cast<T>(W{0} - x);
  if constexpr (kOp == kSign) return static_cast<T>(a > 0 ? 1 : a == 0 ? 0 : -1);
  if constexpr (kOp == kNot) return static_cast<T>(~x);
  if constexpr (kOp == kAdd) return static_cast<T>(x + y);
  if constexpr (kOp == kSub) return static_cast<T>(x - y);
  if constexpr (kOp == kMul) return static_cast<T>(x * y);
  if constexpr (kOp == kDiv) return b == 0 ? T{0} : by_minus_one ? static_cast<T>(W{0} - x) : static_cast<T>(a / b);
  if constexpr (kOp == kRem) return b == 0 || by_minus_one ? T{0} : static_cast<T>(a % b);
  if constexpr (kOp == kPow) return integer_power(a, b);
  if constexpr (kOp == kMax) return std::max(a, b);
  if constexpr (kOp == kMin) return std::min(a, b);
  if constexpr (kOp == kAnd) return static_cast<T>(x & y);
  if constexpr (kOp == kOr) return static_cast<T>(x | y);
  if constexpr (kOp == kXor) return static_cast<T>(x ^ y);
  if constexpr (kOp == kShiftLeft) return static_cast<T>(x << shift);
  if constexpr (kOp == kShiftRight) return static_cast<T>(a >> shift);
}

template <ir::MapOp kOp, class T>
T apply_to_floats(T a, [[maybe_unused]] T b) {
  using enum ir::MapOp;
  if constexpr (kOp == kNeg) return -a;
  if constexpr (kOp == kAbs) return std::abs(a);
  if constexpr (kOp == kSign) return a > 0 ? T{1} : a < 0 ? T{-1} : a;
  if constexpr (kOp == kFloor) return std::floor(a);
  if constexpr (kOp == kCeil) return std::ceil(a);
  if constexpr (kOp == kRound) return std::nearbyint(a);
  if constexpr (kOp == kSqrt) return std::sqrt(a);
  if constexpr (kOp == kRsqrt) return 1 / std::sqrt(a);
  if constexpr (kOp == kExp) return std::exp(a);
  if constexpr (kOp == kExpm1) return std::expm1(a);
  if constexpr (kOp == kLog) return std::log(a);
  if constexpr (kOp == kLog1p) return std::log1p(a);
  if constexpr (kOp == kTanh) return std::tanh(a);
  if constexpr (kOp == kSigmoid) return 1 / (1 + std::exp(-a));
  if constexpr (kOp == kSin) return std::sin(a);
  if constexpr (kOp == kCos) return std::cos(a);
  if constexpr (kOp == kErf) return std::erf(a);
  if constexpr (kOp == kAdd) return a + b;
  if constexpr (kOp == kSub) return a - b;
  if constexpr (kOp == kMul) return a * b;
  if constexpr (kOp == kDiv) return a / b;
  if constexpr (kOp == kRem) return std::fmod(a, b);
  if constexpr (kOp == kPow) return std::pow(a, b);
  if constexpr (kOp == kMax) return a > b || std::isnan(a) ? a : b;
  if constexpr (kOp == kMin) return a < b || std::isnan(a) ? a : b;
  if constexpr (kOp == kReluGrad) return b > 0 ? a : a * 0;
  if constexpr (kOp == kTanhGrad) return a * (1 - b * b);
  if constexpr (kOp == kSigmoidGrad) return a * b * (1 - b);
}

template <ir::MapOp kOp, class T>
auto apply_scalar(T a, T b) {
  using enum ir::MapOp;
  if constexpr (ir::is_comparison(kOp)) {
    return kOp == kEqual ? a == b : kOp == kNotEqual ? a != b : kOp == kLess ? a < b : a <= b;
  } else if constexpr (std::is_integral_v<T>) {
    return apply_to_integers<kOp>(a, b);
  } else {
    return apply_to_floats<kOp>(a, b);
  }
}

// The value that a reduction by `kOp` ignores.
template <ir::MapOp kOp, class T>
constexpr T identity_of() {
  using enum ir::MapOp;
  using Limits = std::numeric_limits<T>;
  if constexpr (kOp == kMul) return 1;
  if constexpr (kOp == kAnd) return static_cast<T>(-1);
  if constexpr (kOp == kMax) return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::min();
  if constexpr (kOp == kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return 0;
}

}  // namespace headrace::cpu
