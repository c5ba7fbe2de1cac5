#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "cpu/routine.h"

namespace headrace::testing {

using Values = std::vector<double>;

// A convolution's shapes. `channels` and `filters` are those of one group.
struct Problem {
  using Pair = std::array<std::int64_t, 2>;

  std::int64_t batch = 1;
  Pair image{1, 1}, taps{1, 1};
  std::int64_t channels = 1, filters = 1, groups = 1;
  Pair before{0, 0}, after{0, 0}, stride{1, 1}, dilation{1, 1};

  // Padded so that the output is as large as the image.
  static Problem same(std::int64_t batch, Pair image, std::int64_t taps, std::int64_t channels, std::int64_t filters);

  std::int64_t output(int axis) const;
  ir::Kernel kernel(ir::KernelKind kind, DType dtype) const;
  std::string describe() const;

  // By the definition, in float64.
  Values reference(ir::KernelKind kind, const Values& first, const Values& second) const;
};

std::size_t count_of(const ir::Access& access);

}  // namespace headrace::testing
