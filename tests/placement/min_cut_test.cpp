#include "placement/min_cut.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace headrace::placement {
namespace {

TEST(MinCut, NoOtherSplitIsCheaper) {
  constexpr int kVertices = 9;
  struct Term {
    std::vector<int> vertices;
    int cost;
    bool is_edge;
  };
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    MinCut cut;
    for (int i = 2; i < kVertices; ++i) cut.add_vertex();
    std::vector<Term> terms(14);
    for (auto& [vertices, cost, is_edge] : terms) {
      vertices.resize(kVertices);
      std::iota(vertices.begin(), vertices.end(), 0);
      std::shuffle(vertices.begin(), vertices.end(), random);
      is_edge = random() % 2 == 0;
      vertices.resize(is_edge ? 2 : 1 + random() % 4);
      cost = static_cast<int>(random() % 20);
      is_edge ? cut.add_edge(vertices[0], vertices[1], cost) : cut.add_net(vertices, cost);
    }
    // Bit n of `side` is set if vertex n is with the source.
    const auto cost_of = [&](unsigned side) {
      const auto is_near = [&](int vertex) { return (side >> vertex & 1) != 0; };
      int total = 0;
      for (const auto& [vertices, cost, is_edge] : terms) {
        const bool is_split = std::ranges::any_of(vertices, is_near) && !std::ranges::all_of(vertices, is_near);
        if (is_split && (!is_edge || is_near(vertices[0]))) total += cost;
      }
      return total;
    };
    const std::vector<bool> sides = std::move(cut).source_side();
    unsigned found = 0;
    for (int i = 0; i < kVertices; ++i) found |= static_cast<unsigned>(sides[i]) << i;
    ASSERT_EQ(found % 4, 1);
    const int least = cost_of(found);
    for (unsigned side = 1; side < 1U << kVertices; side += 4) ASSERT_LE(least, cost_of(side)) << trial;
  }
}

}  // namespace
}  // namespace headrace::placement
