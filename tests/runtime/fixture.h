#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "headrace/control_flow.h"
#include "headrace/ops.h"
#include "headrace/queue.h"
#include "headrace/scopes.h"
#include "headrace/session.h"
#include "headrace/variables.h"
#include "support/fake_gpu.h"

namespace headrace {

using Floats = std::vector<float>;
using Ints = std::vector<int>;
using Outputs = std::vector<Output>;
inline constexpr DType kFloat = DType::kFloat32;
inline constexpr DType kInt = DType::kInt32;

// A graph of its own, and a machine with some fake GPUs.
class RuntimeTest : public testing::Test {
 protected:
  explicit RuntimeTest(int gpu_count) : gpus(gpu_count) {
    config.warning_sink = [](std::string_view) {};
  }

  // Made on first use, from `config`.
  Session& session() {
    if (!session_) session_.emplace(graph, config);
    return *session_;
  }
  void initialize() { session().run(global_variables_initializer()); }
  Floats floats(Output fetch, const Feeds& feeds = {}) { return session().run(fetch, feeds).to_vector<float>(); }
  float number(Output fetch, const Feeds& feeds = {}) { return session().run(fetch, feeds).cast(kFloat).item<float>(); }
  // Each fetch as a number.
  Floats numbers(const Outputs& fetches, const Feeds& feeds = {}, const std::vector<Node*>& targets = {}) {
    Floats values;
    for (const Tensor& result : session().run(fetches, feeds, targets))
      values.push_back(result.cast(kFloat).item<float>());
    return values;
  }
  RunMetadata measure(const Outputs& fetches, const Feeds& feeds = {}, const std::vector<Node*>& targets = {}) {
    RunMetadata metadata;
    session().run(fetches, feeds, targets, {}, &metadata);
    return metadata;
  }

  FakeGpus gpus;
  Graph graph;
  ConfigProto config;

 private:
  Scope default_ = as_default(graph);
  std::optional<Session> session_;
};

// Runs with no GPU, and with one that is the default device.
class OnEachDevice : public RuntimeTest, public testing::WithParamInterface<int> {
 protected:
  OnEachDevice() : RuntimeTest(GetParam()) {}
};

#define TEST_ON_EACH_DEVICE(Suite)                         \
  using Suite = OnEachDevice;                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(0, 1), \
                           [](const auto& test) { return test.param ? "FakeGpu" : "Cpu"; })

inline testing::AssertionResult fails_with(Code code, std::string_view words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

#define EXPECT_FAILS(statement, code, words) EXPECT_TRUE(fails_with(Code::code, words, [&] { statement; }))

// The same number, by way of an opaque op, so that whatever uses it is in a later segment.
inline Output later(Output x) { return x * cast(size(where(ones_like(reshape(x, {1})))), x.dtype()); }

inline Output after(const std::vector<Node*>& nodes, const Operand& value) {
  const Scope ordered = control_dependencies(nodes);
  return identity(value);
}

}  // namespace headrace
