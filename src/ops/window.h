#pragma once

#include "ops/rules.h"

namespace headrace::rules {

// The attributes that convolution and pooling share, checked. Images are NHWC in here, whatever the node's format.
class Window {
 public:
  explicit Window(const Node& node);

  // Where the window goes on one image.
  struct Sweep {
    ir::SymbolicWindow window;
    std::array<Dim, 2> output_size;
  };

  // For pooling, the "ksize" attribute's height and width.
  const std::array<std::int64_t, 2>& size() const { return window_.size; }
  Sweep sweep(const Dims& image, const Dim& height, const Dim& width) const;
  // The result's shape, in the node's format, for an NHWC `image`. Any size may be unknown.
  PartialShape output_shape(const PartialShape& image, std::int64_t height, std::int64_t width,
                            std::int64_t channels) const;

  // Between the node's format and NHWC.
  PartialShape image_shape(const Inference& op, int input) const;
  Value image(Lowering& op, int input) const;
  Dims image_shape(Lowering& op, int static_input) const;
  void set_image(Lowering& op, Value image) const;

 private:
  // The output's extent and the padding in front, along the height (0) or the width (1).
  std::pair<Dim, Dim> fit(int axis, const Dim& extent, const Dim& size) const;
  std::array<std::int64_t, 2> spatial(const Node& node, std::string_view attr) const;

  bool is_channels_first_;
  bool pads_to_same_ = false;
  ir::SymbolicWindow window_;
  std::array<std::array<std::int64_t, 2>, 2> padding_{};
};

}  // namespace headrace::rules
