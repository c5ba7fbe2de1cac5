// The cost of large graphs, which should grow in proportion to their nodes.
#include <benchmark/benchmark.h>
#include <headrace/headrace.h>

#include <deque>

namespace headrace::bench {
namespace {

// A chain in which each link also reads an older one, so that several values are alive at once.
struct Chain {
  explicit Chain(std::int64_t nodes) {
    const Scope in_graph = as_default(graph);
    input = placeholder(DType::kFloat32, {16});
    std::deque<Output> recent(8, input);
    for (std::int64_t made = 0; made < nodes; made += 2) {
      recent.push_back(tanh(recent.back() + recent.front()));
      recent.pop_front();
    }
    output = recent.back();
  }

  Tensor run(Session& session) const { return session.run(output, {{input, Tensor(std::vector<float>(16, 0.5F))}}); }

  Graph graph;
  Output input, output;
};

void build_graph(benchmark::State& state) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(Chain(state.range()).output.node);
}

void build_and_run_graph(benchmark::State& state) {
  while (state.KeepRunning()) {
    const Chain chain(state.range());
    Session session(chain.graph);
    chain.run(session);
  }
}

void rerun_graph(benchmark::State& state) {
  const Chain chain(state.range());
  Session session(chain.graph);
  chain.run(session);
  while (state.KeepRunning()) chain.run(session);
}

// Includes the report, with its reasons and copies.
void time_placement(benchmark::State& state, bool cost_based) {
  const Chain chain(state.range());
  const ConfigProto config{.placement_options = {.cost_based = cost_based}};
  while (state.KeepRunning()) benchmark::DoNotOptimize(place(chain.graph, {.gpus = 2}, config).nodes.size());
}

void place_graph(benchmark::State& state) { time_placement(state, false); }
void place_graph_by_cost(benchmark::State& state) { time_placement(state, true); }

BENCHMARK(place_graph)->Arg(10'000)->Arg(100'000)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(place_graph_by_cost)->Arg(10'000)->Arg(100'000)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(build_graph)->Arg(10'000)->Arg(100'000)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(build_and_run_graph)->Arg(10'000)->Arg(100'000)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(rerun_graph)->Arg(10'000)->Arg(100'000)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace headrace::bench
