// The elementary functions against the standard library's long double ones.
#include <cfloat>
#include <cmath>
#include <numbers>
#include <random>

#include "cpu/tile_ops.h"
#include "support.h"

namespace headrace::cpu {
namespace {

using enum ir::MapOp;

HEADRACE_TARGET_SUITE(Math);

constexpr Number kEdges[] = {0,       1,       0.5,   2,      3,    4,     9,        20,      88.7,
                             88.8,    103,     709.7, 709.9,  744,  1e-40, 1e-310L,  FLT_MIN, DBL_MIN,
                             FLT_MAX, DBL_MAX, 1e-20, 1.0001, 1e10, 1e22L, INFINITY, NAN};

std::vector<Number> edges() {
  std::vector<Number> values;
  for (const Number edge : kEdges) values.insert(values.end(), {edge, -edge});
  return values;
}

Array array_of(DType dtype, const std::vector<Number>& values) {
  Array array(dtype, std::ssize(values));
  for (std::int64_t i = 0; i < array.count(); ++i) array.set(i, values[i]);
  return array;
}

Array arguments(DType dtype) {
  std::vector<Number> values = edges();
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 2000; ++i) {
    for (const double range : {1, 4, 10, 100, 750}) values.push_back(range * unit(random));
    for (const double octaves : {32, 130, 1030}) values.push_back(unit(random) * std::exp2(octaves * unit(random)));
    values.push_back(std::numbers::pi_v<Number> / 2 * std::round(std::exp2(32 * std::abs(unit(random)))));
  }
  return array_of(dtype, values);
}

Array apply(ir::MapOp op, const Array& x, const Array& y) {
  Array out(x.dtype(), x.count());
  find_map(op, x.dtype(), x.dtype(), 0)({1, x.count()}, out.at(0), x.at(0), y.at(0), nullptr);
  return out;
}

// In units in the last place. Runs flush denormal results, so those need only be denormal too.
Number error_of(DType dtype, Number actual, Number exact) {
  const bool is_single = dtype == DType::kFloat32;
  const Number nearest = rounded(dtype, exact), least = is_single ? FLT_MIN : DBL_MIN;
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (std::isinf(nearest) || exact == 0) return actual == nearest ? 0 : INFINITY;
  if (std::abs(exact) < least && std::abs(actual) <= least) return 0;
  return std::abs(actual - exact) / std::ldexp(Number{is_single ? FLT_EPSILON : DBL_EPSILON}, std::ilogb(exact));
}

void check(ir::MapOp op, const Array& x, const Array& y, Number (*exact)(Number, Number), Number most_ulps) {
  const Array out = apply(op, x, y);
  Number worst = 0;
  std::int64_t at = 0;
  for (std::int64_t i = 0; i < x.count(); ++i) {
    if (const Number error = error_of(x.dtype(), out[i], exact(x[i], y[i])); error > worst) {
      worst = error;
      at = i;
    }
  }
  EXPECT_LE(worst, most_ulps) << "op " << static_cast<int>(op) << " of " << name_of(x.dtype()) << " " << x[at] << ", "
                              << y[at] << " gave " << out[at];
}

TEST_P(Math, FunctionsAreWithinAFewUlps) {
  for (const DType dtype : kFloats) {
    const Array x = arguments(dtype);
    check(
        kRsqrt, x, x, [](Number a, Number) { return 1 / std::sqrt(a); }, 2);
    check(
        kExp, x, x, [](Number a, Number) { return std::exp(a); }, 2);
    check(
        kExpm1, x, x, [](Number a, Number) { return std::expm1(a); }, 3);
    check(
        kLog, x, x, [](Number a, Number) { return std::log(a); }, 2);
    check(
        kLog1p, x, x, [](Number a, Number) { return std::log1p(a); }, 2);
    check(
        kTanh, x, x, [](Number a, Number) { return std::tanh(a); }, 6);
    check(
        kSigmoid, x, x, [](Number a, Number) { return 1 / (1 + std::exp(-a)); }, 3);
    check(
        kSin, x, x, [](Number a, Number) { return std::sin(a); }, 2);
    check(
        kCos, x, x, [](Number a, Number) { return std::cos(a); }, 2);
    check(
        kErf, x, x, [](Number a, Number) { return std::erf(a); }, 6);
  }
}

TEST_P(Math, PowerIsWithinOneUlp) {
  std::vector<Number> bases, exponents;
  for (const Number base : edges()) {
    for (const Number exponent : edges()) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 6000; ++i) {
    bases.push_back(std::exp2(unit(random) * (i % 2 == 0 ? 1 : 100)));
    exponents.push_back(unit(random) * (i % 3 == 0 ? 1000 : 120) / std::log2(bases.back()));
  }
  for (const DType dtype : kFloats) {
    check(
        kPow, array_of(dtype, bases), array_of(dtype, exponents), [](Number a, Number b) { return std::pow(a, b); }, 1);
  }
}

TEST_P(Math, PowersThatFitAreExact) {
  for (const DType dtype : kFloats) {
    std::vector<Number> bases, exponents, expected;
    for (int base = -300; base <= 300; ++base) {
      Number power = 1;
      for (int exponent = 0; exponent < 30 && std::abs(power) < 0x1p53 && rounded(dtype, power) == power;
           ++exponent, power *= base) {
        bases.push_back(base);
        exponents.push_back(exponent);
        expected.push_back(power);
      }
    }
    EXPECT_TRUE(same(apply(kPow, array_of(dtype, bases), array_of(dtype, exponents)), expected));
  }
}

TEST_P(Math, RemaindersAreExactNearMultiples) {
  std::mt19937_64 random(3);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (const DType dtype : kFloats) {
    Array x(dtype, 5000), y(dtype, 5000);
    std::vector<Number> expected;
    for (std::int64_t i = 0; i < x.count(); ++i) {
      y.set(i, unit(random));
      x.set(i, y[i] * std::round(unit(random) * std::exp2(i % 60)));
      expected.push_back(std::fmod(x[i], y[i]));
    }
    EXPECT_TRUE(same(apply(kRem, x, y), expected));
  }
}

TEST_P(Math, LandmarksAreExact) {
  for (const DType dtype : kFloats) {
    const Array x = array_of(dtype, {-INFINITY, -1e30, 0, 1e30, INFINITY});
    EXPECT_TRUE(same(apply(kTanh, x, x), {-1, -1, 0, 1, 1}));
    EXPECT_TRUE(same(apply(kErf, x, x), {-1, -1, 0, 1, 1}));
    EXPECT_TRUE(same(apply(kSigmoid, x, x), {0, 0, 0.5, 1, 1}));
    EXPECT_TRUE(same(apply(kExp, x, x), {0, 0, 1, INFINITY, INFINITY}));
    EXPECT_EQ(apply(kCos, x, x)[2], 1);
  }
}

TEST_P(Math, ResultsDoNotDependOnPosition) {
  for (const DType dtype : kFloats) {
    const Array x = arguments(dtype), alone(dtype, x.count());
    for (const ir::MapOp op : {kExp, kExpm1, kLog, kLog1p, kTanh, kSigmoid, kSin, kCos, kErf, kPow}) {
      const TileOp loop = find_map(op, dtype, dtype, 0);
      for (std::int64_t i = 0; i < x.count(); ++i) loop({1, 1}, alone.at(i), x.at(i), x.at(i), nullptr);
      EXPECT_TRUE(same(alone, apply(op, x, x).values())) << "op " << static_cast<int>(op);
    }
  }
}

}  // namespace
}  // namespace headrace::cpu
