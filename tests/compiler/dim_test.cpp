#include "core/dim.h"

#include <gtest/gtest.h>

namespace headrace {
namespace {

bool accepts(const Symbols& symbols, const std::vector<std::int64_t>& inputs) {
  return symbols.evaluate(inputs).has_value();
}

TEST(Dim, EqualPolynomialsNeedNoGuard) {
  Symbols symbols;
  const Dim n = symbols.extent(6), m = symbols.extent(4);
  EXPECT_TRUE(((n + 1) * m).same_as(m * n + m));
  EXPECT_TRUE((n * m * 8 / (m * 2)).same_as(n * 4));
  EXPECT_TRUE((n - n).is_constant());
  EXPECT_TRUE(accepts(symbols, {1000, 3}));
}

TEST(Dim, ComparisonsBecomeGuards) {
  Symbols symbols;
  const Dim n = symbols.extent(6);
  EXPECT_TRUE(n < 10);
  EXPECT_TRUE(n % 2 == 0);
  EXPECT_TRUE(n < INT64_MAX);
  EXPECT_TRUE(accepts(symbols, {8}));
  EXPECT_FALSE(accepts(symbols, {7}));
  EXPECT_FALSE(accepts(symbols, {10}));
  EXPECT_FALSE(accepts(symbols, {0}));
}

TEST(Dim, ZeroOneAndEqualExtentsAreSpecial) {
  Symbols symbols;
  const Dim one = symbols.extent(1), a = symbols.extent(5), b = symbols.extent(5);
  EXPECT_TRUE(one.is_constant());
  EXPECT_TRUE(a.same_as(b));
  EXPECT_TRUE(accepts(symbols, {1, 9, 9}));
  EXPECT_FALSE(accepts(symbols, {2, 9, 9}));
  EXPECT_FALSE(accepts(symbols, {1, 9, 8}));
}

TEST(Dim, QuotientsRoundDownForEverySize) {
  Symbols symbols;
  const Dim half = (symbols.integer(7) - 10) / 2;
  EXPECT_EQ(half.hint(), -2);
  EXPECT_EQ(half.in(symbols.evaluate(std::vector<std::int64_t>{21}).value()), 5);
}

TEST(Dim, OverflowIsAnError) {
  EXPECT_THROW(Dim(INT64_MAX) * 2, ValueError);
  EXPECT_THROW(Dim(1) / 0, ValueError);
}

}  // namespace
}  // namespace headrace
