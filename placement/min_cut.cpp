#include "placement/min_cut.h"

#include <algorithm>
#include <utility>

namespace headrace::placement {

int MinCut::add_vertex() {
  first_edge_.push_back(-1);
  return static_cast<int>(first_edge_.size()) - 1;
}

void MinCut::add_pair(int from, int to, Cost forward, Cost backward) {
  const int number = static_cast<int>(edges_.size());
  edges_.push_back({to, std::exchange(first_edge_[from], number), forward});
  edges_.push_back({from, std::exchange(first_edge_[to], number + 1), backward});
}

void MinCut::add_edge(int from, int to, Cost cost) { add_pair(from, to, cost, 0); }

void MinCut::add_net(std::span<const int> vertices, Cost cost) {
  if (vertices.size() < 2) return;
  if (vertices.size() == 2) return add_pair(vertices[0], vertices[1], cost, cost);
  // Every path between two members crosses the middle edge, and no other edge is cheaper to cut.
  const int entry = add_vertex(), exit = add_vertex();
  add_edge(entry, exit, cost);
  for (const int vertex : vertices) {
    add_edge(vertex, entry, cost);
    add_edge(exit, vertex, cost);
  }
}

bool MinCut::measure_levels() {
  level_.assign(first_edge_.size(), -1);
  level_[kSource] = 0;
  std::vector<int> queue{kSource};
  for (std::size_t i = 0; i < queue.size(); ++i) {
    for (int edge = first_edge_[queue[i]]; edge >= 0; edge = edges_[edge].next) {
      const int to = edges_[edge].to;
      if (edges_[edge].room == 0 || level_[to] >= 0) continue;
      level_[to] = level_[queue[i]] + 1;
      if (to != kSink) queue.push_back(to);
    }
  }
  return level_[kSink] >= 0;
}

// Any level may step to the sink, so that one round serves paths of every length.
void MinCut::fill_shortest_paths() {
  std::vector<int> untried = first_edge_, path;
  while (true) {
    const int vertex = path.empty() ? kSource : edges_[path.back()].to;
    if (vertex == kSink) {
      const auto narrowest = std::ranges::min_element(path, {}, [&](int edge) { return edges_[edge].room; });
      const Cost flow = edges_[*narrowest].room;
      for (const int edge : path) {
        edges_[edge].room -= flow;
        edges_[edge ^ 1].room += flow;
      }
      path.erase(narrowest, path.end());
      continue;
    }
    const auto leads_on = [&](const Edge& edge) {
      return edge.room > 0 && (edge.to == kSink || level_[edge.to] == level_[vertex] + 1);
    };
    int& edge = untried[vertex];
    while (edge >= 0 && !leads_on(edges_[edge])) edge = edges_[edge].next;
    if (edge >= 0) {
      path.push_back(edge);
    } else if (path.empty()) {
      return;
    } else {
      level_[vertex] = -1;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::source_side() && {
  while (measure_levels()) fill_shortest_paths();
  std::vector<bool> side;
  for (const int level : level_) side.push_back(level >= 0);
  return side;
}

}  // namespace headrace::placement
