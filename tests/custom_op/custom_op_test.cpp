#include <gmock/gmock.h>

#include "headrace/gradients.h"
#include "headrace/kernel.h"
#include "headrace/op_def.h"
#include "runtime/fixture.h"
#include "soft_threshold.h"

namespace headrace {
namespace {

using testing::HasSubstr;

std::atomic<int> gpu_launches = 0;

const OpFamily family([] {
  register_soft_threshold_on_gpu([](const float* x, float* y, std::int64_t count, float threshold, void* stream) {
    ++gpu_launches;
    FakeGpus::launch(stream, [=] { std::transform(x, x + count, y, [=](float v) { return shrink(v, threshold); }); });
  });
});

TEST_ON_EACH_DEVICE(CustomOp);

TEST_P(CustomOp, RunsBetweenCompiledOpsWithItsGradient) {
  const Output x = placeholder(kFloat, {kUnknown});
  const Output y = square(soft_threshold(x * 2, 1));
  const Output first = gradients(y, {x})[0], second = gradients(first, {x})[0];
  const Feeds feeds{{x, Tensor{-2.F, -0.25F, 0.5F, 1.5F}}};
  gpu_launches = 0;
  EXPECT_EQ(floats(y, feeds), (Floats{9, 0, 0, 4}));
  EXPECT_EQ(gpu_launches, GetParam());
  EXPECT_EQ(floats(first, feeds), (Floats{-12, 0, 0, 8}));
  EXPECT_EQ(floats(second, feeds), (Floats{8, 0, 0, 8}));
  EXPECT_EQ(floats(y, {{x, Tensor(kFloat, {0})}}), Floats{});
}

TEST_P(CustomOp, RulesApplyAsTheGraphIsBuilt) {
  EXPECT_EQ(soft_threshold(placeholder(kFloat, {kUnknown, 3}), 1).shape(), (PartialShape{kUnknown, 3}));
  EXPECT_THROW(soft_threshold(1.0, -1), ValueError);
  EXPECT_THROW(soft_threshold(placeholder(kInt, {}), 1), TypeError);
}

struct CustomOpPlacement : RuntimeTest {
  CustomOpPlacement() : RuntimeTest(2) {}
  const Output narrow = constant({3.0}), wide = cast(narrow, DType::kFloat64);
};

TEST_F(CustomOpPlacement, FollowsRequestsAndTheTypesOfItsKernels) {
  std::string log;
  config.log_device_placement = true;
  config.log_sink = [&](std::string_view text) { log += text; };
  Outputs fetches{soft_threshold(narrow, 1, "free"), soft_threshold(wide, 1, "wide")};
  const Scope second_gpu = device("/gpu:1");
  fetches.insert(fetches.end(), {soft_threshold(narrow, 2, "asked"), soft_threshold(wide, 2, "refused")});
  EXPECT_EQ(numbers(fetches), (Floats{2, 2, 1, 1}));
  for (const auto& [node, place] : std::map<std::string, std::string>{
           {"free", "GPU:0"}, {"wide", "CPU:0"}, {"asked", "GPU:1"}, {"refused", "CPU:0"}}) {
    EXPECT_THAT(log, HasSubstr(node + ": (SoftThreshold): /job:localhost/replica:0/task:0/device:" + place));
  }
}

TEST_F(CustomOpPlacement, StrictPlacementRefusesATypeWithoutAKernel) {
  config.allow_soft_placement = false;
  const Scope on_gpu = device("/gpu:0");
  EXPECT_FAILS(floats(soft_threshold(wide, 1, "refused")), kInvalidArgument, "refused");
}

TEST(KernelRegistry, RefusesKernelsThatCouldNotBeChosen) {
  const auto kernel = [](KernelContext&) {};
  EXPECT_FAILS(register_kernel("SoftThreshold", "GPU", kernel), kAlreadyExists, "already has a GPU kernel");
  EXPECT_FAILS(register_kernel("SoftThreshold", "CPU", kernel, {{"T", {kInt, kFloat}}}), kAlreadyExists, "these types");
  EXPECT_FAILS(register_kernel("SoftThreshold", "GPU", kernel, {{"U", {kInt}}}), kInvalidArgument, "attribute 'U'");
  EXPECT_FAILS(register_kernel("SoftThreshold", "TPU", kernel), kInvalidArgument, "TPU");
  EXPECT_FAILS(register_kernel("Exp", "CPU", kernel), kInvalidArgument, "would never run");
}

}  // namespace
}  // namespace headrace
