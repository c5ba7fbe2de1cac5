#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/dtype.h"

namespace headrace::cpu {

// Holds every value of every element type exactly.
using Number = long double;

inline constexpr DType kFloats[] = {DType::kFloat32, DType::kFloat64};
inline constexpr DType kComputedTypes[] = {DType::kFloat32, DType::kFloat64, DType::kInt8,  DType::kInt16,
                                           DType::kInt32,   DType::kInt64,   DType::kUInt8, DType::kUInt16,
                                           DType::kUInt32,  DType::kUInt64,  DType::kBool};

// Runs a test once for each vector instruction set of this machine.
class EveryTarget : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override;
  void TearDown() override;
};

std::vector<std::int64_t> targets();
std::string target_name(const ::testing::TestParamInfo<std::int64_t>& info);

#define HEADRACE_TARGET_SUITE(Suite)   \
  class Suite : public EveryTarget {}; \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::ValuesIn(targets()), target_name)

// Elements that end at an unmapped page, so that even a read past them faults. Sanitizers miss masked accesses.
class Array {
 public:
  Array(DType dtype, std::int64_t count);

  // Seeded, with extremes, infinities and NaN among ordinary values.
  static Array awkward(DType dtype, std::int64_t count, unsigned seed);
  // Seeded whole numbers in [0, limit), so with many ties and exact sums.
  static Array small(DType dtype, std::int64_t count, unsigned seed, std::int64_t limit = 7);

  DType dtype() const { return dtype_; }
  std::int64_t count() const { return count_; }
  void* at(std::int64_t index) const { return data_ + index * size_; }
  Number operator[](std::int64_t index) const;
  void set(std::int64_t index, Number value);
  std::vector<Number> values() const;

 private:
  DType dtype_;
  std::int64_t count_, size_;
  std::shared_ptr<void> pages_;
  std::byte* data_;
};

// The value of `dtype` that a cast gives.
Number rounded(DType dtype, Number value);

// Equal element by element, where NaN equals NaN.
::testing::AssertionResult same(const Array& actual, const std::vector<Number>& expected);

}  // namespace headrace::cpu
