#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "headrace/graph.h"

namespace headrace::placement {

// A tensor's elements going from where they are to where they are used. Each end is the device of a node, or host
// memory if that is null.
struct Flow {
  Output tensor;
  const Node* from = nullptr;
  const Node* to = nullptr;
  bool is_constant = false;  // Compiled into its reader, so that it moves only once.
};

// Which edges of a graph carry data, whatever the devices. The others carry a shape, or what follows from shapes.
class DataFlow {
 public:
  explicit DataFlow(std::span<const Output> feeds = {}) : fed_(feeds.begin(), feeds.end()) {}

  // Takes all of a graph's nodes, in creation order.
  void extend(std::span<Node* const> nodes);

  std::vector<Flow> flows_into(const Node& node) const;
  Flow flow_of_result(Output result) const { return flow(result, nullptr, /*is_compiled=*/false); }
  // False for a node that is resolved while a run is planned.
  bool does_work(const Node& node) const;

 private:
  enum class Role { kWork, kFed, kConstant, kFromShapes, kVariable, kVariableAlias, kLoopState };
  struct Facts {
    Role role;
    const Node* holder;  // The node on whose device its outputs are.
  };

  Facts classify(const Node& node) const;
  // True if every reader that is compiled works it out for itself.
  bool is_recomputed(Output output) const;
  Flow flow(Output tensor, const Node* to, bool is_compiled) const;

  std::unordered_set<Output> fed_;
  std::vector<Facts> facts_;  // By node id.
};

}  // namespace headrace::placement
