#include "headrace/tensor.h"

#include <gmock/gmock.h>

#include <cmath>

namespace headrace {
namespace {

using testing::ElementsAre;

TEST(Tensor, CopiesShareElementsAndClonesDoNot) {
  Tensor original({1.0F, 2.0F});
  const Tensor copy = original, clone = original.clone();
  original.values<float>()[0] = 5;
  EXPECT_THAT(copy.to_vector<float>(), ElementsAre(5, 2));
  EXPECT_THAT(clone.to_vector<float>(), ElementsAre(1, 2));
}

TEST(Tensor, RefusesTheWrongTypeOrCount) {
  EXPECT_THROW(Tensor(1.0F).item<double>(), TypeError);
  EXPECT_THROW(Tensor({1, 2, 3}, {2, 2}), ValueError);
  EXPECT_THROW(Tensor({1, 2, 3}).reshaped({2}), ValueError);
}

TEST(Tensor, CastSaturatesFloatsAndWrapsIntegers) {
  EXPECT_THAT(Tensor({1e9F, -1e9F, NAN, -2.7F}).cast(DType::kInt8).to_vector<std::int8_t>(),
              ElementsAre(127, -128, 0, -2));
  EXPECT_EQ(Tensor(257).cast(DType::kUInt8).item<std::uint8_t>(), 1);
  EXPECT_EQ(Tensor(2049.0F).cast(DType::kFloat16).cast(DType::kInt32).item<int>(), 2048);
}

TEST(Tensor, PrintsNestedAndShortened) {
  EXPECT_EQ(to_string(Tensor({1, 2, 3, 4}, {2, 2})), "[[1 2] [3 4]]");
  EXPECT_EQ(to_string(Tensor({1, 2, 3, 4}), 2), "[1 2 ...]");
  EXPECT_EQ(to_string(Tensor("text")), "\"text\"");
}

TEST(Tensor, ReportsMemoryThatCannotBeHad) {
  EXPECT_THAT([] { Tensor(DType::kFloat32, {1LL << 50}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot allocate")));
}

TEST(Shape, RefusesNegativeHugeAndDeepShapes) {
  EXPECT_THROW(Shape({2, -1}), ValueError);
  EXPECT_THROW(Shape({1LL << 40, 0, 1LL << 40}), ValueError);
  EXPECT_THROW(Shape(std::vector<std::int64_t>(kMaxRank + 1, 1)), ValueError);
}

TEST(PartialShape, MergesAndRelaxes) {
  const PartialShape rows{2, kUnknown}, columns{kUnknown, 3};
  EXPECT_EQ(rows.merged_with(columns), PartialShape({2, 3}));
  EXPECT_EQ(rows.merged_with({3, 3}), std::nullopt);
  EXPECT_EQ(rows.relaxed_with({2, 3}), rows);
  EXPECT_EQ(to_string(rows.relaxed_with({2})), "<unknown>");
}

}  // namespace
}  // namespace headrace
