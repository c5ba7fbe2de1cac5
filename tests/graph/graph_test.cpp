#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "headrace/headrace.h"
#include "headrace/inference.h"
#include "headrace/op_def.h"

namespace headrace {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class GraphTest : public ::testing::Test {
 protected:
  Graph graph;
  Scope in_graph = as_default(graph);
};

std::string name_of_new(std::string_view name = {}) { return no_op(name)->name(); }
std::string device_of_new() { return no_op()->device(); }

TEST_F(GraphTest, NamesAreMadeUniqueWithoutRegardToCase) {
  EXPECT_EQ(name_of_new(), "NoOp");
  EXPECT_EQ(name_of_new("a_1"), "a_1");
  EXPECT_EQ(name_of_new("a"), "a");
  EXPECT_EQ(name_of_new("A"), "A_2");
  EXPECT_EQ(name_of_new("a_2"), "a_2_1");
  EXPECT_EQ(graph.unique_name("a", false), "a_3");
  EXPECT_EQ(name_of_new("a"), "a_3");
  EXPECT_EQ(graph.find("A_2")->id(), 3);
  EXPECT_EQ(graph.find("b"), nullptr);
  EXPECT_THROW(no_op("a/"), ValueError);
  EXPECT_THROW(no_op("has space"), ValueError);
  EXPECT_THROW(no_op("_hidden"), ValueError);
}

TEST_F(GraphTest, NameScopesNestResetAndResume) {
  const Scope outer = name_scope("layer");
  for (const char* expected : {"layer/inner/x", "layer/inner_1/x"}) {
    const Scope inner = name_scope("inner");
    EXPECT_EQ(name_of_new("x"), expected);
  }
  {
    const Scope resumed = name_scope("layer/inner/");
    EXPECT_EQ(name_of_new("x"), "layer/inner/x_1");
    const Scope root = name_scope("");
    EXPECT_EQ(name_of_new("x"), "x");
  }
  const Output sum = constant(1.0) + 2;
  EXPECT_EQ(sum.name(), "layer/add:0");
  EXPECT_EQ(sum.node->inputs()[1].name(), "layer/add/y:0");
}

TEST_F(GraphTest, DeviceScopesMergeFieldByField) {
  const Scope outer = device("/job:w/gpu:1");
  EXPECT_EQ(device_of_new(), "/job:w/device:GPU:1");
  {
    const Scope inner = device("/cpu");
    EXPECT_EQ(device_of_new(), "/job:w/device:CPU:1");
  }
  const Scope hidden = device(std::nullopt);
  EXPECT_EQ(device_of_new(), "");
  const Scope function = device([](const Node& node) { return node.device() == "/device:CPU:0" ? "/task:7" : ""; });
  const Scope innermost = device("/cpu:0");
  EXPECT_EQ(device_of_new(), "/task:7");
  EXPECT_THROW((void)device("/cpu:x"), ValueError);
}

TEST_F(GraphTest, AWriterIsColocatedWithItsVariable) {
  const Variable v = [] {
    const Scope placed = device("/cpu:0");
    return Variable(1.0, {.name = "v"});
  }();
  const Scope elsewhere = device("/gpu:0");
  const Node* writer = v.assign_add(1).node;
  EXPECT_EQ(writer->device(), "/device:CPU:0");
  EXPECT_THAT(writer->colocation(), ElementsAre("v"));
  EXPECT_THAT((v + 1).node->colocation(), IsEmpty());

  const Scope beside = colocate_with(*writer);
  const Scope overruled = device("/gpu:1");
  EXPECT_EQ(device_of_new(), "/device:CPU:0");
  EXPECT_THAT(no_op()->colocation(), ElementsAre("v"));
}

TEST_F(GraphTest, ControlDependenciesAccumulateAndCanBeHidden) {
  Node* a = no_op();
  Node* b = no_op();
  const Scope first = control_dependencies({a});
  const Scope second = control_dependencies({b, a});
  EXPECT_THAT(no_op()->control_inputs(), ElementsAre(a, b));
  EXPECT_THAT(Variable(1).initializer()->control_inputs(), IsEmpty());
}

TEST_F(GraphTest, ABlocksTensorsStayInsideIt) {
  const Output outer = constant(1);
  Output inner;
  {
    const Scope in_block = inside(*graph.add_block());
    inner = outer + 1;
    const Scope nested = inside(*graph.add_block());
    EXPECT_EQ(identity(inner).node->block()->parent, inner.node->block());
  }
  EXPECT_THROW(identity(inner), ValueError);
  EXPECT_THROW(group({inner.node}), ValueError);
}

TEST_F(GraphTest, OpsJoinTheGraphOfTheirInputs) {
  const Output x = placeholder(DType::kFloat32, {kUnknown, 2});
  const Graph other;
  const Scope in_other = as_default(other);
  EXPECT_EQ(reduce_mean(nn::dropout(x * 2, 0.5)).node->graph(), graph);
  EXPECT_EQ(other.size(), 0);
  EXPECT_THROW(x + constant(1.0), ValueError);
  EXPECT_THROW(reset_default_graph(), Error);
}

TEST_F(GraphTest, AttributesAreInferredDefaultedAndChecked) {
  const Output x = constant({1.0, 2.0});
  const Node* pack = graph.add("Pack", {x, x, x});
  EXPECT_EQ(pack->attr<std::int64_t>("N"), 3);
  EXPECT_EQ(pack->attr<DType>("T"), DType::kFloat32);
  EXPECT_EQ(pack->attr<std::int64_t>("axis"), 0);
  EXPECT_EQ(graph.add("LeakyRelu", {x}, {{"alpha", 2}})->attr<double>("alpha"), 2);
  EXPECT_THROW(graph.add("Pack", {x}, {{"axis", 0.5}}), TypeError);
  EXPECT_THROW(graph.add("Pack", {x}, {{"N", 2}}), TypeError);
  EXPECT_THROW(graph.add("Pack", {x}, {{"axes", 0}}), TypeError);
  EXPECT_THROW(graph.add("Cast", {x}), TypeError);
  EXPECT_THROW(graph.add("Neg", {x, x}), TypeError);
  EXPECT_THROW(graph.add("Neg", {Output()}), ValueError);
  EXPECT_THROW(graph.add("Absent", {}), Error);
}

TEST_F(GraphTest, PlainNumbersTakeTheTypeThatIsNeeded) {
  EXPECT_EQ(constant(1).dtype(), DType::kInt32);
  EXPECT_EQ(constant(std::int64_t{1} << 40).dtype(), DType::kInt64);
  EXPECT_EQ(constant({{1, 2}, {3, 4.5}}).dtype(), DType::kFloat32);
  EXPECT_EQ(constant_value((constant(1, DType::kFloat64) * 0.1).node->inputs()[1])->item<double>(), 0.1);
  EXPECT_EQ((constant(1) / 2).dtype(), DType::kFloat64);
  EXPECT_THROW(constant({{1, 2}, {3}}), ValueError);
}

TEST_F(GraphTest, AConstantKeepsItsOwnElements) {
  Tensor value = {1, 2};
  const Output kept = constant(value);
  value.values<int>()[0] = 9;
  EXPECT_THAT(*constant_ints(kept), ElementsAre(1, 2));
}

TEST_F(GraphTest, PartlyKnownShapesPassThroughArithmetic) {
  const Output x = placeholder(DType::kFloat32, {kUnknown, 4, 6});
  const auto extents = unstack(shape(x));
  EXPECT_EQ(to_string(reshape(x, {extents[0], extents[1] * extents[2]}).shape()), "[?,24]");
  EXPECT_EQ(to_string(zeros(concat({slice(shape(x), {1}, {-1}), constant({2})}, 0)).shape()), "[4,6,2]");
  EXPECT_EQ(to_string(reduce_sum(placeholder(DType::kFloat32)).shape()), "[]");
  EXPECT_THROW(x.node->refine_shape(0, {1, 5, 6}), ValueError);
}

TEST_F(GraphTest, AFinalizedGraphCannotChange) {
  graph.add_to_collection("losses", constant(1.0));
  graph.finalize();
  EXPECT_THROW(no_op(), Error);
  EXPECT_THROW(graph.clear_collection("losses"), Error);
  EXPECT_THAT(graph.collection_keys(), ElementsAre("losses"));
  EXPECT_EQ(std::any_cast<Output>(graph.collection("losses").at(0)).name(), "Const:0");
}

TEST_F(GraphTest, ErrorsNameTheNodeAndTheLineThatBuiltIt) {
  const LocationHook before = set_location_hook([] { return std::string("model.py:12"); });
  const auto multiply = [] { matmul(zeros({2, 3}), zeros({4, 5}), false, false, "logits"); };
  EXPECT_THAT(
      multiply,
      ::testing::ThrowsMessage<ValueError>(::testing::StrEq(
          "MatMul 'logits': cannot multiply [2,3] by [4,5]; inner sizes 3 and 4 differ (built at model.py:12)")));
  set_location_hook(before);
}

TEST_F(GraphTest, ThreadsHaveTheirOwnScopes) {
  const Scope named = name_scope("main");
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      EXPECT_NE(default_graph(), graph);
      for (int n = 0; n < 500; ++n) graph.add("NoOp", {});
    });
  }
  threads.clear();
  EXPECT_EQ(graph.size(), 2000);
  EXPECT_NE(graph.find("NoOp_1999"), nullptr);
}

TEST(Registry, ReadsSignatures) {
  const OpDef& op = define_op(
      "Example(v: ref T, xs: N * T, axis: static int32) -> (ys: Tout)"
      "{T: floating|bool = float64; N: int; Tout: types = [int32, string]; mode: string = 'a b'}",
      {});
  EXPECT_EQ(find_op("Example"), &op);
  EXPECT_EQ(op.attrs[0].allowed_types.size(), 5);
  const Scope in_graph = as_default(Graph());
  const Node* node = add_op("Example", {Variable(1.0).ref(), 2, 3, 0});
  EXPECT_EQ(input_def(*node, 2).name, "xs");
  EXPECT_TRUE(input_def(*node, 3).is_static);
  EXPECT_EQ(node->output(1).dtype(), DType::kString);
  EXPECT_EQ(node->attr<std::string>("mode"), "a b");
  EXPECT_THROW(define_op("Example()", {}), Error);
  EXPECT_THROW(define_op("Broken(x: T)", {}), ValueError);
  EXPECT_THROW(define_op("Broken(x int32)", {}), ValueError);
}

}  // namespace
}  // namespace headrace
