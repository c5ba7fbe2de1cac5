#pragma once

#include <chrono>
#include <deque>
#include <map>

#include "headrace/run_metadata.h"
#include "runtime/gpu.h"
#include "runtime/pruning.h"

namespace headrace::runtime {

class Devices;

// Collects the step stats of one run, on that run's thread.
class Tracer {
 public:
  using Clock = std::chrono::steady_clock;
  using Nodes = std::vector<const Node*>;

  Tracer(const PrunedGraph& graph, Devices& devices);

  static Nodes origins_of(const ir::Step& step);
  int device_of(const Node& node) const { return graph_.device_of(node); }

  // Work that the host has just finished.
  void add_host_work(int device, Clock::time_point start, Nodes origins);
  // The caller queues the work between the interval's events, before it asks for another.
  Interval* add_gpu_work(int device, int stream, Nodes origins);
  // The same for a copy that this GPU device makes. `kind` is "MEMCPYHtoD" or the like.
  Interval* add_copy(int device, std::string_view kind, Output tensor, std::size_t bytes);

  StepStats finish() &&;

 private:
  static constexpr int kCopyStream = -1;

  struct Pending {
    int device, stream;
    NodeExecStats stats;
    Interval interval;
  };
  // A moment on both a GPU's clock and the host's.
  struct Anchor {
    std::unique_ptr<Event> event;
    std::int64_t nanos = 0;
  };

  std::int64_t since_epoch(Clock::time_point time) const;
  const std::string& name_of(int device) const;
  Interval* await(int device, int stream, NodeExecStats stats);
  void read_gpu_times();

  const PrunedGraph& graph_;
  Devices& devices_;
  const std::chrono::nanoseconds epoch_offset_;
  std::map<int, Anchor> anchors_;
  std::deque<Pending> pending_;
  std::map<std::string, std::vector<NodeExecStats>> entries_;
};

}  // namespace headrace::runtime
