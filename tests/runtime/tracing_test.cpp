#include <gmock/gmock.h>

#include <set>

#include "fixture.h"

namespace headrace {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using Lines = std::vector<std::string>;

const std::string kDevice = "/job:localhost/replica:0/task:0/device:";

Output on(std::string_view name, const std::function<Output()>& make) {
  const Scope scope = device(name);
  return make();
}

struct Tracing : RuntimeTest {
  Tracing() : RuntimeTest(2) { config.device_count["CPU"] = 2; }

  RunMetadata report(Output fetch, RunOptions options = {.trace_level = TraceLevel::kFullTrace}) {
    RunMetadata metadata;
    result = session().run({fetch}, feeds, {}, options, &metadata)[0].to_vector<float>();
    return metadata;
  }

  const Output x = placeholder(kFloat, {2, 2}, "x");
  const Feeds feeds{{x, Tensor({1.F, 0.F, 0.F, -1.F}, {2, 2})}};
  Floats result;
};

// The labels of the entries whose names start with `prefix`.
Lines labels(const RunMetadata& metadata, const std::string& prefix) {
  Lines lines;
  for (const DeviceStepStats& entry : metadata.step_stats.dev_stats) {
    if (!entry.device.starts_with(prefix)) continue;
    for (const NodeExecStats& stats : entry.node_stats) lines.push_back(stats.timeline_label);
  }
  return lines;
}

Lines listing(const GraphDef& graph) {
  Lines lines;
  for (const NodeDef& node : graph.node) {
    lines.push_back(node.name + " " + node.op);
    for (const std::string& input : node.input) lines.back() += " " + input;
  }
  return lines;
}

TEST_F(Tracing, NothingIsReportedUnlessAskedFor) {
  const RunMetadata metadata = report(-x, {});
  EXPECT_TRUE(metadata.step_stats.dev_stats.empty());
  EXPECT_TRUE(metadata.partition_graphs.empty());
}

TEST_F(Tracing, AFusedLaunchNamesAllItsNodes) {
  const Output y = on("/cpu:1", [&] { return square(negative(x, "a"), "b"); });
  const RunMetadata metadata = report(y);
  EXPECT_THAT(labels(metadata, kDevice + "CPU:1"), ElementsAre("b = Neg+Square(x)"));
  EXPECT_THAT(metadata.step_stats.dev_stats.back().node_stats[0].origins, ElementsAre("a", "b"));
}

TEST_F(Tracing, GpusReportStreamsAndCopiesInCausalOrder) {
  const Output a = on("/gpu:0", [&] { return negative(x, "a"); });
  const Output b = on("/gpu:1", [&] { return square(a, "b"); });
  const RunMetadata metadata = report(on("/cpu:0", [&] { return negative(b, "c"); }));
  EXPECT_EQ(result, (Floats{-1, 0, 0, -1}));
  EXPECT_THAT(labels(metadata, kDevice + "GPU:0"), ElementsAre("a = Neg(x)"));
  EXPECT_THAT(labels(metadata, "/device:GPU:0/memcpy"), ElementsAre("x = MEMCPYHtoD(x:0, 16 bytes)"));
  EXPECT_THAT(labels(metadata, "/device:GPU:1/stream:0"), ElementsAre("b = Square(a)"));
  EXPECT_THAT(labels(metadata, "/device:GPU:1/memcpy"),
              ElementsAre("a = MEMCPYPtoP(a:0, 16 bytes)", "b = MEMCPYDtoH(b:0, 16 bytes)"));
  const auto entry = [&](std::string_view name) {
    return std::ranges::find(metadata.step_stats.dev_stats, name, &DeviceStepStats::device)->node_stats;
  };
  const NodeExecStats kernel = entry("/device:GPU:1/stream:0")[0];
  EXPECT_GE(kernel.all_end_rel_nanos, 0);
  EXPECT_LE(kernel.all_start_nanos + kernel.all_end_rel_nanos, entry("/device:GPU:1/memcpy")[1].all_start_nanos);
}

TEST_F(Tracing, ATracedRunLaunchesEachStepAndKeepsTheCapture) {
  Output left = x, right = -x;
  for (int i = 0; i < 3; ++i) {
    left = matmul(left, left);
    right = matmul(right, x);
  }
  const Output sum = left + right;
  for (int i = 0; i < 3; ++i) report(sum, {});
  const Floats expected = result;
  const RunMetadata traced = report(sum);
  EXPECT_EQ(result, expected);
  EXPECT_EQ(traced.replays, 0);
  EXPECT_EQ(std::ssize(labels(traced, "/device:GPU:0/stream:")), traced.launches);
  EXPECT_FALSE(labels(traced, "/device:GPU:0/stream:1").empty());
  EXPECT_EQ(report(sum, {}).replays, 1);
  EXPECT_EQ(gpus.counts().captures, 1);
}

TEST_F(Tracing, OpaqueKernelsAndEveryIterationAppear) {
  const Outputs state = while_loop([](const Outputs& s) { return s[0] < 3; },
                                   [](const Outputs& s) {
                                     return Outputs{s[0] + 1, negative(s[1], "flip"), s[2]};
                                   },
                                   {constant(0), x, constant(7)});
  const RunMetadata metadata =
      report(later(reduce_sum(state[1])), {.trace_level = TraceLevel::kSoftwareTrace, .output_partition_graphs = true});
  EXPECT_THAT(labels(metadata, kDevice + "GPU:0"), Contains(HasSubstr("flip = Neg(")).Times(3));
  EXPECT_THAT(labels(metadata, kDevice + "CPU:0"), Contains(HasSubstr("= Where(")));
  for (const GraphDef& partition : metadata.partition_graphs) {
    std::set<std::string> names;
    for (const NodeDef& node : partition.node) EXPECT_TRUE(names.insert(node.name).second) << node.name;
    for (const NodeDef& node : partition.node) {
      for (const std::string& input : node.input) EXPECT_THAT(names, Contains(input.substr(0, input.find(':'))));
    }
  }
}

TEST_F(Tracing, PartitionsSendEachTensorOnce) {
  const Output a = on("/cpu:1", [&] { return negative(x, "a"); });
  const Output b = on("/gpu:0", [&] {
    const Scope ordered = control_dependencies({a.node});
    return multiply(a, a, "b");
  });
  const std::vector<GraphDef> graphs = report(b, {.output_partition_graphs = true}).partition_graphs;
  ASSERT_EQ(graphs.size(), 3);
  EXPECT_THAT(listing(graphs[0]), Contains("_arg_x_0_0 _Arg"));
  EXPECT_THAT(listing(graphs[0]), Contains(testing::StartsWith("_retval_b_0_0 _Retval b/_")));
  EXPECT_THAT(listing(graphs[1]), IsSupersetOf({"a Neg _arg_x_0_0/_1", "a/_2 _Send a"}));
  EXPECT_THAT(listing(graphs[2]), IsSupersetOf({HasSubstr("a/_3 _Recv"), HasSubstr("b Mul a/_3 a/_3")}));
  const NodeDef& received = graphs[2].node[0];
  EXPECT_EQ(received.device, kDevice + "GPU:0");
  EXPECT_EQ(std::get<std::string>(received.attr.at("send_device")), kDevice + "CPU:1");
  EXPECT_EQ(std::get<DType>(received.attr.at("tensor_type")), kFloat);
}

TEST(ChromeTrace, OverlappingWorkGetsRowsAndMarkupIsEscaped) {
  const std::string trace = chrome_trace({{{"cpu", {{"<b>\"", 1000, 5000}, {"later", 2500, 1000}}}}});
  EXPECT_THAT(trace, HasSubstr(R"("name":"\u003cb\u003e\u0022","pid":0,"tid":0,"ts":0.000,"dur":5.000)"));
  EXPECT_THAT(trace, HasSubstr(R"("name":"later","pid":0,"tid":1,"ts":1.500,"dur":1.000)"));
  EXPECT_THAT(trace, Not(HasSubstr("<")));
}

}  // namespace
}  // namespace headrace
