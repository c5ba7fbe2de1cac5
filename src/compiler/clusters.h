#pragma once

#include <vector>

namespace headrace::ir {

// A dependency graph whose nodes can be merged without making a cycle. Each attempt looks at a bounded part of the
// graph and gives up beyond it, so the cost stays linear.
class Clusters {
 public:
  // Nodes are added in dependency order. `operands` counts what it reads or writes apart from its edges.
  int add_node(int operands);
  // `value` tells apart the values that pass between two clusters. Ends of an edge that is not `fusable` stay apart.
  void add_edge(int from, int to, int value, bool fusable);

  int find(int node);
  // The one cluster that all edges out of the node's lead to, or -1.
  int sole_successor(int node);
  bool try_merge(int a, int b, int max_nodes, int max_operands);
  // The clusters in dependency order, each with its nodes in the order in which they were added.
  std::vector<std::vector<int>> in_order();

 private:
  struct Edge {
    int node, value;
    bool fusable;
    auto operator<=>(const Edge&) const = default;
  };
  struct Cluster {
    int parent, position, operands, size = 1, visit = 0;
    std::vector<Edge> in, out;
  };

  // Brings a cluster's edges up to date. False if there are too many to look at.
  bool refresh(int cluster, std::vector<Edge>& edges);
  // Collects the clusters that `from` reaches before the position of `to`. False if they lead to `to`.
  bool collect_between(int from, int to, std::vector<Edge> Cluster::*edges, std::vector<int>& found);

  std::vector<Cluster> clusters_;
  int visit_ = 0;
};

}  // namespace headrace::ir
