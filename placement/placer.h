#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/placement.h"

namespace headrace {

// The devices of a session, and what they can run.
struct Machine {
  std::vector<DeviceAttributes> devices;  // The CPUs, then the GPUs.
  std::string gpu_absence_reason;         // A clause, when there is no GPU.
  std::function<bool(const Node&, std::string_view device_type)> has_kernel;
};

// Assigns a growing graph's nodes to devices. Not thread-safe.
class Placer {
 public:
  // Logs the device mapping, if the config asks for the log. Throws if the machine lacks a CPU, or a required GPU.
  Placer(Graph graph, Machine machine, const ConfigProto& config);
  ~Placer();

  // Places and logs the nodes added since the last call, at a cost that depends on their number alone. Then throws
  // if any of the `needed` nodes has no device.
  void place(std::span<const Node* const> needed);
  // An index into the machine's devices, which never changes. Throws for a node that has no device.
  int device_of(const Node& node) const;
  // Also for a node that has no device.
  NodePlacement explain(const Node& node) const;
  const Machine& machine() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
