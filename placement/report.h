#pragma once

#include <span>

#include "headrace/placement.h"
#include "placement/placer.h"

namespace headrace::placement {

// For `nodes`, which are placed and in creation order, in a run with these feeds and fetches.
PlacementReport make_report(const Graph& graph, const Placer& placer, std::span<const Node* const> nodes,
                            std::span<const Output> feeds, std::span<const Output> fetches);

}  // namespace headrace::placement
