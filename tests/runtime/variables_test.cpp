#include <random>
#include <thread>

#include "fixture.h"

namespace headrace {
namespace {

TEST_ON_EACH_DEVICE(Variables);

Output replace(const Variable& variable, Output value) {
  return apply_op("Assign", {variable.ref(), value}, {{"validate_shape", false}});
}

TEST_P(Variables, StartUninitializedInEachSession) {
  const Variable v(1.0F, {.name = "v"});
  for (const Output use : {v.value(), v + 1, v.assign_add(1), where(v)}) {
    EXPECT_FAILS(session().run(use), kFailedPrecondition, "uninitialized value v");
  }
  EXPECT_EQ(number(v.is_initialized()), 0);
  initialize();
  EXPECT_EQ(numbers({v.is_initialized(), v}), (Floats{1, 1}));
  EXPECT_FAILS(Session(graph, config).run(v), kFailedPrecondition, "uninitialized value v");
}

TEST_P(Variables, AReadSeesTheLastWriteThatItDependsOn) {
  const Variable v(1.0F);
  initialize();
  const Output first = v.assign_add(10);
  const Output second = v.assign_add(100);
  EXPECT_EQ(numbers({v * 1, after({first.node}, v), after({second.node}, v), first, second, v}),
            (Floats{1, 11, 111, 11, 111, 111}));
}

TEST_P(Variables, ASwapWorksWithinAndAcrossSegments) {
  const Variable a(1.0F), b(2.0F);
  initialize();
  EXPECT_EQ(numbers({a, b}, {}, {a.assign(b).node, b.assign(a).node}), (Floats{2, 1}));
  EXPECT_EQ(numbers({a, b}, {}, {a.assign(b).node, b.assign(later(constant(1.0F)) * a).node}), (Floats{1, 2}));
}

TEST_P(Variables, AnInitializerFollowsThoseThatItReads) {
  const Output start = placeholder(kFloat, {});
  const Variable a(start), b(a * 2), c(later(b) + a);
  Node* init = global_variables_initializer();
  EXPECT_EQ(numbers({a, b, c}, {{start, 1.0F}}, {init}), (Floats{1, 2, 3}));
  EXPECT_EQ(numbers({a, b, c}, {{start, 2.0F}}, {init}), (Floats{2, 4, 6}));
}

TEST_P(Variables, KeepNeitherAFeedNorAConstant) {
  const Output x = placeholder(kFloat, {2});
  const Variable fed(x), fixed(Floats{1, 2});
  Tensor value = Floats{3, 4};
  for (int round = 0; round < 2; ++round) {
    session().run(global_variables_initializer(), {{x, value}});
    EXPECT_EQ(floats(fed.assign_add(fixed.assign_add(Floats{1, 1}))), (Floats{5, 7}));
  }
  EXPECT_EQ(value.to_vector<float>(), (Floats{3, 4}));
}

TEST_P(Variables, MayChangeShapeOrBeFed) {
  const Variable v(Floats{1}, {.validate_shape = false});
  initialize();
  const Output grow = replace(v, concat({v, v + 1}, 0));
  EXPECT_EQ(floats(grow), (Floats{1, 2}));
  EXPECT_EQ(numbers({size(v), size(after({grow.node}, v))}), (Floats{2, 4}));
  EXPECT_EQ(floats(v * 2, {{v.ref(), Floats{5}}}), Floats{10});
  EXPECT_EQ(floats(v * 2, {{v.value(), Floats{6}}}), Floats{12});
  EXPECT_FAILS(session().run(grow, {{v.ref(), Floats{5}}}), kInvalidArgument, "which is fed");
  EXPECT_EQ(floats(v), (Floats{1, 2, 2, 3}));
}

TEST_P(Variables, MayGiveAShape) {
  const Variable extents(Ints{2});
  initialize();
  const Output write = extents.assign_add(Ints{1});
  EXPECT_EQ(numbers({size(fill(extents, 1)), size(fill(write, 1))}, {}, {extents.assign_add(Ints{5}).node}),
            (Floats{2, 3}));
}

TEST_P(Variables, AFailedRunWritesNothingThatDependsOnTheFailure) {
  const Output index = placeholder(kInt, {});
  const Variable v(1.0F), grown(Floats{1}, {.validate_shape = false}), elsewhere(1.0F);
  initialize();
  const Output picked = gather(constant(Floats{5, 6}), index, 0, "pick");
  for (const Output write :
       {v.assign_add(picked), replace(grown, stack({picked, picked})), elsewhere.assign(later(picked))}) {
    EXPECT_FAILS(session().run(write.node, {{index, 7}}), kInvalidArgument, "'pick'");
  }
  EXPECT_EQ(numbers({v, grown, elsewhere}), (Floats{1, 1, 1}));
  EXPECT_EQ(number(v.assign_add(picked), {{index, 1}}), 7);
}

TEST_P(Variables, ConcurrentUpdatesAreNeitherLostNorTorn) {
  const Variable up(zeros({500})), down(zeros({500}));
  const Output one = ones({500});
  const std::vector<Node*> orders[] = {{up.assign_add(one).node, down.assign_sub(one).node},
                                       {down.assign_sub(one).node, up.assign_add(one).node}};
  const Output imbalance = reduce_max(abs(up + down));
  initialize();
  Session& shared = session();
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&, t] {
        for (int i = 0; i < 40; ++i) {
          shared.run({}, {}, orders[t % 2]);
          EXPECT_EQ(shared.run(imbalance).item<float>(), 0);
          const Floats copy = shared.run(up).to_vector<float>();
          EXPECT_EQ(copy.front(), copy.back());
        }
      });
    }
  }
  EXPECT_EQ(floats(up), Floats(500, 160));
}

// Builds random reads and writes across devices, branches and segments, and works out the rule's answer as it goes.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) {
      const Scope placed = device(any_device());
      variables_.emplace_back(i + 1);
      versions_.push_back({i + 1});
    }
    values_.push_back({constant(1), 1, Ints(3)});
    for (int i = 0; i < 14; ++i) extend();
    for (const Value& value : values_) expect(value.output, value.expected);
    for (int i = 0; i < 3; ++i) expect(variables_[i], versions_[i].back());
  }

  Outputs fetches;
  Floats expected;

 private:
  struct Value {
    Output output;
    int expected;
    Ints seen;  // For each variable, the last write among its ancestors.
  };

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  const char* any_device() { return std::array{"/cpu:0", "/cpu:0", "/gpu:0", "/gpu:1"}[below(4)]; }
  void expect(Output output, int value) {
    fetches.push_back(output);
    expected.push_back(static_cast<float>(value));
  }

  void extend() {
    const Scope placed = device(any_device());
    Value next = values_[below(values_.size())];
    const Value other = values_[below(values_.size())];
    const Output x = next.output;
    const int index = below(3);
    const Variable& v = variables_[index];
    const int kind = below(4);
    const bool in_branch = below(4) == 0;
    const auto build = [&](const std::function<Output()>& op) {
      next.output = in_branch ? cond(x > -1, op, [&] { return x; }) : op();
    };
    if (kind == 0) {
      build([&] { return later(x) + other.output; });
      next.expected += other.expected;
      for (int i = 0; i < 3; ++i) next.seen[i] = std::max(next.seen[i], other.seen[i]);
    } else if (kind == 1) {
      build([&] { return x + v; });
      next.expected += versions_[index][next.seen[index]];
    } else {
      build([&] { return kind == 2 ? v.assign(x) : v.assign_add(x); });
      if (kind == 3) next.expected += versions_[index].back();
      next.seen[index] = static_cast<int>(versions_[index].size());
      versions_[index].push_back(next.expected);
      next.output = identity(next.output);
    }
    values_.push_back(next);
  }

  std::minstd_rand random_;
  std::vector<Variable> variables_;
  std::vector<Ints> versions_;
  std::vector<Value> values_;
};

struct VariableRule : RuntimeTest {
  VariableRule() : RuntimeTest(2) {}
};

TEST_F(VariableRule, HoldsForRandomPrograms) {
  for (unsigned seed = 1; seed <= 60; ++seed) {
    const Graph own;
    const Scope scope = as_default(own);
    const RandomProgram program(seed);
    config.device_count["GPU"] = static_cast<int>(seed % 3);
    Session fresh(own, config);
    fresh.run(global_variables_initializer());
    Floats actual;
    for (const Tensor& result : fresh.run(program.fetches)) actual.push_back(result.cast(kFloat).item<float>());
    ASSERT_EQ(actual, program.expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace headrace
