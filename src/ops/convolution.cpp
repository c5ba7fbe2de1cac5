// Convolutions in their three directions, and the bias that follows one.
#include "ops/window.h"

namespace headrace::rules {
namespace {

// A forward op, whose backward ops are its name followed by "BackpropInput" and "BackpropFilter".
struct Convolution {
  const char* name;
  // The filter is [height, width, channels, multiplier], and each channel is a group of its own.
  bool is_depthwise;

  Output forward(Backprop& op, Output x, Output filter) const { return apply_op(name, {x, filter}, op.node().attrs()); }
  Output input_gradient(Backprop& op, Output input_shape, Output filter, Output dy) const {
    return apply_op(std::string(name) + "BackpropInput", {input_shape, filter, dy}, op.node().attrs());
  }
  Output filter_gradient(Backprop& op, Output x, Output filter_shape, Output dy) const {
    return apply_op(std::string(name) + "BackpropFilter", {x, filter_shape, dy}, op.node().attrs());
  }

  // Whether a filter of this depth suits an image with these channels.
  bool fits(const Dim& channels, const Dim& depth) const {
    return channels == depth || (!is_depthwise && depth > 0 && channels > 0 && channels % depth == 0);
  }

  // The filter's shape as the convolution primitive has it.
  Dims grouped(const Dims& image, const Dims& filter) const {
    if (!fits(image[3], filter[2])) fail_value("a filter of shape {} does not fit {} channels", filter, image[3]);
    return is_depthwise ? Dims{filter[0], filter[1], 1, filter[2] * filter[3]} : filter;
  }
};

void infer_forward(Inference& op, const Convolution& def) {
  const Window window(op.node());
  const PartialShape image = window.image_shape(op, 0);
  const PartialShape filter = op.input_of_rank(1, 4);
  if (image[3] != kUnknown && filter[2] != kUnknown && !def.fits(image[3], filter[2])) {
    fail_value("a filter of shape {} does not fit an input of shape {}", filter, op.input(0));
  }
  std::int64_t channels = filter[3];
  if (def.is_depthwise && channels != kUnknown) channels = filter[2] == kUnknown ? kUnknown : filter[2] * channels;
  op.set_output(0, window.output_shape(image, filter[0], filter[1], channels));
}

void infer_backward(Inference& op, int sizes_input) {
  const Window checked(op.node());
  op.input_of_rank(1 - sizes_input, 4);
  op.input_of_rank(2, 4);
  op.set_output(0, merge_shapes(op.input_as_shape(sizes_input), PartialShape::of_rank(4)));
}

void lower_forward(Lowering& op, const Convolution& def) {
  const Window window(op.node());
  const Value x = window.image(op, 0);
  const Value given = input_of_rank(op, 1, 4);
  const Value filter = op.builder().reshape(given, def.grouped(x.shape(), given.shape()));
  const auto sweep = window.sweep(x.shape(), filter.dim(0), filter.dim(1));
  window.set_image(op, op.builder().conv(x, filter, sweep.window, sweep.output_size));
}

// The window of the convolution whose output's gradient is `dy`.
ir::SymbolicWindow window_behind(const Window& window, const Dims& image, const Dims& filter, Value dy) {
  const auto sweep = window.sweep(image, filter[0], filter[1]);
  require_shape(dy, {image[0], sweep.output_size[0], sweep.output_size[1], filter[3]});
  return sweep.window;
}

void lower_input_gradient(Lowering& op, const Convolution& def) {
  const Window window(op.node());
  const Dims image = window.image_shape(op, 0);
  const Value given = input_of_rank(op, 1, 4);
  const Value filter = op.builder().reshape(given, def.grouped(image, given.shape()));
  const Value dy = window.image(op, 2);
  window.set_image(op,
                   op.builder().conv_input_grad(dy, filter, window_behind(window, image, filter.shape(), dy), image));
}

void lower_filter_gradient(Lowering& op, const Convolution& def) {
  const Window window(op.node());
  const Value x = window.image(op, 0);
  static_list(op, 1, 4);
  const Dims given = static_shape(op, 1);
  const Dims filter = def.grouped(x.shape(), given);
  const Value dy = window.image(op, 2);
  const Value gradient = op.builder().conv_filter_grad(x, dy, window_behind(window, x.shape(), filter, dy), filter);
  op.set_output(0, op.builder().reshape(gradient, given));
}

// Each direction is linear in both of its tensors, so its gradients are the other two directions.
void define_convolution(const Convolution& def) {
  const auto signature = [&](std::string_view rest) {
    return fmt::format(
        "{}{} -> (output: T) {{T: floating; strides: ints; {}padding: string; explicit_paddings: ints = [];"
        " data_format: string = 'NHWC'; dilations: ints = [1, 1, 1, 1]}}",
        def.name, rest, def.is_depthwise ? "" : "use_cudnn_on_gpu: bool = true; ");
  };
  define_op(signature("(input: T, filter: T)"),
            {kContraction, [def](Inference& op) { infer_forward(op, def); },
             [def](Backprop& op) {
               if (op.wants(0)) op.set(0, def.input_gradient(op, shape(op.input(0)), op.input(1), op.grad()));
               if (op.wants(1)) op.set(1, def.filter_gradient(op, op.input(0), shape(op.input(1)), op.grad()));
             },
             [def](Lowering& op) { lower_forward(op, def); }});
  define_op(signature("BackpropInput(input_sizes: static int32, filter: T, out_backprop: T)"),
            {kContraction, [](Inference& op) { infer_backward(op, 0); },
             [def](Backprop& op) {
               if (op.wants(1)) op.set(1, def.filter_gradient(op, op.grad(), shape(op.input(1)), op.input(2)));
               if (op.wants(2)) op.set(2, def.forward(op, op.grad(), op.input(1)));
             },
             [def](Lowering& op) { lower_input_gradient(op, def); }});
  define_op(signature("BackpropFilter(input: T, filter_sizes: static int32, out_backprop: T)"),
            {kContraction, [](Inference& op) { infer_backward(op, 1); },
             [def](Backprop& op) {
               if (op.wants(0)) op.set(0, def.input_gradient(op, shape(op.input(0)), op.grad(), op.input(2)));
               if (op.wants(2)) op.set(2, def.forward(op, op.input(0), op.grad()));
             },
             [def](Lowering& op) { lower_filter_gradient(op, def); }});
}

int channel_axis(const Node& node, int rank) { return normalize_axis(is_channels_first(node) ? 1 : -1, rank); }

std::int64_t channels_of(const Inference& op) {
  const PartialShape& shape = op.input(0);
  is_channels_first(op.node());
  return shape.has_rank() ? shape[channel_axis(op.node(), shape.rank())] : kUnknown;
}

void infer_bias_add(Inference& op) {
  const auto bias = op.input_of_rank(1, 1).merged_with({channels_of(op)});
  if (!bias) fail_value("a bias of shape {} does not fit a value of shape {}", op.input(1), op.input(0));
  if (!op.input(0).has_rank()) return;
  Ints extents = op.input(0).extents();
  extents[channel_axis(op.node(), op.input(0).rank())] = (*bias)[0];
  op.set_output(0, extents);
}

void bias_add_gradient(Backprop& op) {
  op.set(0, op.grad());
  if (op.wants(1)) op.set(1, apply_op("BiasAddGrad", {op.grad()}, op.node().attrs()));
}

void lower_bias_add(Lowering& op) {
  const Value x = op.input(0);
  const int axis = channel_axis(op.node(), x.rank());
  require_shape(op.input(1), {x.dim(axis)});
  Dims along_axis(x.rank() - axis, 1);
  along_axis[0] = x.dim(axis);
  op.set_output(0, x + op.builder().reshape(op.input(1), along_axis));
}

void bias_add_grad_gradient(Backprop& op) {
  op.set(0, apply_op("BiasAdd", {zeros_like(op.input(0)), op.grad()}, op.node().attrs()));
}

void lower_bias_add_grad(Lowering& op) {
  const Value dy = op.input(0);
  const int channels = channel_axis(op.node(), dy.rank());
  ir::Axes others;
  for (int axis = 0; axis < dy.rank(); ++axis) {
    if (axis != channels) others.push_back(axis);
  }
  op.set_output(0, op.builder().reduce(MapOp::kAdd, dy, others));
}

const OpFamily family([] {
  define_convolution({"Conv2D", false});
  define_convolution({"DepthwiseConv2dNative", true});
  define_op("BiasAdd(value: T, bias: T) -> (output: T) {T: numeric; data_format: string = 'NHWC'}",
            {kNoTraits, infer_bias_add, bias_add_gradient, lower_bias_add});
  define_op("BiasAddGrad(out_backprop: T) -> (output: T) {T: numeric; data_format: string = 'NHWC'}",
            {kNoTraits, [](Inference& op) { op.set_output(0, {channels_of(op)}); }, bias_add_grad_gradient,
             lower_bias_add_grad});
});

}  // namespace
}  // namespace headrace::rules
