#pragma once

#include <functional>
#include <span>

#include "placement/data_flow.h"
#include "placement/min_cut.h"

namespace headrace::placement {

// The vertices of nodes whose device is settled. A copy to or from another GPU is made whatever is chosen.
inline constexpr int kOnFirstGpu = MinCut::kSource, kOnHost = MinCut::kSink, kElsewhere = -1;

// Makes each cut cost the nanoseconds that it would take to run the nodes once, with the source's side on the GPU.
void add_costs(MinCut& cut, std::span<Node* const> nodes, const DataFlow& data_flow,
               const std::function<int(const Node&)>& vertex_of);

}  // namespace headrace::placement
