#include "compiler/clusters.h"

#include <algorithm>

namespace headrace::ir {
namespace {

constexpr std::size_t kMostEdges = 256;
constexpr std::size_t kMostEdgesSearched = 1024;

}  // namespace

int Clusters::add_node(int operands) {
  const int node = static_cast<int>(clusters_.size());
  clusters_.push_back({node, node, operands});
  return node;
}

void Clusters::add_edge(int from, int to, int value, bool fusable) {
  clusters_[from].out.push_back({to, value, fusable});
  clusters_[to].in.push_back({from, value, fusable});
}

int Clusters::find(int node) {
  while (clusters_[node].parent != node) node = clusters_[node].parent = clusters_[clusters_[node].parent].parent;
  return node;
}

bool Clusters::refresh(int cluster, std::vector<Edge>& edges) {
  if (edges.size() > kMostEdges) return false;
  for (Edge& edge : edges) edge.node = find(edge.node);
  std::erase_if(edges, [&](const Edge& edge) { return edge.node == cluster; });
  std::sort(edges.begin(), edges.end());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return true;
}

int Clusters::sole_successor(int node) {
  const int cluster = find(node);
  std::vector<Edge>& out = clusters_[cluster].out;
  return refresh(cluster, out) && !out.empty() && out.front().node == out.back().node ? out.front().node : -1;
}

bool Clusters::collect_between(int from, int to, std::vector<Edge> Cluster::*edges, std::vector<int>& found) {
  const auto [low, high] = std::minmax(clusters_[from].position, clusters_[to].position);
  std::size_t searched = 0;
  ++visit_;
  for (std::size_t next = 0; next <= found.size(); ++next) {
    const int at = next == 0 ? from : found[next - 1];
    const std::vector<Edge>& list = clusters_[at].*edges;
    searched += list.size();
    if (searched > kMostEdgesSearched) return false;
    for (const Edge& edge : list) {
      const int reached = find(edge.node);
      if (reached == to && (at != from || !edge.fusable)) return false;
      Cluster& cluster = clusters_[reached];
      if (cluster.position <= low || cluster.position >= high || cluster.visit == visit_) continue;
      cluster.visit = visit_;
      found.push_back(reached);
    }
  }
  return true;
}

bool Clusters::try_merge(int a, int b, int max_nodes, int max_operands) {
  a = find(a);
  b = find(b);
  if (a == b) return true;
  if (clusters_[a].position > clusters_[b].position) std::swap(a, b);
  Cluster &first = clusters_[a], &second = clusters_[b];
  if (first.size + second.size > max_nodes) return false;
  std::size_t operands = first.operands + second.operands;
  for (const int cluster : {a, b}) {
    for (std::vector<Edge>* edges : {&clusters_[cluster].in, &clusters_[cluster].out}) {
      if (!refresh(cluster, *edges)) return false;
      operands +=
          std::count_if(edges->begin(), edges->end(), [&](const Edge& e) { return e.node != a && e.node != b; });
    }
  }
  if (operands > static_cast<std::size_t>(max_operands)) return false;
  std::vector<int> after, before;
  if (!collect_between(a, b, &Cluster::out, after) || !collect_between(b, a, &Cluster::in, before)) return false;

  // Between the two, what the second needs moves ahead of the merged cluster, and what needs the first moves behind.
  std::vector<int> positions{first.position, second.position};
  for (std::vector<int>* moved : {&before, &after}) {
    std::sort(moved->begin(), moved->end(),
              [&](int x, int y) { return clusters_[x].position < clusters_[y].position; });
    for (const int cluster : *moved) positions.push_back(clusters_[cluster].position);
  }
  std::sort(positions.begin(), positions.end());
  auto position = positions.begin();
  for (const int cluster : before) clusters_[cluster].position = *position++;
  first.position = *position;
  position += 2;
  for (const int cluster : after) clusters_[cluster].position = *position++;

  second.parent = a;
  first.size += second.size;
  first.operands += second.operands;
  first.in.insert(first.in.end(), second.in.begin(), second.in.end());
  first.out.insert(first.out.end(), second.out.begin(), second.out.end());
  second.in = second.out = {};
  return true;
}

std::vector<std::vector<int>> Clusters::in_order() {
  std::vector<std::vector<int>> order(clusters_.size());
  for (int node = 0; node < std::ssize(clusters_); ++node) order[clusters_[find(node)].position].push_back(node);
  std::erase_if(order, [](const std::vector<int>& nodes) { return nodes.empty(); });
  return order;
}

}  // namespace headrace::ir
