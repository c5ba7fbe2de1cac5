#include "ops/window.h"

#include <algorithm>

namespace headrace::rules {

Window::Window(const Node& node) : is_channels_first_(is_channels_first(node)) {
  window_.stride = spatial(node, "strides");
  if (node.attrs().contains("ksize")) window_.size = spatial(node, "ksize");
  if (node.attrs().contains("dilations")) window_.dilation = spatial(node, "dilations");

  const auto& padding = node.attr<std::string>("padding");
  const bool may_be_explicit = node.attrs().contains("explicit_paddings");
  const Ints amounts = may_be_explicit ? node.attr<Ints>("explicit_paddings") : Ints();
  pads_to_same_ = padding == "SAME";
  if (pads_to_same_ || padding == "VALID") {
    if (!amounts.empty()) fail_value("explicit_paddings needs the padding EXPLICIT, not {}", padding);
    return;
  }
  if (padding != "EXPLICIT" || !may_be_explicit) fail_value("padding cannot be '{}'; use SAME or VALID", padding);
  const int height = is_channels_first_ ? 4 : 2;
  const int channels = is_channels_first_ ? 2 : 6;
  if (amounts.size() != 8 || std::ranges::min(amounts) < 0 ||
      (amounts[0] | amounts[1] | amounts[channels] | amounts[channels + 1]) != 0) {
    fail_value("explicit_paddings must be 8 sizes, with 0 for the batch and channels, not {}",
               Dims(amounts.begin(), amounts.end()));
  }
  padding_ = {{{amounts[height], amounts[height + 1]}, {amounts[height + 2], amounts[height + 3]}}};
}

std::array<std::int64_t, 2> Window::spatial(const Node& node, std::string_view attr) const {
  const auto& values = node.attr<Ints>(attr);
  const int height = is_channels_first_ ? 2 : 1;
  if (values.size() != 4 || std::ranges::min(values) < 1 || std::ranges::max(values) > INT32_MAX || values[0] != 1 ||
      values[is_channels_first_ ? 1 : 3] != 1) {
    fail_value("{} must be 4 positive sizes, with 1 for the batch and channels, not {}", attr,
               Dims(values.begin(), values.end()));
  }
  return {values[height], values[height + 1]};
}

std::pair<Dim, Dim> Window::fit(int axis, const Dim& extent, const Dim& size) const {
  if (size < 1) fail_value("a filter cannot have a height or width of 0");
  const std::int64_t stride = window_.stride[axis];
  const Dim reach = (size - 1) * window_.dilation[axis] + 1;
  if (pads_to_same_) {
    const Dim count = (extent + stride - 1) / stride;
    return {count, std::max((count - 1) * stride + reach - extent, Dim(0)) / 2};
  }
  const Dim padded = extent + padding_[axis][0] + padding_[axis][1];
  if (padded < reach) fail_value("a window of size {} does not fit in an image of size {}", reach, padded);
  return {(padded - reach) / stride + 1, padding_[axis][0]};
}

Window::Sweep Window::sweep(const Dims& image, const Dim& height, const Dim& width) const {
  Sweep sweep{window_};
  std::tie(sweep.output_size[0], sweep.window.padding[0]) = fit(0, image[1], height);
  std::tie(sweep.output_size[1], sweep.window.padding[1]) = fit(1, image[2], width);
  return sweep;
}

PartialShape Window::output_shape(const PartialShape& image, std::int64_t height, std::int64_t width,
                                  std::int64_t channels) const {
  const auto extent = [&](int axis, std::int64_t size) {
    if (pads_to_same_ && size == kUnknown) size = 1;
    return image[axis + 1] == kUnknown || size == kUnknown ? kUnknown : fit(axis, image[axis + 1], size).first.pin();
  };
  if (is_channels_first_) return {image[0], channels, extent(0, height), extent(1, width)};
  return {image[0], extent(0, height), extent(1, width), channels};
}

PartialShape Window::image_shape(const Inference& op, int input) const {
  const PartialShape shape = op.input_of_rank(input, 4);
  return is_channels_first_ ? PartialShape{shape[0], shape[2], shape[3], shape[1]} : shape;
}

Value Window::image(Lowering& op, int input) const {
  const Value x = input_of_rank(op, input, 4);
  return is_channels_first_ ? op.builder().transpose(x, {0, 2, 3, 1}) : x;
}

Dims Window::image_shape(Lowering& op, int static_input) const {
  static_list(op, static_input, 4);
  const Dims shape = static_shape(op, static_input);
  return is_channels_first_ ? Dims{shape[0], shape[2], shape[3], shape[1]} : shape;
}

void Window::set_image(Lowering& op, Value image) const {
  op.set_output(0, is_channels_first_ ? op.builder().transpose(image, {0, 3, 1, 2}) : image);
}

}  // namespace headrace::rules
