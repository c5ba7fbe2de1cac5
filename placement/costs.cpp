#include "placement/costs.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "headrace/op_def.h"

namespace headrace::placement {
namespace {

// Round figures for a server with one card. They are fixed, so that a graph is placed alike on every machine.
struct Speeds {
  double start_ns, bytes_per_ns, flops_per_ns;
};
constexpr Speeds kCpu{100, 20, 200}, kGpu{5'000, 1'000, 10'000};
constexpr double kCopyStartNs = 10'000, kCopyBytesPerNs = 10;
// For what is not known until the graph runs.
constexpr double kAssumedExtent = 128;
constexpr double kLongestNs = 1e12;

double element_count(Output tensor) {
  if (!tensor.shape().has_rank()) return kAssumedExtent * kAssumedExtent;
  double count = 1;
  for (const std::int64_t extent : tensor.shape().extents()) {
    count *= extent == kUnknown ? kAssumedExtent : static_cast<double>(extent);
  }
  return count;
}

double byte_count(Output tensor) { return element_count(tensor) * static_cast<double>(size_of(tensor.dtype())); }

MinCut::Cost cost_of(double nanoseconds) { return std::llround(std::min(nanoseconds, kLongestNs)); }

double work_ns(const Node& node, const Speeds& speeds) {
  double bytes = 0, sizes = element_count(node.output());
  for (int i = 0; i < node.output_count(); ++i) bytes += byte_count(node.output(i));
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    if (input_def(node, i).is_static) continue;
    bytes += byte_count(node.inputs()[i]);
    sizes *= element_count(node.inputs()[i]);
  }
  // The three sizes of a matrix product multiply to (m k n) squared.
  const double flops = node.op().has(kContraction) ? 2 * std::sqrt(sizes) : 0;
  return speeds.start_ns + std::max(bytes / speeds.bytes_per_ns, flops / speeds.flops_per_ns);
}

// It runs once, so its time should not decide where a variable is trained.
bool is_initializer(const Node& node) {
  return node.output().is_ref() && !node.inputs().empty() && node.name() == node.inputs()[0].node->name() + "/Assign";
}

// A number that the compiler works out from constants, such as a learning rate that is cast.
bool is_folded(const Node& node) {
  return node.op().lower && !node.op().has(kStateful) && node.output().shape().rank() == 0 &&
         std::ranges::all_of(node.inputs(), [](Output input) { return input.node->op().has(kConstant); });
}

// For each tensor, the vertices that have it or use it. It is copied once if they are not all on one side.
class Nets {
 public:
  explicit Nets(const std::function<int(const Node&)>& vertex_of) : vertex_of_(vertex_of) {}

  void add(const Flow& flow) {
    const auto [entry, is_new] = positions_.try_emplace(flow.tensor, nets_.size());
    if (is_new) nets_.push_back({flow.tensor});
    if (flow.is_constant || flow.from == flow.to) return;
    for (const Node* end : {flow.from, flow.to}) {
      const int vertex = end != nullptr ? vertex_of_(*end) : kOnHost;
      if (vertex != kElsewhere) nets_[entry->second].vertices.push_back(vertex);
    }
  }

  bool has(Output tensor) const { return positions_.contains(tensor); }

  void add_to(MinCut& cut) && {
    for (auto& [tensor, vertices] : nets_) {
      std::sort(vertices.begin(), vertices.end());
      vertices.erase(std::unique(vertices.begin(), vertices.end()), vertices.end());
      cut.add_net(vertices, cost_of(kCopyStartNs + byte_count(tensor) / kCopyBytesPerNs));
    }
  }

 private:
  struct Net {
    Output tensor;
    std::vector<int> vertices;
  };
  const std::function<int(const Node&)>& vertex_of_;
  std::unordered_map<Output, std::size_t> positions_;
  std::vector<Net> nets_;
};

}  // namespace

void add_costs(MinCut& cut, std::span<Node* const> nodes, const DataFlow& data_flow,
               const std::function<int(const Node&)>& vertex_of) {
  Nets nets(vertex_of);
  for (const Node* node : nodes) {
    for (const Flow& flow : data_flow.flows_into(*node)) nets.add(flow);
  }
  for (const Node* node : nodes) {
    if (!data_flow.does_work(*node) || is_initializer(*node) || is_folded(*node)) continue;
    // A value that nothing uses is there to be fetched.
    for (int i = 0; i < node->output_count(); ++i) {
      const Output output = node->output(i);
      if (!output.is_ref() && !nets.has(output)) nets.add(data_flow.flow_of_result(output));
    }
    const int vertex = vertex_of(*node);
    if (vertex == kOnFirstGpu || vertex == kOnHost || vertex == kElsewhere) continue;
    const double saving = work_ns(*node, kCpu) - work_ns(*node, kGpu);
    saving > 0 ? cut.add_edge(kOnFirstGpu, vertex, cost_of(saving)) : cut.add_edge(vertex, kOnHost, cost_of(-saving));
  }
  std::move(nets).add_to(cut);
}

}  // namespace headrace::placement
