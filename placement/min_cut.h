#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace headrace::placement {

// Splits vertices into two sides at the least total cost, exactly, by Dinic's maximum flow.
class MinCut {
 public:
  using Cost = std::int64_t;
  // These two vertices exist from the start, and are on their own sides.
  static constexpr int kSource = 0, kSink = 1;

  int add_vertex();
  // Paid if `from` is on the source's side and `to` is not.
  void add_edge(int from, int to, Cost cost);
  // Paid once, unless all of the vertices are on one side. None is given twice.
  void add_net(std::span<const int> vertices, Cost cost);
  // By vertex. Of the cheapest cuts, the one with the fewest vertices on the source's side.
  std::vector<bool> source_side() &&;

 private:
  // Edges come in pairs: number n ^ 1 is the reverse of n.
  struct Edge {
    int to, next;
    Cost room;
  };

  void add_pair(int from, int to, Cost forward, Cost backward);
  bool measure_levels();
  void fill_shortest_paths();

  std::vector<int> first_edge_{-1, -1};
  std::vector<Edge> edges_;
  std::vector<int> level_;  // The distance from the source over edges with room, or -1.
};

}  // namespace headrace::placement
