#include "placement/report.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/fail.h"
#include "placement/data_flow.h"

namespace headrace {
namespace {

const NodePlacement* find_node(const PlacementReport& report, const Node& node) {
  const auto found =
      std::ranges::lower_bound(report.nodes, node.id(), {}, [](const NodePlacement& item) { return item.node->id(); });
  return found != report.nodes.end() && found->node == &node ? &*found : nullptr;
}

std::optional<std::int64_t> byte_count(Output tensor) {
  const std::int64_t count = tensor.shape().count();
  std::int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, size_of(tensor.dtype()), &bytes)) return std::nullopt;
  return bytes;
}

class CopyList {
 public:
  CopyList(PlacementReport& report, const Placer& placer) : report_(report), placer_(placer) {}

  // `reader` is null for a result.
  void add(const placement::Flow& flow, const Node* reader) {
    if (!runs(flow.tensor.node) || !runs(flow.from) || !runs(flow.to)) return;
    const int from = device_of(flow.from), to = device_of(flow.to);
    const bool is_shared = is_cpu(from) && is_cpu(to);
    if (from == to || (is_shared && (flow.from == nullptr || flow.to == nullptr))) return;

    const CopyKind kind = is_shared ? CopyKind::kShared : flow.is_constant ? CopyKind::kOnce : CopyKind::kEachRun;
    // One download serves every CPU device.
    const int memory = is_cpu(to) && !is_shared ? 0 : to;
    const auto [entry, is_new] =
        positions_.try_emplace({flow.tensor.node->id(), flow.tensor.index, memory, kind}, report_.copies.size());
    if (is_new) {
      report_.copies.push_back(
          {flow.tensor, report_.devices[from].name, report_.devices[to].name, byte_count(flow.tensor), kind});
    }
    std::vector<const Node*>& readers = report_.copies[entry->second].readers;
    if (reader != nullptr && (readers.empty() || readers.back() != reader)) readers.push_back(reader);
  }

 private:
  bool runs(const Node* node) const {
    if (node == nullptr) return true;
    const NodePlacement* found = find_node(report_, *node);
    return found != nullptr && found->reason != PlacementReason::kRefused;
  }
  int device_of(const Node* node) const { return node != nullptr ? placer_.device_of(*node) : 0; }
  bool is_cpu(int device) const { return report_.devices[device].device_type == "CPU"; }

  PlacementReport& report_;
  const Placer& placer_;
  std::map<std::tuple<int, int, int, CopyKind>, std::size_t> positions_;
};

}  // namespace

const NodePlacement& PlacementReport::at(const Node& node) const {
  const NodePlacement* found = find_node(*this, node);
  if (found == nullptr) fail(Code::kNotFound, "the placement report has no node '{}'", node.name());
  return *found;
}

PlacementReport placement::make_report(const Graph& graph, const Placer& placer, std::span<const Node* const> nodes,
                                       std::span<const Output> feeds, std::span<const Output> fetches) {
  PlacementReport report{graph, placer.machine().devices};
  report.nodes.reserve(nodes.size());
  for (const Node* node : nodes) report.nodes.push_back(placer.explain(*node));

  DataFlow data_flow(feeds);
  data_flow.extend(graph.nodes());
  CopyList copies(report, placer);
  for (const Node* node : nodes) {
    for (const Flow& flow : data_flow.flows_into(*node)) copies.add(flow, node);
  }
  for (const Output fetch : fetches) copies.add(data_flow.flow_of_result(fetch), nullptr);
  return report;
}

}  // namespace headrace
