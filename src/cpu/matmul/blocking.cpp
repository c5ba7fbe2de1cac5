#include "cpu/matmul/blocking.h"

#include <algorithm>

#include "core/memory.h"

namespace headrace::cpu::matmul {
namespace {

// The additions that one lane makes in a row, which bound the rounding error.
constexpr std::int64_t kChainSteps = 256;

template <class Predicate>
bool all_terms(const Problem& problem, Predicate holds) {
  return problem.k > 0 && std::ranges::all_of(problem.terms, holds);
}

Method choose_body(const Problem& problem, const VectorShape& vectors) {
  const auto is_long_dot = [&](const Factors& term) {
    return term.strides.a_k == 1 && term.strides.b_k == 1 && term.k >= 4 * vectors.lanes;
  };
  if (!all_terms(problem, is_long_dot)) return Method::kWide;
  return problem.n == 1 ? Method::kDotRows : problem.m <= 8 ? Method::kDotColumns : Method::kWide;
}

// For the columns that do not fill a vector. Costs are in multiply-adds of whole vectors, for one row.
Method choose_edge(const Problem& problem, const VectorShape& vectors) {
  const std::int64_t lanes = vectors.lanes, columns = problem.n % lanes, k = problem.k;
  if (columns == 0) return Method::kWide;
  // A second pass over A must save a twentieth of the whole.
  const double affordable = k - 0.05 * k * ceil_div(problem.n, lanes);
  if (all_terms(problem, [&](const Factors& term) { return term.strides.a_k == 1 && term.k >= vectors.group; })) {
    const std::int64_t used = ceil_div(columns * vectors.group, lanes);
    if (used < vectors.group && used * (ceil_div(k, vectors.group) + 3) < affordable) return Method::kGrouped;
  } else if (all_terms(problem, [](const Factors& term) { return term.strides.a_row == 1; })) {
    if (vectors.is_ragged(problem.n)) return Method::kWide;
    if ((columns * k + 8 * lanes) * ceil_div(problem.m, lanes) < affordable * problem.m) return Method::kTransposed;
  }
  return Method::kWide;
}

std::vector<Panel> cut_columns(const Problem& problem, const VectorShape& vectors) {
  const Method body = choose_body(problem, vectors);
  const Method edge = body == Method::kWide ? choose_edge(problem, vectors) : Method::kWide;
  const int lanes = vectors.lanes, most = lanes * vectors.max_vectors;
  const int edge_columns = edge == Method::kWide ? 0 : static_cast<int>(problem.n % lanes);
  const std::int64_t end = problem.n - edge_columns;
  std::vector<Panel> panels;
  panels.reserve(problem.n / most + 2);
  for (std::int64_t first = 0; first < end; first = panels.back().end()) {
    int columns = static_cast<int>(std::min<std::int64_t>(most, end - first));
    // A panel of one vector is slow, so the last gets another from the one before.
    if (vectors.max_vectors > 2 && end - first > most && end - first <= most + lanes) columns -= lanes;
    panels.push_back({body, first, columns, body == Method::kWide ? static_cast<int>(round_up(columns, lanes)) : 0});
  }
  if (edge_columns > 0) {
    const int width = edge == Method::kGrouped ? static_cast<int>(round_up(edge_columns, lanes / vectors.group)) : 0;
    panels.push_back({edge, end, edge_columns, width});
  }
  return panels;
}

// A sum that is spread over several lanes can be as many times longer.
std::int64_t block_steps(Method first_panel, const VectorShape& vectors) {
  if (first_panel == Method::kWide || first_panel == Method::kTransposed) return kChainSteps;
  return kChainSteps * (first_panel == Method::kGrouped ? vectors.group : std::min(4 * vectors.lanes, 8));
}

}  // namespace

Blocking::Blocking(const Problem& problem, const VectorShape& vectors) : panels(cut_columns(problem, vectors)) {
  const std::int64_t most = panels.empty() ? kChainSteps : block_steps(panels[0].method, vectors);
  is_ragged_pair =
      vectors.is_ragged(problem.n) && panels.back().method == Method::kGrouped && problem.terms.size() == 1;
  std::int64_t block_depth = 0;
  for (const auto& [input, k, strides] : problem.terms) {
    const std::int64_t pieces = ceil_div(k, most + most / 4);
    // Pieces start at whole cache lines, unless two threads need equal halves.
    const std::int64_t length = problem.has_heavy_weights() ? round_up(ceil_div(k, round_up(pieces, 2)), vectors.group)
                                                            : round_up(ceil_div(k, pieces), 16);
    for (std::int64_t first = 0; first < k; first += length) {
      const std::int64_t steps = std::min(length, k - first), index = std::ssize(segments);
      if (blocks.empty() || first > 0 || blocks.back().k + steps > most || blocks.back().strides != strides ||
          blocks.back().segments.size() == Block::kMostSegments) {
        blocks.push_back({{index, index}, 0, strides});
        block_depth = 0;
      }
      segments.push_back({input, first, steps});
      ++blocks.back().segments.end;
      blocks.back().k += steps;
      block_depth += round_up(steps, vectors.group);
      depth = std::max(depth, block_depth);
    }
  }
  // An empty sum still writes its zeros.
  if (blocks.empty()) blocks.emplace_back();
}

}  // namespace headrace::cpu::matmul
