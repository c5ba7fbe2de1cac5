#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "compiler/program.h"

namespace headrace::cpu::pooling {

enum class Task : std::uint8_t { kMax, kSum, kMaxGrad, kSumGrad, kSelect };

// Arrays hold height, then width.
struct Geometry {
  struct Span {
    std::int64_t begin, end;
  };

  // The part of the image under window `position` along an axis.
  Span span(int axis, std::int64_t position) const {
    const std::int64_t begin = position * window.stride[axis] - window.padding[axis];
    return {std::clamp<std::int64_t>(begin, 0, image[axis]),
            std::clamp<std::int64_t>(begin + window.size[axis], 0, image[axis])};
  }
  // True if windows neither overlap nor leave gaps between them.
  bool tiles_image() const { return window.size[0] == window.stride[0] && window.size[1] == window.stride[1]; }

  ir::Window window;
  std::array<std::int64_t, 2> image, pooled;
  std::int64_t channels;
};

// Does one row of windows, counted over all images. A gradient is added to dx, or overwrites what the windows cover
// if they tile the image.
using LineLoop = void (*)(const Geometry& geometry, void* const* operands, std::int64_t line);

// Null for a type that the task does not take.
LineLoop find_line_loop(Task task, DType dtype);

}  // namespace headrace::cpu::pooling
