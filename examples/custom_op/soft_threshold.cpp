#include "soft_threshold.h"

#include <headrace/gradients.h>
#include <headrace/inference.h>
#include <headrace/kernel.h>
#include <headrace/math_ops.h>
#include <headrace/op_def.h>

#include <algorithm>

using namespace headrace;

namespace {

void infer(Inference& op) {
  if (!(op.attr<double>("threshold") >= 0)) throw ValueError("the threshold must be 0 or more");
  op.set_output(0, op.input(0));
}

// It adds ordinary ops, so it runs on every device and has a gradient itself.
void gradient(Backprop& op) {
  const Output x = op.input(0);
  op.set(0, op.grad() * cast(abs(x) > op.attr<double>("threshold"), x.dtype()));
}

template <class T>
T threshold_of(const KernelContext& context) {
  return static_cast<T>(context.node().attr<double>("threshold"));
}

template <class T>
void run_on_cpu(KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.allocate_output(0, x.shape());
  const T threshold = threshold_of<T>(context);
  std::ranges::transform(x.values<T>(), y.values<T>().begin(), [=](T element) { return shrink(element, threshold); });
}

const OpFamily family([] {
  define_op("SoftThreshold(x: T) -> (y: T) {T: float32|float64; threshold: float}",
            {.infer = infer, .gradient = gradient});
  register_kernel("SoftThreshold", "CPU", run_on_cpu<float>, {{"T", {DType::kFloat32}}});
  register_kernel("SoftThreshold", "CPU", run_on_cpu<double>, {{"T", {DType::kFloat64}}});
});

}  // namespace

Output soft_threshold(const Operand& x, double threshold, std::string_view name) {
  return apply_op("SoftThreshold", {x}, {{"threshold", threshold}}, name);
}

void register_soft_threshold_on_gpu(decltype(&shrink_on_cuda) launch) {
  const auto run_on_gpu = [launch](KernelContext& context) {
    const Tensor& x = context.input(0);
    Tensor& y = context.allocate_output(0, x.shape());
    if (x.count() == 0) return;
    launch(x.values<float>().data(), y.values<float>().data(), x.count(), threshold_of<float>(context),
           context.stream());
  };
  register_kernel("SoftThreshold", "GPU", run_on_gpu, {{"T", {DType::kFloat32}}});
}
