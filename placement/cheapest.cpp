#include "placement/cheapest.h"

#include "placement/costs.h"

namespace headrace::placement {

std::unordered_map<int, int> cheapest_devices(std::span<Node* const> nodes, const DataFlow& data_flow,
                                              Colocation& colocation, const DeviceTable& devices,
                                              const std::function<bool(const Node&)>& has_device) {
  const int gpu = devices.anywhere().devices.front();
  if (devices.is_cpu(gpu)) return {};

  struct FreeGroup {
    int root, vertex, cpu;
  };
  std::vector<FreeGroup> free_groups;
  MinCut cut;
  const auto new_vertex = [&](const Node& member) {
    const Group& group = colocation.group_of(member);
    const Request* request = colocation.attainable_request(group);
    if (request == nullptr) return kElsewhere;
    const int best = devices.best_device(*request, group.types);
    if (best != gpu) return devices.is_cpu(best) ? kOnHost : kElsewhere;
    const int cpu = devices.best_device(*request, group.types & devices.cpu_type());
    if (cpu == kNoDevice) return kOnFirstGpu;
    return free_groups.emplace_back(FreeGroup{colocation.root_of(member), cut.add_vertex(), cpu}).vertex;
  };
  std::unordered_map<int, int> vertices;
  const auto vertex_of = [&](const Node& node) {
    if (!has_device(node)) return kElsewhere;
    const auto [entry, is_new] = vertices.try_emplace(colocation.root_of(node));
    if (is_new) entry->second = new_vertex(node);
    return entry->second;
  };
  for (const Node* node : nodes) vertex_of(*node);
  add_costs(cut, nodes, data_flow, vertex_of);

  const std::vector<bool> on_gpu = std::move(cut).source_side();
  std::unordered_map<int, int> chosen;
  for (const FreeGroup& group : free_groups) chosen[group.root] = on_gpu[group.vertex] ? gpu : group.cpu;
  return chosen;
}

}  // namespace headrace::placement
