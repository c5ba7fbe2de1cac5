#include <thread>

#include "fixture.h"
#include "headrace/kernel.h"
#include "headrace/op_def.h"
#include "runtime/inspection.h"

namespace headrace {
namespace {

TEST_ON_EACH_DEVICE(Sessions);

TEST_P(Sessions, FeedAnyTensorAndRunOnlyWhatIsNeeded) {
  const Output x = placeholder(kFloat, {kUnknown}, "x");
  const Output doubled = x * 2;
  const Output y = doubled + 1;
  EXPECT_EQ(floats(y, {{x, Floats{1, 2}}}), (Floats{3, 5}));
  EXPECT_EQ(floats(y, {{doubled, Floats{7}}}), Floats{8});
  EXPECT_EQ(floats(y, {{x, Floats{}}}), Floats{});
  EXPECT_FAILS(session().run(y), kInvalidArgument, "'x': you must feed");
}

TEST_P(Sessions, RefuseBadRequests) {
  const Output x = placeholder(kFloat, {2}, "x");
  EXPECT_FAILS(session().run(x, {{x, Ints{1, 2}}}), kInvalidArgument, "int32 to 'x:0'");
  EXPECT_FAILS(session().run(x, {{x, Floats{1}}}), kInvalidArgument, "shape [1] to 'x:0'");
  EXPECT_FAILS(session().run(x, {{x, Floats{1, 2}}, {x, Floats{1, 2}}}), kInvalidArgument, "fed twice");
  EXPECT_FAILS(session().run(Output{}), kInvalidArgument, "null");
  EXPECT_FAILS(session().run(Output{x.node, 3}), kInvalidArgument, "no output 3");
  EXPECT_FAILS(Session(Graph()).run(x), kInvalidArgument, "another graph");
  EXPECT_FAILS(Callable().run({}, {}), kFailedPrecondition, "empty");
  const Callable callable = session().make_callable({}, {}, {no_op()});
  session().close();
  EXPECT_FAILS(callable.run({}, {}), kFailedPrecondition, "closed");
  EXPECT_FAILS(session().run(x), kFailedPrecondition, "closed");
}

TEST_P(Sessions, ResultsOwnTheirMemory) {
  const Output x = placeholder(kFloat, {2});
  const Output fixed = constant(Floats{5, 6});
  const Variable v(Floats{7, 8});
  const Output sum = x + fixed;
  initialize();
  const Tensor fed = Floats{1, 2};
  const Outputs fetches = {x, identity(x), reshape(x, {2, 1}), fixed, v, identity(v), sum, sum};
  for (int round = 0; round < 2; ++round) {
    Floats firsts;
    for (Tensor& result : session().run(fetches, {{x, fed}}))
      firsts.push_back(std::exchange(result.values<float>()[0], -1));
    EXPECT_EQ(firsts, (Floats{1, 1, 1, 5, 7, 7, 6, 6}));
  }
}

TEST_P(Sessions, ResultsUseSuppliedMemory) {
  struct Supplier : ResultAllocator {
    void* allocate(int index, DType /*dtype*/, const Shape& shape) override {
      return index == 1 && shape == Shape{2} ? memory.data() : nullptr;
    }
    Floats memory{0, 0};
  } supplier;
  const Output x = placeholder(kFloat, {2});
  std::vector<Tensor> feeds = {Floats{1, 2}}, results(2);
  session().make_callable({x}, {x + 1, x * 3}).run(feeds, results, nullptr, nullptr, &supplier);
  EXPECT_EQ(results[0].to_vector<float>(), (Floats{2, 3}));
  EXPECT_EQ(results[1].data(), supplier.memory.data());
  EXPECT_EQ(supplier.memory, (Floats{3, 6}));
}

TEST_P(Sessions, NewSizesBindWithoutCompiling) {
  const Output x = placeholder(kFloat, {kUnknown, 3});
  const Output flat = reshape(x, stack({gather(shape(x), 0) * 3}));
  const Output y = reduce_sum(flat + 1);
  RunMetadata total;
  for (const int rows : {4, 5, 6, 4, 5, 6}) {
    const auto results = session().run({y}, {{x, Tensor::zeros(kFloat, {rows, 3})}}, {}, {}, &total);
    EXPECT_EQ(results[0].item<float>(), rows * 3);
  }
  EXPECT_EQ(total.segments, 6);
  EXPECT_EQ(total.bindings, 3);
  EXPECT_EQ(total.compilations, 1);
}

TEST_P(Sessions, CheckingElementsDoesNotPinTheirNumber) {
  const Output x = placeholder(kInt, {kUnknown});
  const Output y = reduce_sum(apply_op("FloorDiv", {x + 6, x + 2}));
  RunMetadata total;
  for (const int count : {4, 5, 6}) {
    EXPECT_EQ(session().run({y}, {{x, Tensor::zeros(kInt, {count})}}, {}, {}, &total)[0].item<int>(), count * 3);
  }
  EXPECT_EQ(total.compilations, 1);
}

TEST_P(Sessions, FedShapesAndRanksMayChange) {
  const Output x = placeholder(kFloat);
  const Output extents = placeholder(kInt, {kUnknown});
  const Output y = reshape(x * 2, extents + 1, "y");
  const Tensor six = Floats{1, 2, 3, 4, 5, 6};
  EXPECT_EQ(session().run(y, {{x, six}, {extents, Ints{1, 2}}}).shape(), (Shape{2, 3}));
  EXPECT_EQ(session().run(y, {{x, six}, {extents, Ints{2, 1}}}).shape(), (Shape{3, 2}));
  EXPECT_EQ(floats(y, {{x, six.reshaped({1, 2, 3})}, {extents, Ints{5}}}), (Floats{2, 4, 6, 8, 10, 12}));
  EXPECT_FAILS(session().run(y, {{x, six}, {extents, Ints{3, 3}}}), kInvalidArgument, "Reshape 'y'");
}

TEST_P(Sessions, WhereGivesShapesThatDependOnData) {
  const Output x = placeholder(kFloat);
  const Output positive = gather(x, reshape(where(x > 0), {-1})) * 10;
  EXPECT_EQ(floats(positive, {{x, Floats{1, -2, 3}}}), (Floats{10, 30}));
  EXPECT_EQ(floats(positive, {{x, Floats{-1, -2, -3}}}), Floats{});
  EXPECT_EQ(floats(positive, {{x, Floats{1, 2, 3}}}), (Floats{10, 20, 30}));
  const Output found = cast(where(x), kFloat);
  EXPECT_EQ(floats(found, {{x, Tensor(Floats{0, 1, 0, 0, 0, 0, 2, 3}, {2, 2, 2})}}),
            (Floats{0, 0, 1, 1, 1, 0, 1, 1, 1}));
  EXPECT_EQ(session().run(found, {{x, 1.0F}}).shape(), (Shape{1, 0}));
}

TEST_P(Sessions, StringsPassThroughSegmentsAndVariables) {
  using Strings = std::vector<std::string>;
  const Output words = placeholder(DType::kString, {kUnknown});
  const Variable v(Tensor(Strings{"a", "b"}));
  initialize();
  const Output picked = gather(concat({v, words}, 0), {2, 0});
  EXPECT_EQ(session().run(picked, {{words, Strings{"c"}}}).to_vector<std::string>(), (Strings{"c", "a"}));
  session().run(v.assign(picked).node, {{words, Strings{std::string(100, 'x')}}});
  EXPECT_EQ(session().run(v).to_vector<std::string>(), (Strings{std::string(100, 'x'), "a"}));
}

TEST_P(Sessions, RandomStateBelongsToTheSessionsNode) {
  const Output seeded = random_uniform({4}, 0, 1, kFloat, 7);
  const Output unseeded = random_uniform({4});
  const Floats first = floats(seeded);
  const Floats second = floats(identity(seeded));
  EXPECT_NE(first, second);
  Session other(graph, config);
  EXPECT_EQ(other.run(seeded).to_vector<float>(), first);
  EXPECT_EQ(other.run(seeded).to_vector<float>(), second);
  EXPECT_NE(other.run(unseeded).to_vector<float>(), floats(unseeded));
}

TEST_P(Sessions, ConcurrentRunsOfManySizesAgree) {
  const Output x = placeholder(kFloat, {kUnknown, 64});
  const Output y = reduce_max(matmul(matmul(x, ones({64, 64})), ones({64, 2})) + 1);
  Session& shared = session();
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 30; ++i) {
        const int rows = i % 3 == 0 ? 300 : 2 + t % 2;
        const Tensor fed(Floats(rows * 64, static_cast<float>(t)), {rows, 64});
        EXPECT_EQ(shared.run(y, {{x, fed}}).item<float>(), 4096 * t + 1);
      }
    });
  }
}

TEST_P(Sessions, UsersKernelsRunBetweenSegments) {
  static const OpDef& op = [&]() -> const OpDef& {
    const auto kernel = [](KernelContext& context) {
      if (context.input(0).rank() != 0) throw Error(Code::kUnimplemented, "scalars only");
      const auto* x = static_cast<const float*>(context.input(0).data());
      auto* y = static_cast<float*>(context.allocate_output(0, {}).data());
      const auto negate = [=] { *y = -*x; };
      context.stream() != nullptr ? FakeGpus::launch(context.stream(), negate) : negate();
    };
    for (const char* type : {"CPU", "GPU"}) register_kernel("TestNegate", type, kernel);
    return define_op("TestNegate(x: float32) -> (y: float32)", {});
  }();
  const Output x = placeholder(kFloat);
  const Output y = apply_op(op.name, {x + 1}, {}, "mine") * 2;
  EXPECT_EQ(number(y, {{x, 2.0F}}), -6);
  EXPECT_EQ(measure({y}, {{x, 2.0F}}).device_copies, 2 * GetParam());
  EXPECT_FAILS(session().run(y, {{x, Floats{1, 2}}}), kUnimplemented, "TestNegate 'mine': scalars only");
  EXPECT_FAILS(register_kernel(op.name, "CPU", [](KernelContext&) {}), kAlreadyExists, "TestNegate");
}

struct Plans : RuntimeTest {
  Plans() : RuntimeTest(0) {}
};

TEST_F(Plans, MapsFuseIntoOneBriefLaunch) {
  const Output x = placeholder(kFloat, {kUnknown});
  const Callable callable = session().make_callable({x}, {tanh(x * 2 + 1)});
  std::vector<Tensor> feeds = {Floats{1, 2}}, results(1);
  EXPECT_FALSE(callable.is_brief(feeds));
  callable.run(feeds, results);
  EXPECT_TRUE(callable.is_brief(feeds));
  EXPECT_FALSE(callable.is_brief(std::vector<Tensor>{Floats(3)}));
  const std::vector<ir::Program> programs = runtime::bound_programs(callable);
  ASSERT_EQ(programs.size(), 1);
  EXPECT_EQ(programs[0].steps.size(), 1);
  EXPECT_EQ(programs[0].arena_bytes, 0);
}

TEST_F(Plans, LongChainsNeedNoDeepStack) {
  const Output x = placeholder(kInt, {});
  Output y = x;
  const Output one = constant(1);
  for (int i = 0; i < 30000; ++i) y = y + one;
  EXPECT_EQ(number(y, {{x, 5}}), 30005);
}

TEST_F(Plans, ACallableOutlivesItsPlaceInTheCache) {
  const Output x = placeholder(kFloat, {});
  const Callable first = session().make_callable({x}, {x + 1});
  const Output second = x + 2;
  EXPECT_EQ(measure({second}, {{x, 0.0F}}).compilations, 1);
  EXPECT_EQ(measure({second}, {{x, 0.0F}}).compilations, 0);
  for (int i = 0; i < 300; ++i) EXPECT_EQ(number(constant(i)), i);
  EXPECT_EQ(measure({second}, {{x, 0.0F}}).compilations, 1);
  std::vector<Tensor> feeds = {1.0F}, results(1);
  first.run(feeds, results);
  EXPECT_EQ(results[0].item<float>(), 2);
}

}  // namespace
}  // namespace headrace
