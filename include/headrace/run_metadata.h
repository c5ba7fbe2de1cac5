#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

struct NodeDef {
  std::string name, op;
  std::vector<std::string> input;  // "node", "node:1" or "^node".
  std::string device;
  Attrs attr;  // Without blocks.
};

struct GraphDef {
  std::vector<NodeDef> node;
};

// One launch, which may compute several nodes, or one copy between devices.
struct NodeExecStats {
  std::string node_name;             // The last of `origins`.
  std::int64_t all_start_nanos = 0;  // Since the Unix epoch.
  std::int64_t all_end_rel_nanos = 0;
  std::string timeline_label;        // "y = MatMul+Relu(x, w)".
  std::vector<std::string> origins;  // The nodes that it computes, in creation order.
  std::vector<std::string> inputs;   // The other nodes that those read.
};

struct DeviceStepStats {
  // A device's full name, or one of a GPU's queues: "/device:GPU:0/stream:1", "/device:GPU:0/memcpy".
  std::string device;
  std::vector<NodeExecStats> node_stats;  // By start time.
};

struct StepStats {
  std::vector<DeviceStepStats> dev_stats;
};

// What a run did. Counts are added to those already here.
struct RunMetadata {
  std::int64_t segments = 0;       // Compiled segments that ran.
  std::int64_t launches = 0;       // Their steps.
  std::int64_t compilations = 0;   // Segments that had to be compiled.
  std::int64_t bindings = 0;       // Segments that met new sizes.
  std::int64_t device_copies = 0;  // Tensors moved between devices, feeds and results included.
  std::int64_t replays = 0;        // Segments that ran as a captured CUDA graph.

  // Each is replaced by a run that succeeds and whose options ask for it.
  StepStats step_stats;
  std::vector<GraphDef> partition_graphs;  // One for each device in use.
};

// JSON for chrome://tracing or Perfetto. `show_dataflow` adds an arrow wherever a device reads another's result.
std::string chrome_trace(const StepStats& stats, bool show_dataflow = true);

}  // namespace headrace
