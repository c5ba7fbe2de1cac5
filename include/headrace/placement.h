#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/config.h"
#include "headrace/graph.h"

namespace headrace {

// Why a node is where it is.
enum class PlacementReason {
  kDefault,        // The best device: nothing asked for another.
  kRequested,      // Its own request.
  kColocated,      // It shares a device with a variable that it writes, or through colocate_with.
  kLacksKernel,    // The best device that has a kernel for it.
  kWithInput,      // It needs only its input's shape.
  kWithConsumers,  // It has no inputs, and all that use it are there.
  kCheapest,       // PlacementOptions::cost_based chose.
  kFellBack,       // Its request or its colocation could not be met.
  kRefused,        // It has no device, and a run that needs it fails.
};

struct NodePlacement {
  const Node* node = nullptr;  // Its device() is the request.
  std::string device;          // A full name, or empty if it is refused.
  PlacementReason reason = PlacementReason::kDefault;
  std::string explanation;
};

enum class CopyKind {
  kEachRun,
  kOnce,    // A constant, which stays on the GPU.
  kShared,  // Between CPU devices, which share memory, so that no byte moves.
};

// A tensor that is needed on another device than the one that has it. Feeds and results are on the first CPU.
struct DeviceCopy {
  Output tensor;
  std::string source, destination;
  std::optional<std::int64_t> bytes;  // Empty if the shape is not known before the run.
  CopyKind kind = CopyKind::kEachRun;
  std::vector<const Node*> readers;  // Empty for a tensor that is only a result.
};

struct PlacementReport {
  Graph graph;  // Keeps the nodes alive.
  std::vector<DeviceAttributes> devices;
  std::vector<NodePlacement> nodes;  // In creation order.
  std::vector<DeviceCopy> copies;

  // Throws NotFound for a node that is not in the report.
  const NodePlacement& at(const Node& node) const;
};

// "lacks_kernel", "each_run".
std::string_view to_string(PlacementReason reason);
std::string_view to_string(CopyKind kind);
// A line for each node and each copy.
std::string to_string(const PlacementReport& report);
// A Graphviz picture, coloured by device.
std::string to_dot(const PlacementReport& report);

struct DescribedMachine {
  int cpus = 1;
  int gpus = 0;
};

// What Session::placement would say in a new session on that machine. It needs no GPU, and prints nothing.
PlacementReport place(const Graph& graph, const DescribedMachine& machine, const ConfigProto& config = {},
                      const std::vector<Output>& fetches = {}, const std::vector<Output>& feeds = {},
                      const std::vector<Node*>& targets = {});

// The devices that a session with this config would have, under short names such as "/device:GPU:0". These functions
// take no memory on a GPU, and fix no option of later sessions.
std::vector<DeviceAttributes> list_local_devices(const ConfigProto& config = {});
// True if some GPU has at least this compute capability.
bool is_gpu_available(int major = 0, int minor = 0);
// The first GPU's short name, or empty.
std::string gpu_device_name();
// True if the CUDA backend is installed, whether or not it finds a GPU.
bool is_built_with_cuda();

}  // namespace headrace
