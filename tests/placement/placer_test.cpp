#include "placement/placer.h"

#include <gmock/gmock.h>

#include "headrace/op_def.h"
#include "headrace/scopes.h"

namespace headrace {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using enum PlacementReason;

const std::string kPrefix = "/job:localhost/replica:0/task:0/device:";

void define_test_ops() {
  define_op("Source() -> (y: float32)", {});
  define_op("Work(x: float32) -> (y: float32)", {});
  define_op("Measure(x: float32) -> (y: float32)", {.traits = kFollowsInput});
  define_op("Store() -> (y: ref float32)", {.traits = kStateful});
  define_op("Write(x: ref float32) -> (y: ref float32)", {});
  define_op("Handle() -> (y: resource)", {.traits = kStateful});
  define_op("UseHandle(x: resource) -> ()", {});
  define_op("UseHandles(x: resource, y: resource) -> ()", {});
}

// A machine of three CPUs and `gpus_` GPUs, where a node's name says which kernels it lacks.
class Placement : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (find_op("Source") == nullptr) define_test_ops();
  }

  Node* add(const char* op, const char* name, const std::vector<Node*>& producers = {}, const char* request = "") {
    std::vector<Output> inputs;
    for (const Node* producer : producers) inputs.push_back(producer->output());
    Node* node = graph_.add(op, inputs, {}, name);
    node->set_device(request);
    return node;
  }

  Node* add_beside(const Node* anchor, const char* op, const char* name, const char* request = "") {
    const Scope scope = colocate_with(*anchor);
    return add(op, name, {}, request);
  }

  void place(const std::vector<const Node*>& needed) {
    if (!placer_) {
      config_.log_sink = [this](std::string_view line) { log_.emplace_back(line); };
      config_.warning_sink = [this](std::string_view line) { warnings_.emplace_back(line); };
      placer_.emplace(graph_, machine(), config_);
    }
    placer_->place(needed);
  }

  // Such as "GPU:0".
  std::string where(const Node* node) {
    place({node});
    return machine().devices[placer_->device_of(*node)].name.substr(kPrefix.size());
  }

  PlacementReason why(const Node* node) {
    place({node});
    return placer_->explain(*node).reason;
  }

  std::string refusal(const std::vector<const Node*>& needed) {
    try {
      place(needed);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::kInvalidArgument);
      return error.what();
    }
    return "no error";
  }

  Machine machine() {
    Machine machine{.gpu_absence_reason = "no driver"};
    for (int i = 0; i < 3; ++i) machine.devices.push_back({kPrefix + "CPU:" + std::to_string(i), "CPU"});
    for (int i = 0; i < gpus_; ++i) machine.devices.push_back({kPrefix + "GPU:" + std::to_string(i), "GPU", 0, "card"});
    machine.has_kernel = [this](const Node& node, std::string_view type) {
      ++kernel_queries_;
      return !node.name().starts_with(type == "GPU" ? "cpu_only" : "gpu_only");
    };
    return machine;
  }

  Graph graph_;
  int gpus_ = 2, kernel_queries_ = 0;
  ConfigProto config_;
  std::vector<std::string> log_, warnings_;
  std::optional<Placer> placer_;
};

class StrictPlacement : public Placement {
 protected:
  StrictPlacement() { config_.allow_soft_placement = false; }
};

TEST_F(StrictPlacement, TheFirstGpuIsTheDefaultWhereThereIsAKernel) {
  Node *plain = add("Source", "plain"), *cpu_only = add("Source", "cpu_only");
  EXPECT_EQ(where(plain), "GPU:0");
  EXPECT_EQ(why(plain), kDefault);
  EXPECT_EQ(where(cpu_only), "CPU:0");
  EXPECT_EQ(why(cpu_only), kLacksKernel);
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(log_, IsEmpty());
}

TEST_F(StrictPlacement, WholeAndPartialRequestsAreMet) {
  EXPECT_EQ(where(add("Source", "a", {}, "/gpu:1")), "GPU:1");
  EXPECT_EQ(where(add("Source", "b", {}, "/cpu")), "CPU:0");
  EXPECT_EQ(where(add("Source", "c", {}, "/device:*:2")), "CPU:2");
  EXPECT_EQ(why(add("Source", "d", {}, "/job:localhost/cpu:1")), kRequested);
}

TEST_F(StrictPlacement, AWriterStaysWithItsVariableAndAReaderNeedNot) {
  Node* variable = add("Store", "v", {}, "/cpu:1");
  Node* writer = add("Write", "writer", {variable}, "/gpu:7");
  Node* second_writer = add("Write", "second", {writer});
  Node* reader = add("Work", "reader", {variable});
  EXPECT_EQ(where(writer), "CPU:1");
  EXPECT_EQ(why(writer), kColocated);
  EXPECT_EQ(where(second_writer), "CPU:1");
  EXPECT_EQ(where(reader), "GPU:0");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(StrictPlacement, AResourceWithNoRequestTakesItsConsumers) {
  Node* handle = add("Handle", "handle");
  add("UseHandle", "use", {handle}, "/cpu:2");
  EXPECT_EQ(where(handle), "CPU:2");
}

TEST_F(StrictPlacement, OneMemberWithNoGpuKernelPullsItsGroupToTheCpu) {
  Node* variable = add("Store", "v");
  add("Write", "cpu_only", {variable});
  EXPECT_EQ(where(variable), "CPU:0");
  EXPECT_EQ(why(variable), kColocated);
}

TEST_F(StrictPlacement, ColocatedNodesMergeTheirRequests) {
  Node* anchor = add("Source", "anchor", {}, "/cpu");
  Node* follower = add_beside(anchor, "Source", "follower", "/device:*:1");
  EXPECT_EQ(where(anchor), "CPU:1");
  EXPECT_EQ(where(follower), "CPU:1");
}

TEST_F(Placement, TheOutermostColocationGivesTheRequest) {
  Node *variable = add("Store", "v", {}, "/cpu:0"), *inner = add("Source", "inner", {}, "/cpu:1");
  const Scope outer_scope = colocate_with(*add("Source", "outer", {}, "/cpu:2"));
  const Scope inner_scope = colocate_with(*inner);
  EXPECT_EQ(graph_.add("Write", {variable->output()})->device(), "/cpu:2");
}

TEST_F(Placement, AGeneratorGoesToItsConsumersIfTheyAgree) {
  Node *agreed = add("Source", "agreed"), *torn = add("Source", "torn"), *asked = add("Source", "asked", {}, "/cpu:2");
  Node* cpu_only = add("Source", "cpu_only");
  for (Node* source : {agreed, agreed, torn, asked}) add("Work", "", {source}, "/cpu:1");
  for (Node* source : {torn, cpu_only}) add("Work", "", {source}, "/gpu:1");
  EXPECT_EQ(where(agreed), "CPU:1");
  EXPECT_EQ(why(agreed), kWithConsumers);
  EXPECT_EQ(where(torn), "GPU:0");
  EXPECT_EQ(where(asked), "CPU:2");
  EXPECT_EQ(where(cpu_only), "CPU:0");
}

TEST_F(Placement, AShapeOpFollowsAnInputThatIsNotAGenerator) {
  Node* source = add("Source", "source", {}, "/cpu:2");
  Node* of_work = add("Measure", "of_work", {add("Work", "work", {source}, "/cpu:1")});
  Node* of_source = add("Measure", "of_source", {source});
  EXPECT_EQ(where(of_work), "CPU:1");
  EXPECT_EQ(why(of_work), kWithInput);
  EXPECT_EQ(where(of_source), "GPU:0");
}

TEST_F(Placement, TheLogHasDevicesThenOpsThenGeneratorsAndEachNodeOnce) {
  config_.log_device_placement = true;
  gpus_ = 1;
  Node* work = add("Work", "b", {add("Source", "a")});
  place({});
  place({});
  add("Work", "c", {work}, "/cpu:1");
  place({});
  EXPECT_THAT(log_, ElementsAre("Device mapping:\n", kPrefix + "GPU:0 -> card\n", "b: (Work): " + kPrefix + "GPU:0\n",
                                "a: (Source): " + kPrefix + "GPU:0\n", "c: (Work): " + kPrefix + "CPU:1\n"));
}

TEST_F(Placement, WithNoSinkTheLogIsOnStandardOutput) {
  gpus_ = 0;
  add("Source", "a");
  testing::internal::CaptureStdout();
  Placer(graph_, machine(), {.log_device_placement = true}).place({});
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "Device mapping: no known devices.\na: (Source): " + kPrefix + "CPU:0\n");
}

TEST_F(Placement, AnOverruledRequestIsMentionedWithTheLog) {
  config_.log_device_placement = true;
  place({add("Write", "u", {add("Store", "v", {}, "/device:CPU:0")}, "/device:CPU:1")});
  EXPECT_THAT(warnings_, ElementsAre("Ignoring device specification /device:CPU:1 for node 'u' because the input edge "
                                     "from 'v' is a reference connection and already has a device field set to "
                                     "/device:CPU:0\n"));
}

TEST_F(Placement, AMissingGpuGivesOneWarningHoweverTheGraphGrows) {
  gpus_ = 0;
  Node* variable = add("Store", "v", {}, "/gpu:0");
  Node* work = add("Work", "work", {variable}, "/gpu:1");
  add("Work", "unasked", {work});
  EXPECT_EQ(where(work), "CPU:0");
  EXPECT_EQ(why(work), kFellBack);
  EXPECT_EQ(where(add("Work", "later", {work}, "/gpu:0")), "CPU:0");
  EXPECT_EQ(where(add_beside(variable, "Store", "slot", "/gpu:0")), "CPU:0");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("2 nodes fell back from the requested device because there is no GPU "
                                               "(no driver)")));
}

TEST_F(Placement, FallingBackDropsTypeAndIndexAndCountsEachCause) {
  Node* missing = add("Source", "missing", {}, "/cpu:5");
  Node* variable = add("Store", "v", {}, "/gpu:1");
  add("Write", "cpu_only", {variable}, "/gpu:1");
  EXPECT_EQ(where(missing), "GPU:0");
  EXPECT_EQ(where(variable), "CPU:0");
  EXPECT_THAT(warnings_, ElementsAre(AllOf(HasSubstr("3 nodes"), HasSubstr("1 because there is no /device:CPU:5"),
                                           HasSubstr("2 because there is no GPU kernel for Write"))));
}

TEST_F(Placement, AClashInAGroupIsDroppedUnlessAVariableSettlesIt) {
  Node* anchor = add("Source", "anchor", {}, "/cpu:1");
  Node* follower = add_beside(anchor, "Source", "follower", "/cpu:2");
  Node* variable = add("Store", "v", {}, "/cpu:1");
  Node* beside_variable = add_beside(variable, "Source", "beside", "/cpu:2");
  Node* other_variable = add_beside(variable, "Store", "w", "/cpu:2");
  EXPECT_EQ(where(anchor), "CPU:0");
  EXPECT_EQ(where(follower), "CPU:0");
  EXPECT_EQ(where(beside_variable), "CPU:1");
  EXPECT_EQ(where(other_variable), "CPU:2");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("4 nodes")));
}

TEST_F(Placement, SomeFailuresHaveNoFallback) {
  gpus_ = 0;
  EXPECT_THAT(refusal({add("Source", "a", {}, "/cpu:-1")}), HasSubstr("Malformed device specification '/cpu:-1'"));
  EXPECT_THAT(refusal({add("Source", "b", {}, "/job:worker")}), HasSubstr("explicitly assigned to /job:worker"));
  EXPECT_THAT(refusal({add("Source", "gpu_only")}), HasSubstr("No OpKernel was registered to support Op 'Source'"));
  Node *x = add("Handle", "x", {}, "/cpu:1"), *y = add("Handle", "y", {}, "/cpu:0");
  EXPECT_THAT(refusal({add("UseHandles", "both", {x, y})}), HasSubstr("incompatible resource devices"));
  EXPECT_EQ(where(x), "CPU:1");
  EXPECT_EQ(where(y), "CPU:0");
  EXPECT_THAT(refusal({add("UseHandles", "later", {x, y})}), HasSubstr("incompatible assigned devices"));
}

TEST_F(Placement, AMachineNeedsACpu) {
  EXPECT_THAT([&] { Placer(graph_, {}, {}); },
              testing::Throws<Error>(testing::Property(&Error::code, Code::kNotFound)));
}

TEST_F(StrictPlacement, AMissingDeviceIsAnErrorThatListsTheNeededNodes) {
  gpus_ = 0;
  Node *a = add("Source", "a", {}, "/gpu:0"), *b = add("Work", "b", {a}, "/gpu:0"),
       *c = add("Work", "c", {a}, "/cpu:9");
  add("Work", "unneeded", {a}, "/gpu:0");
  EXPECT_THAT(refusal({c, b, a}),
              AllOf(HasSubstr("Cannot assign a device for operation a: node a was explicitly assigned to /device:GPU:0 "
                              "but available devices are [ " +
                              kPrefix + "CPU:0, "),
                    HasSubstr("no driver"), HasSubstr("no device: b, c"), Not(HasSubstr("unneeded"))));
  EXPECT_THROW(placer_->device_of(*a), Error);
}

TEST_F(StrictPlacement, ErrorsNameTheMemberThatBlocksAGroup) {
  EXPECT_THAT(refusal({add("Write", "cpu_only", {add("Store", "v", {}, "/gpu:0")})}),
              AllOf(HasSubstr("no supported kernel for GPU devices"), HasSubstr("Node cpu_only has none")));
  EXPECT_THAT(refusal({add("Write", "u", {add("Store", "w", {}, "/gpu:5")})}),
              AllOf(HasSubstr("required incompatible device '/device:GPU:5'"), HasSubstr("comes from node w")));
  EXPECT_THAT(
      refusal({add_beside(add("Source", "a", {}, "/cpu:0"), "Source", "b", "/cpu:1")}),
      HasSubstr("Cannot colocate nodes b and a: Cannot merge devices with incompatible ids: '/device:CPU:1' and "
                "'/device:CPU:0'"));
  EXPECT_THAT(refusal({add_beside(add("Source", "cpu_only_a"), "Source", "gpu_only")}),
              HasSubstr("no device type supports both"));
}

TEST_F(StrictPlacement, AnUnneededMemberDoesNotFailItsGroup) {
  Node* variable = add("Store", "v");
  add("Write", "absent", {variable}, "/gpu:9");
  add("Write", "malformed", {variable}, "garbage");
  Node* writer = add("Write", "writer", {variable}, "/gpu:1");
  add("Write", "cpu_only", {variable});
  add_beside(variable, "Source", "clashing", "/cpu:0");
  EXPECT_EQ(where(variable), "GPU:1");
  EXPECT_EQ(where(writer), "GPU:1");
}

TEST_F(Placement, APlacedNodeStaysPutAndNewMembersComeToIt) {
  Node* variable = add("Store", "v");
  EXPECT_EQ(where(variable), "GPU:0");
  EXPECT_EQ(where(add("Write", "writer", {variable}, "/cpu:1")), "GPU:0");
  EXPECT_EQ(where(add_beside(variable, "Store", "slot", "/cpu:1")), "GPU:0");
  EXPECT_EQ(where(add_beside(variable, "Source", "cpu_only_neighbour")), "CPU:0");
  EXPECT_THAT(refusal({add("Write", "cpu_only", {variable})}), HasSubstr("an earlier run placed there"));
  EXPECT_EQ(where(variable), "GPU:0");
}

TEST_F(Placement, GrowthLooksOnlyAtNewNodes) {
  Node* last = add("Store", "v");
  for (int i = 0; i < 100; ++i) place({last = add("Write", "", {last})});
  EXPECT_EQ(kernel_queries_, 2 * graph_.size());
}

}  // namespace
}  // namespace headrace
