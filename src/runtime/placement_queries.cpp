#include "runtime/placement_queries.h"

#include <algorithm>

#include "headrace/op_def.h"
#include "placement/device_name.h"
#include "placement/report.h"
#include "runtime/accelerator.h"
#include "runtime/devices.h"
#include "runtime/pruning.h"

namespace headrace {

PlacementReport runtime::report_placement(const Graph& graph, Placer& placer, const std::vector<Output>& fetches,
                                          const std::vector<Output>& feeds, const std::vector<Node*>& targets) {
  require_members(graph, feeds, fetches, targets);
  std::vector<const Node*> nodes;
  if (fetches.empty() && targets.empty()) {
    std::ranges::copy(graph.nodes(), std::back_inserter(nodes));
  } else {
    const PrunedGraph pruned(feeds, fetches, targets);
    nodes = pruned.nodes();
    // What is given from outside is shown too: a loop's state, and the feeds.
    for (const Node* node : pruned.nodes()) {
      if (!node->op().has(kControlFlow)) continue;
      const ControlBlocks blocks(*node);
      for (const Block* block : {blocks.first, blocks.second}) {
        for (const Output state : block->parameters) nodes.push_back(state.node);
      }
    }
    for (const Output feed : feeds) nodes.push_back(feed.node);
    std::ranges::sort(nodes, {}, &Node::id);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  }
  placer.place({});
  return placement::make_report(graph, placer, nodes, feeds, fetches);
}

PlacementReport place(const Graph& graph, const DescribedMachine& machine, const ConfigProto& config,
                      const std::vector<Output>& fetches, const std::vector<Output>& feeds,
                      const std::vector<Node*>& targets) {
  ConfigProto quiet = config;
  quiet.log_device_placement = false;
  quiet.warning_sink = [](std::string_view) {};
  Placer placer(graph, runtime::imagine(machine, config), quiet);
  return runtime::report_placement(graph, placer, fetches, feeds, targets);
}

std::vector<DeviceAttributes> list_local_devices(const ConfigProto& config) {
  std::vector<DeviceAttributes> devices = runtime::Devices(config).machine().devices;
  for (DeviceAttributes& device : devices) device.name = short_device_name(device.name);
  return devices;
}

bool is_gpu_available(int major, int minor) {
  return std::ranges::any_of(runtime::present_gpus(), [&](const GpuDescription& gpu) {
    return std::pair(gpu.major, gpu.minor) >= std::pair(major, minor);
  });
}

std::string gpu_device_name() { return is_gpu_available() ? "/device:GPU:0" : ""; }

}  // namespace headrace
