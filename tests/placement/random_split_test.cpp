// Placement never changes a result.
#include <algorithm>
#include <random>

#include "../runtime/fixture.h"
#include "headrace/gradients.h"
#include "headrace/placement.h"

namespace headrace {
namespace {

// Values of shape [rows, 4], each built under a random request.
class RandomGraph {
 public:
  // Without `has_state` there are no variables, branches or loops.
  RandomGraph(unsigned seed, bool has_state) : random_(seed) {
    const Scope in_graph = as_default(graph);
    values_ = {input = placeholder(kFloat, {kUnknown, 4})};
    for (int i = 0; i < 16; ++i) {
      const Scope somewhere = any_device();
      values_.push_back(has_state && below(3) == 0 ? stateful_op() : plain_op());
    }
    fetches = {values_.back(), pick(), pick()};
    initializer = global_variables_initializer();
  }

  Graph graph;
  Output input;
  Outputs fetches;
  std::vector<Node*> updates;
  Node* initializer = nullptr;

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  Scope any_device() { return device(std::array{"/cpu:0", "/gpu:0", "/gpu:1", ""}[below(4)]); }
  Output pick() { return values_[values_.size() - 1 - below(std::min<std::size_t>(values_.size(), 5))]; }

  Output plain_op() {
    const Output x = pick(), y = pick();
    switch (below(7)) {
      case 0:
        return tanh(x + y);
      case 1:
        return x * sigmoid(y) + constant(Floats{0.5F, -0.5F, 0.25F, 0});
      case 2:
        return tanh(matmul(x, matmul(transpose(y), x)) / 8);
      case 3:
        return x - reduce_mean(y, 0);
      case 4:
        return reshape(reshape(x, {-1}), shape(y)) + ones_like(y);
      case 5:
        return gather(x, Ints{3, 0, 1, 1}, 1);
      default:
        return x * sigmoid(cast(size(where(ones_like(y))), kFloat));
    }
  }

  Output stateful_op() {
    const Output x = pick(), y = pick();
    switch (below(4)) {
      case 0: {
        const Variable& bias = variables_.emplace_back(random_uniform({4}, -1, 1, kFloat, 1 + below(100)));
        const Output sum = tanh(x + bias);
        updates.push_back(bias.assign_sub(gradients(sum, {bias.value()})[0] * 0.1).node);
        return sum;
      }
      case 1: {
        if (variables_.empty()) variables_.emplace_back(Floats(4, 0.5F));
        const Output written = variables_[below(variables_.size())].assign_add(reduce_mean(x, 0));
        const Scope elsewhere = any_device();
        return tanh(y * written);
      }
      case 2: {
        const auto branch = [&](Output value) {
          return std::function<Output()>([this, value] {
            const Scope elsewhere = any_device();
            return tanh(value);
          });
        };
        return cond(size(x) > 8, branch(x), branch(y));
      }
      default: {
        const auto body = [&](const Outputs& state) {
          const Output count = state[0] + 1;
          const Scope elsewhere = any_device();
          return Outputs{count, tanh(state[1] + y)};
        };
        return while_loop([](const Outputs& state) { return state[0] < 2; }, body, {constant(0), x},
                          {.shape_invariants = {{}, PartialShape::unknown()}})[1] +
               zeros_like(x);
      }
    }
  }

  std::mt19937 random_;
  Outputs values_;
  std::vector<Variable> variables_;
};

Tensor batch(int rows, unsigned seed) {
  std::mt19937 random(seed);
  Tensor tensor(kFloat, {rows, 4});
  for (float& value : tensor.values<float>()) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return tensor;
}

const LogSink kSilence = [](std::string_view) {};

TEST(RandomSplit, GivesTheResultOfOneDevice) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const FakeGpus gpus(2, seed);
    const RandomGraph model(seed, /*has_state=*/true);
    Session alone(model.graph, {.device_count = {{"GPU", 0}}, .warning_sink = kSilence});
    Session split(model.graph, {.placement_options = {.cost_based = seed % 4 == 0}, .warning_sink = kSilence});
    for (Session* session : {&alone, &split}) session->run(model.initializer);
    // A size that repeats is captured and replayed.
    for (const int rows : {3, 3, 3, 3, 2}) {
      const Feeds feeds{{model.input, batch(rows, seed)}};
      const auto expected = alone.run(model.fetches, feeds, model.updates);
      const auto found = split.run(model.fetches, feeds, model.updates);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(found[i].shape(), expected[i].shape()) << "seed " << seed;
        const Floats want = expected[i].to_vector<float>(), got = found[i].to_vector<float>();
        for (std::size_t j = 0; j < want.size(); ++j) ASSERT_NEAR(got[j], want[j], 1e-5) << "seed " << seed;
      }
    }
  }
}

TEST(RandomSplit, MakesTheCopiesThatTheReportLists) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const FakeGpus gpus(2, seed);
    const RandomGraph model(seed, /*has_state=*/false);
    Session session(model.graph, {.warning_sink = kSilence});
    RunMetadata metadata;
    session.run(model.fetches, {{model.input, batch(3, seed)}}, {}, {}, &metadata);
    const PlacementReport report = session.placement(model.fetches, {model.input});
    EXPECT_EQ(std::ranges::count(report.copies, CopyKind::kEachRun, &DeviceCopy::kind), metadata.device_copies)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace headrace
