// Max and average pooling, with their gradients.
#include "ops/window.h"

namespace headrace::rules {
namespace {

void infer_pool(Inference& op) {
  const Window window(op.node());
  const PartialShape image = window.image_shape(op, 0);
  op.set_output(0, window.output_shape(image, window.size()[0], window.size()[1], image[3]));
}

Window::Sweep sweep_of(const Window& window, const Dims& image) {
  return window.sweep(image, window.size()[0], window.size()[1]);
}

Dims pooled_shape(const Dims& image, const Window::Sweep& sweep) {
  return {image[0], sweep.output_size[0], sweep.output_size[1], image[3]};
}

// Applies another pooling op with this node's window.
Output alike(Backprop& op, std::string_view name, const std::vector<Operand>& operands) {
  return apply_op(name, operands, op.node().attrs());
}

void lower_max_pool(Lowering& op) {
  const Window window(op.node());
  const Value x = window.image(op, 0);
  const auto sweep = sweep_of(window, x.shape());
  window.set_image(op, op.builder().pool(MapOp::kMax, x, sweep.window, sweep.output_size));
}

void infer_max_pool_grad(Inference& op) {
  infer_pool(op);
  merge_shapes(op.node().output().shape(), op.input(2));
  op.set_output(0, op.input_of_rank(0, 4));
}

void lower_max_pool_grad(Lowering& op) {
  const Window window(op.node());
  const Value x = window.image(op, 0);
  const Value dy = window.image(op, 2);
  const auto sweep = sweep_of(window, x.shape());
  require_shape(dy, pooled_shape(x.shape(), sweep));
  window.set_image(op, op.builder().max_pool_grad(x, dy, sweep.window));
}

void lower_max_pool_grad_grad(Lowering& op) {
  const Window window(op.node());
  const Value x = window.image(op, 0);
  const Value values = window.image(op, 2);
  require_shape(values, x.shape());
  const auto sweep = sweep_of(window, x.shape());
  window.set_image(op, op.builder().max_pool_select(x, values, sweep.window, sweep.output_size));
}

// MaxPoolGrad and MaxPoolGradGrad are linear in input 2, each the other's transpose, and flat in input 0.
void max_pool_transpose(Backprop& op, std::string_view other) {
  if (op.wants(0)) op.set(0, zeros_like(op.input(0)));
  if (op.wants(2)) op.set(2, alike(op, other, {op.input(0), op.input(1), op.grad()}));
}

// Divides by the number of image elements under each window. Padding does not count.
Value averaged(Lowering& op, Value sums, const Dims& image, const Window::Sweep& sweep) {
  if (op.node().attr<std::string>("padding") == "VALID") {
    return sums / static_cast<double>(sweep.window.size[0] * sweep.window.size[1]);
  }
  const Value ones = op.builder().broadcast(scalar_like(sums, 1), {1, image[1], image[2], 1});
  return sums / op.builder().pool(MapOp::kAdd, ones, sweep.window, sweep.output_size);
}

void lower_avg_pool(Lowering& op) {
  const Window window(op.node());
  const Value x = widened(window.image(op, 0));
  const auto sweep = sweep_of(window, x.shape());
  const Value sums = op.builder().pool(MapOp::kAdd, x, sweep.window, sweep.output_size);
  window.set_image(op, cast_to(averaged(op, sums, x.shape(), sweep), op.node().output().dtype()));
}

void infer_avg_pool_grad(Inference& op) {
  Window(op.node()).image_shape(op, 1);
  op.set_output(0, merge_shapes(op.input_as_shape(0), PartialShape::of_rank(4)));
}

void lower_avg_pool_grad(Lowering& op) {
  const Window window(op.node());
  const Dims image = window.image_shape(op, 0);
  const Value dy = widened(window.image(op, 1));
  const auto sweep = sweep_of(window, image);
  require_shape(dy, pooled_shape(image, sweep));
  const Value dx = op.builder().sum_pool_grad(averaged(op, dy, image, sweep), sweep.window, image);
  window.set_image(op, cast_to(dx, op.node().output().dtype()));
}

std::string signature(std::string_view head, std::string_view types = "floating") {
  return fmt::format(
      "{} -> (output: T) {{ksize: ints; strides: ints; padding: string; data_format: string = 'NHWC'; T: {}}}", head,
      types);
}

const OpFamily family([] {
  define_op(signature("MaxPool(input: T)", "numeric"),
            {kNoTraits, infer_pool,
             [](Backprop& op) {
               op.set(0, alike(op, "MaxPoolGrad", {op.input(0), op.output(), op.grad()}));
             },
             lower_max_pool});
  define_op(signature("MaxPoolGrad(orig_input: T, orig_output: T, grad: T)"),
            {kNoTraits, infer_max_pool_grad, [](Backprop& op) { max_pool_transpose(op, "MaxPoolGradGrad"); },
             lower_max_pool_grad});
  define_op(
      signature("MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T)"),
      {kNoTraits, infer_pool, [](Backprop& op) { max_pool_transpose(op, "MaxPoolGrad"); }, lower_max_pool_grad_grad});
  define_op(signature("AvgPool(value: T)"), {kNoTraits, infer_pool,
                                             [](Backprop& op) {
                                               op.set(0, alike(op, "AvgPoolGrad", {shape(op.input(0)), op.grad()}));
                                             },
                                             lower_avg_pool});
  define_op(signature("AvgPoolGrad(orig_input_shape: static int32, grad: T)"),
            {kNoTraits, infer_avg_pool_grad, [](Backprop& op) { op.set(1, alike(op, "AvgPool", {op.grad()})); },
             lower_avg_pool_grad});
});

}  // namespace
}  // namespace headrace::rules
