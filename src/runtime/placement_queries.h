#pragma once

#include "headrace/placement.h"
#include "placement/placer.h"

namespace headrace::runtime {

// See Session::placement. `placer` is the graph's.
PlacementReport report_placement(const Graph& graph, Placer& placer, const std::vector<Output>& fetches,
                                 const std::vector<Output>& feeds, const std::vector<Node*>& targets);

}  // namespace headrace::runtime
