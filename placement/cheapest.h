#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "placement/colocation.h"
#include "placement/data_flow.h"

namespace headrace::placement {

// The device of least estimated time for each group of `nodes` that is free to run on a CPU or on the first GPU, by
// the group's root. `has_device` is false for a node that is refused.
std::unordered_map<int, int> cheapest_devices(std::span<Node* const> nodes, const DataFlow& data_flow,
                                              Colocation& colocation, const DeviceTable& devices,
                                              const std::function<bool(const Node&)>& has_device);

}  // namespace headrace::placement
