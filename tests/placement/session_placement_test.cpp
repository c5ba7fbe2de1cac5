// Placement as a session's user sees it, with real ops on simulated GPUs.
#include <gmock/gmock.h>

#include "../runtime/fixture.h"
#include "headrace/gradients.h"
#include "headrace/placement.h"
#include "headrace/replica_device_setter.h"

namespace headrace {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using enum PlacementReason;
using Outcome = std::pair<std::string, PlacementReason>;

std::string last_field(const std::string& device) { return device.empty() ? "" : device.substr(device.rfind(':') - 3); }

Output on(std::string_view name, const std::function<Output()>& build) {
  const Scope placed = device(name);
  return build();
}

Output source_on(std::string_view name) {
  return on(name, [] { return constant(1.0F); });
}

// Such as "x:0 CPU:0>GPU:0 8 each_run".
std::vector<std::string> copies_of(const PlacementReport& report) {
  std::vector<std::string> lines;
  for (const DeviceCopy& copy : report.copies) {
    lines.push_back(copy.tensor.name() + " " + last_field(copy.source) + ">" + last_field(copy.destination) + " " +
                    (copy.bytes ? std::to_string(*copy.bytes) : "?") + " " + std::string(to_string(copy.kind)));
  }
  return lines;
}

struct Placing : RuntimeTest {
  Placing() : RuntimeTest(2) {
    config.device_count["CPU"] = 2;
    config.log_sink = [this](std::string_view line) { log += line; };
    config.warning_sink = [this](std::string_view line) { warnings += line; };
  }

  Outcome outcome(Output value) {
    const NodePlacement item = session().placement().at(*value.node);
    return {last_field(item.device), item.reason};
  }
  std::string device_of(Output value) { return outcome(value).first; }
  std::string why(Output value) { return session().placement().at(*value.node).explanation; }

  std::string log, warnings;
};

TEST_F(Placing, EachNodeHasADeviceAndAReason) {
  const Output x = placeholder(kFloat, {2}, "x");
  const Output asked = on("/gpu:1", [&] { return exp(x, "asked"); }), plain = -asked, found = where(plain);
  const Output extent = graph.add("Shape", {asked})->output(), missing = source_on("/gpu:7");
  const Output refused = source_on("/job:worker");
  EXPECT_EQ(outcome(x), Outcome("GPU:1", kWithConsumers));
  EXPECT_EQ(outcome(asked), Outcome("GPU:1", kRequested));
  EXPECT_EQ(outcome(plain), Outcome("GPU:0", kDefault));
  EXPECT_EQ(outcome(found), Outcome("CPU:0", kLacksKernel));
  EXPECT_EQ(outcome(extent), Outcome("GPU:1", kWithInput));
  EXPECT_EQ(outcome(missing), Outcome("GPU:0", kFellBack));
  EXPECT_EQ(outcome(refused), Outcome("", kRefused));
  EXPECT_EQ(why(found), "there is no GPU kernel for Where (T=float32)");
  EXPECT_EQ(why(missing), "it fell back because there is no /device:GPU:7");
  EXPECT_THAT(why(refused), HasSubstr("explicitly assigned to /job:worker"));
  EXPECT_THAT(to_string(session().placement()), HasSubstr("asked (Exp) on /device:GPU:1: it asks for /device:GPU:1\n"));
  EXPECT_FAILS(session().placement({asked}).at(*plain.node), kNotFound, "has no node");
  EXPECT_FAILS(session().placement({Output()}), kInvalidArgument, "is null");
}

TEST_F(Placing, AColocatedNodeNamesTheMemberThatDecided) {
  const Output x = exp(1.0F, "x");
  const Scope beside = colocate_with(*x.node);
  where(x, "finder");
  EXPECT_EQ(outcome(x), Outcome("CPU:0", kColocated));
  EXPECT_EQ(why(x), "it shares a device with 'finder'");
  const Scope apart = colocate_with(std::nullopt);
  EXPECT_EQ(device_of(-x), "GPU:0");
}

TEST_F(Placing, CopiesAreListedOnceWithTheirSizes) {
  const Output x = placeholder(kFloat, {kUnknown, 2}, "x"), k = constant(Floats{1, 2}, kFloat, "k");
  const Variable v(Floats{3, 4}, {.name = "v"});
  const Output a = on("/gpu:1", [&] { return reduce_sum(x * k + v + v, 0, false, "a"); });
  const Output b = on("/cpu:1", [&] { return exp(a, "b"); }), c = on("/cpu:0", [&] { return add(a, b, "c"); });
  const Output d = on("/gpu:0", [&] { return multiply(c, graph.add("ZerosLike", {a})->output(), "d"); });
  const PlacementReport report = session().placement({d}, {x});
  EXPECT_THAT(copies_of(report),
              ElementsAre("x:0 CPU:0>GPU:1 ? each_run", "k:0 CPU:0>GPU:1 8 once", "v:0 GPU:0>GPU:1 8 each_run",
                          "a:0 GPU:1>CPU:1 8 each_run", "b:0 CPU:1>CPU:0 8 shared", "c:0 CPU:0>GPU:0 8 each_run",
                          "d:0 GPU:0>CPU:0 8 each_run"));
  EXPECT_THAT(report.copies[3].readers, ElementsAre(b.node, c.node));
  initialize();
  EXPECT_EQ(measure({d}, {{x, Tensor::zeros(kFloat, {3, 2})}}).device_copies, 5);
  EXPECT_THAT(copies_of(session().placement({d}, {c, a})),
              ElementsAre("c:0 CPU:0>GPU:0 8 each_run", "d:0 GPU:0>CPU:0 8 each_run"));
}

TEST_F(Placing, ALoopsStateIsOnTheLoopsDevice) {
  const Output x = placeholder(kFloat, {}, "x");
  const auto body = [](const Outputs& state) { return Outputs{on("/gpu:1", [&] { return state[0] * 2; })}; };
  const Output y = while_loop([](const Outputs& state) { return state[0] < 9; }, body, {x})[0];
  EXPECT_THAT(copies_of(session().placement({y}, {x})),
              AllOf(testing::Contains(HasSubstr("GPU:0>GPU:1")), testing::Contains(HasSubstr("GPU:1>GPU:0"))));
  EXPECT_EQ(number(y, {{x, 1.0F}}), 16);
}

TEST_F(Placing, ThePictureIsColouredByDeviceAndItsTextStaysText) {
  const Output a = on("/gpu:1", [] { return exp(placeholder(kFloat, {4}), "a->b"); });
  on("/cpu:0", [&] { return -a; });
  const Scope odd = device([](const Node&) { return std::string("\"];<b>&\\N"); });
  constant(1);
  const std::string dot = to_dot(session().placement());
  EXPECT_THAT(dot,
              AllOf(HasSubstr(R"(d3 [label="/device:GPU:1", fillcolor="0.726 0.35 1"])"),
                    HasSubstr(R"(n1 [label="a-&gt;b\nExp", tooltip="it asks for /device:GPU:1", fillcolor="0.726)"),
                    HasSubstr(R"(n1 -> n2 [label="16 bytes")"), HasSubstr(R"(&quot;];&lt;b&gt;&amp;&#x29F5;N)"),
                    Not(HasSubstr("<"))));
}

TEST_F(Placing, ADescribedMachineIsPlacedAsARealOneIs) {
  const Output y = where(on("/gpu:1", [] { return exp(placeholder(kFloat, {4})); })), z = source_on("/gpu:3");
  config.log_device_placement = true;
  const PlacementReport described = place(graph, {.gpus = 2}, config);
  EXPECT_THAT(log + warnings, IsEmpty());
  EXPECT_EQ(to_string(described), to_string(session().placement()));
  EXPECT_EQ(last_field(place(graph, {.gpus = 4}).at(*z.node).device), "GPU:3");
  EXPECT_THAT(place(graph, {}).at(*z.node).explanation, HasSubstr("the described machine has none"));
  EXPECT_EQ(place(graph, {.gpus = 4}, {.device_count = {{"GPU", 1}}}, {y}).devices.size(), 2);
  EXPECT_FAILS(place(graph, {.gpus = -1}), kInvalidArgument, "a machine has");
}

TEST_F(Placing, TheLogDescribesEachGpuAndCoversUnneededAndFedNodes) {
  config.log_device_placement = true;
  const Output x = placeholder(kFloat, {}, "x"), y = exp(x, "y");
  negative(x, "unneeded");
  const std::string prefix = "/job:localhost/replica:0/task:0/device:GPU:";
  session();
  EXPECT_THAT(log, testing::StartsWith("Device mapping:\n" + prefix + "0 -> device: 0, name: Fake GPU, pci bus id: "));
  EXPECT_THAT(log, Not(HasSubstr("(Exp)")));
  log.clear();
  number(y, {{x, 0.0F}});
  number(x, {{x, 0.0F}});
  EXPECT_EQ(log, "y: (Exp): " + prefix + "0\nunneeded: (Neg): " + prefix + "0\nx: (Placeholder): " + prefix + "0\n");
}

TEST_F(Placing, ADroppedColocationIsMentionedWithTheLog) {
  config.log_device_placement = true;
  const Output a = on("/cpu:1", [] { return Variable(1.0F, {.name = "a"}).ref(); });
  const Scope beside = colocate_with(*a.node);
  graph.add("VariableV2", {}, a.node->attrs(), "b")->set_device("/gpu:0");
  session().placement();
  EXPECT_THAT(warnings, HasSubstr("Ignoring request to colocate node 'b' with nodes in colocation group 'a'"));
}

TEST_F(Placing, StringsAndQueuesAreOnTheCpuAndIntegersAreNot) {
  const FIFOQueue queue(1, {kFloat});
  EXPECT_EQ(outcome(identity(constant(Tensor(std::string("text"))))), Outcome("CPU:0", kLacksKernel));
  EXPECT_EQ(device_of(queue.dequeue()[0]), "CPU:0");
  EXPECT_EQ(device_of(Variable(1).ref()), "GPU:0");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Placing, OnlyShapeSizeAndRankFollowTheirInput) {
  const Output x = on("/gpu:1", [] { return exp(Floats{1, 2}); });
  for (const char* op : {"Shape", "Size", "Rank"}) EXPECT_EQ(device_of(graph.add(op, {x})->output()), "GPU:1") << op;
  EXPECT_EQ(device_of(reshape(x, {2, 1})), "GPU:0");
  EXPECT_EQ(device_of(identity(x)), "GPU:0");
}

TEST_F(Placing, AControlDependencyAttractsAConstantUnlessAnInputImpliesIt) {
  const Output x = placeholder(kFloat), first = constant(1.0F);
  const Scope ordered = control_dependencies({first.node});
  exp(on("/gpu:1", [&] { return -x; }));
  EXPECT_EQ(outcome(first), Outcome("GPU:1", kWithConsumers));
}

TEST_F(Placing, GradientsFollowTheirOpsOnlyOnRequest) {
  const Output x = placeholder(kFloat, {2}), y = on("/gpu:1", [&] { return tanh(x); });
  EXPECT_EQ(device_of(gradients(y, {x})[0]), "GPU:0");
  EXPECT_EQ(device_of(gradients(y, {x}, {.colocate_gradients_with_ops = true})[0]), "GPU:1");
}

TEST_F(Placing, ScopesApplyFromTheInsideOut) {
  const Scope outer = device("/job:a/gpu:1");
  {
    const Scope function = device([](const Node& node) { return node.device() == "/device:CPU:0" ? "/cpu:1" : ""; });
    EXPECT_EQ(source_on("/cpu:0").node->device(), "/job:a/device:CPU:1");
  }
  const Scope hidden = device(std::nullopt);
  const Output anchor = source_on("/cpu:1"), free = source_on("");
  EXPECT_EQ(anchor.node->device(), "/device:CPU:1");
  for (const auto& [neighbour, request] : {std::pair(anchor, "/device:CPU:1"), std::pair(free, "/device:GPU:0")}) {
    const Scope beside = colocate_with(*neighbour.node);
    EXPECT_EQ(source_on("/gpu:0").node->device(), request);
  }
}

TEST_F(Placing, RequiringAGpuMakesAMissingOneAnError) {
  config.placement_options.require_gpu = true;
  const Output absent = source_on("/gpu:2"), cpu_only = on("/gpu:0", [] { return size(where(constant(Floats{1}))); });
  EXPECT_FAILS(number(absent), kInvalidArgument, "explicitly assigned to /device:GPU:2");
  EXPECT_EQ(number(cpu_only), 1);
  config.device_count["GPU"] = 0;
  EXPECT_FAILS(Session(graph, config), kNotFound, "there is no GPU (the session's device_count allows no GPU)");
}

TEST_F(Placing, TheDeviceMapAppliesItsMostSpecificEntryOnce) {
  config.allow_soft_placement = false;
  config.placement_options.device_map = {
      {"/gpu:0", "/gpu:1"}, {"/gpu:1", "/gpu:0"}, {"/gpu", "/cpu:1"}, {"/job:ps", "/cpu"}, {"/cpu", ""}};
  const std::pair<const char*, const char*> cases[] = {{"/gpu:0", "GPU:1"}, {"/gpu:1", "GPU:0"},
                                                       {"/gpu:7", "CPU:1"}, {"/job:ps/task:3", "CPU:0"},
                                                       {"/cpu:1", "GPU:0"}, {"", "GPU:0"}};
  for (const auto& [request, device] : cases) EXPECT_EQ(device_of(source_on(request)), device) << request;
  EXPECT_THAT(why(source_on("/gpu:0")), HasSubstr("device_map turned '/device:GPU:0' into '/device:GPU:1'"));
  EXPECT_FAILS(Session(graph, {.placement_options = {.device_map = {{"/gpu:0", "x"}}}}), kInvalidArgument, "Malformed");
  EXPECT_FAILS(Session(graph, {.placement_options = {.device_map = {{"/gpu:0", ""}, {"/GPU:0", ""}}}}),
               kInvalidArgument, "two entries");
}

TEST_F(Placing, TheReplicaSetterDealsVariablesOutInTurn) {
  const Scope replicated = device(ReplicaDeviceSetter({.ps_tasks = 2, .worker_device = "/job:worker/task:1"}));
  const Variable a(1.0F), b(2.0F);
  const Output c = on("/job:other", [] { return Variable(3.0F).ref(); }),
               d = on("/cpu:1", [] { return Variable(4.0F).ref(); });
  EXPECT_THAT((std::vector{a.node()->device(), b.node()->device(), c.node->device(), d.node->device()}),
              ElementsAre("/job:ps/task:0", "/job:ps/task:1", "/job:other", "/job:ps/task:0/device:CPU:1"));
  const Output sum = a + b;
  EXPECT_EQ(sum.node->device(), "/job:worker/task:1");
  config.placement_options.device_map = {{"/job:ps", "/cpu"}, {"/job:worker", "/gpu:1"}, {"/job:other", ""}};
  initialize();
  EXPECT_EQ(number(sum), 3);
}

TEST_F(Placing, DevicesAreListedWithNoSession) {
  EXPECT_EQ(list_local_devices().back().name, "/device:GPU:1");
  EXPECT_EQ(list_local_devices({.device_count = {{"GPU", 0}, {"cpu", 3}}}).size(), 1);
  EXPECT_EQ(list_local_devices()[0].memory_limit, 268435456);
  EXPECT_TRUE(is_gpu_available(9, 0));
  EXPECT_FALSE(is_gpu_available(9, 1));
  EXPECT_EQ(gpu_device_name(), "/device:GPU:0");
  EXPECT_EQ(gpus.counts().held_bytes, 0);
  for (const auto& [list, words] : {std::pair("x", "Could not parse entry"), std::pair("2", "invalid GPU id '2'"),
                                    std::pair("1,1", "contained a duplicate entry")}) {
    const ConfigProto visible{.gpu_options = {.visible_device_list = list}};
    EXPECT_FAILS(list_local_devices(visible), kInvalidArgument, words);
  }
}

TEST(NoGpu, NoneIsAvailableAndTheVisibleListIsNotRead) {
  const FakeGpus none(0);
  EXPECT_FALSE(is_gpu_available());
  EXPECT_EQ(gpu_device_name(), "");
  EXPECT_EQ(list_local_devices({.gpu_options = {.visible_device_list = "x"}}).size(), 1);
}

struct PlacingByCost : Placing {
  PlacingByCost() { config.placement_options.cost_based = true; }
};

TEST_F(PlacingByCost, ATinyGraphStaysOnTheCpu) {
  const Output x = placeholder(kFloat, {4, 4}), y = tanh(matmul(x, Variable(ones({4, 4}))) + 1);
  const PlacementReport report = session().placement();
  for (const NodePlacement& item : report.nodes) EXPECT_EQ(last_field(item.device), "CPU:0");
  EXPECT_EQ(outcome(y).second, kCheapest);
  initialize();
  EXPECT_EQ(measure({y}, {{x, Tensor::zeros(kFloat, {4, 4})}}).device_copies, 0);
}

TEST_F(PlacingByCost, LargeProductsGoToTheGpuWithTheOpsBetweenThem) {
  const Variable weights(random_normal({1024, 1024}));
  const Output first = matmul(placeholder(kFloat, {kUnknown, 1024}), weights);
  const Output between = first * reduce_sum(reduce_sum(first, 0)), second = matmul(between, weights);
  const Output asked = on("/cpu:1", [&] { return matmul(weights, weights); });
  for (const Output value : {weights.ref(), first, between, second}) EXPECT_EQ(device_of(value), "GPU:0");
  EXPECT_EQ(outcome(asked), Outcome("CPU:1", kRequested));
}

TEST_F(PlacingByCost, ALoneOpBetweenCpuOnlyOpsMakesNoRoundTrip) {
  const Output found = where(placeholder(kFloat, {1000, 1000}));
  found.node->refine_shape(0, {1'000'000, 2});
  const Output lone = -found;
  where(lone);
  EXPECT_EQ(last_field(place(graph, {.gpus = 1}).at(*lone.node).device), "GPU:0");
  EXPECT_EQ(device_of(lone), "CPU:0");
  EXPECT_THAT(session().placement().copies, IsEmpty());
}

TEST_F(PlacingByCost, ASmallOpStaysBetweenNeighboursThatAreOnTheGpu) {
  const Output before = on("/gpu:0", [] { return exp(placeholder(kFloat, {4})); });
  EXPECT_EQ(device_of(before), "GPU:0");
  const Output small = -before;
  on("/gpu:0", [&] { return exp(small); });
  EXPECT_EQ(outcome(small), Outcome("GPU:0", kCheapest));
}

}  // namespace
}  // namespace headrace
