#include "problem.h"

#include <fmt/core.h>

namespace headrace::testing {

using ir::KernelKind;
using std::int64_t;

Problem Problem::same(int64_t batch, Pair image, int64_t taps, int64_t channels, int64_t filters) {
  return {batch, image, {taps, taps}, channels, filters, 1, {(taps - 1) / 2, (taps - 1) / 2}, {taps / 2, taps / 2}};
}

int64_t Problem::output(int axis) const {
  const int64_t room = image[axis] + before[axis] + after[axis] - (taps[axis] - 1) * dilation[axis];
  return (room + stride[axis] - 1) / stride[axis];
}

ir::Kernel Problem::kernel(KernelKind kind, DType dtype) const {
  const auto dense = [&](int64_t a, int64_t b, int64_t c, int64_t d) {
    return ir::Access{.dtype = dtype, .shape = {a, b, c, d}, .strides = {b * c * d, c * d, d, 1}};
  };
  const ir::Access x = dense(batch, image[0], image[1], groups * channels);
  const ir::Access filter = dense(taps[0], taps[1], channels, groups * filters);
  const ir::Access y = dense(batch, output(0), output(1), groups * filters);
  const auto info = std::make_shared<ir::KernelInfo>(ir::KernelInfo{.kind = kind});
  const ir::Window window{.stride = stride, .dilation = dilation, .padding = before};
  if (kind == KernelKind::kConv) return {info, {x, filter}, {y}, window};
  if (kind == KernelKind::kConvInputGrad) return {info, {y, filter}, {x}, window};
  return {info, {x, y}, {filter}, window};
}

std::string Problem::describe() const {
  return fmt::format(
      "{}x{}x{}, {} groups of {} to {}, taps {}x{}, padding {},{} and {},{}, stride {},{}, dilation {},{}", batch,
      image[0], image[1], groups, channels, filters, taps[0], taps[1], before[0], before[1], after[0], after[1],
      stride[0], stride[1], dilation[0], dilation[1]);
}

Values Problem::reference(KernelKind kind, const Values& first, const Values& second) const {
  Values result(count_of(kernel(kind, DType::kFloat64).outputs[0]));
  const int64_t height = output(0), width = output(1), depth = groups * filters;
  const double *a = first.data(), *b = second.data();
  double* sum = result.data();
  for (int64_t pixel = 0; pixel < batch * height * width; ++pixel) {
    for (int64_t tap = 0; tap < taps[0] * taps[1]; ++tap) {
      const int64_t row = pixel / width % height * stride[0] + tap / taps[1] * dilation[0] - before[0];
      const int64_t column = pixel % width * stride[1] + tap % taps[1] * dilation[1] - before[1];
      if (row < 0 || row >= image[0] || column < 0 || column >= image[1]) continue;
      const int64_t source = (pixel / (height * width) * image[0] + row) * image[1] + column;
      for (int64_t c = 0; c < groups * channels; ++c) {
        const int64_t x = source * groups * channels + c, filter = c / channels * filters;
        int64_t w = (tap * channels + c % channels) * depth + filter, y = pixel * depth + filter;
        for (const int64_t end = y + filters; y < end; ++y, ++w) {
          if (kind == KernelKind::kConv) sum[y] += a[x] * b[w];
          if (kind == KernelKind::kConvInputGrad) sum[x] += a[y] * b[w];
          if (kind == KernelKind::kConvFilterGrad) sum[w] += a[x] * b[y];
        }
      }
    }
  }
  return result;
}

std::size_t count_of(const ir::Access& access) { return access.shape[0] * access.strides[0]; }

}  // namespace headrace::testing
