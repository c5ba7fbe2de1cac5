#include "runtime/partitions.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <tuple>

#include "headrace/op_def.h"
#include "runtime/pruning.h"

namespace headrace::runtime {
namespace {

// Feeds and fetches pass through the first CPU.
constexpr int kClientDevice = 0;

// A tensor of a partition, or with an index of -1 the end of a node.
struct Source {
  std::string node;
  int index;
  DType dtype;
  int device;

  std::string as_input() const {
    return index < 0 ? "^" + node : index == 0 ? node : fmt::format("{}:{}", node, index);
  }
};

class Partitioner {
 public:
  Partitioner(const PlanRequest& request, const Machine& machine)
      : request_(request),
        graph_(*request.graph),
        machine_(machine),
        needed_(graph_.nodes().begin(), graph_.nodes().end()) {}

  std::vector<GraphDef> split() && {
    for (std::int64_t i = 0; i < std::ssize(request_.inputs); ++i) {
      const Output fed = request_.inputs[i].output;
      add(kClientDevice, fed_[fed] = end_point("_arg", "_Arg", fed, i));
    }
    for (const Node* node : graph_.nodes()) add_node(*node, graph_.device_of(*node));
    for (std::int64_t i = 0; i < std::ssize(request_.results); ++i) {
      const Output fetched = request_.results[i].output;
      NodeDef result = end_point("_retval", "_Retval", fetched, i);
      connect(fetched, result, kClientDevice);
      add(kClientDevice, std::move(result));
    }
    std::vector<GraphDef> graphs;
    for (auto& [device, partition] : partitions_) graphs.push_back(std::move(partition));
    return graphs;
  }

 private:
  static NodeDef end_point(std::string_view prefix, std::string op, Output tensor, std::int64_t position) {
    return {.name = fmt::format("{}_{}_{}_{}", prefix, tensor.node->name(), tensor.index, position),
            .op = std::move(op),
            .attr = {{"T", tensor.dtype()}, {"index", position}}};
  }

  void add(int device, NodeDef node) {
    node.device = machine_.devices[device].name;
    partitions_[device].node.push_back(std::move(node));
  }

  void add_node(const Node& node, int device) {
    NodeDef definition{.name = node.name(), .op = node.op().name, .attr = node.attrs()};
    std::erase_if(definition.attr, [](const auto& attr) { return std::holds_alternative<const Block*>(attr.second); });
    for (const Output& input : node.inputs()) connect(input, definition, device);
    for (Node* earlier : node.control_inputs()) connect({earlier, -1}, definition, device);
    add(device, std::move(definition));
  }

  // Adds nothing for an input that the run does without, such as a loop's unused state.
  void connect(Output input, NodeDef& consumer, int device) {
    const Node& producer = *input.node;
    Source source{producer.name(), input.index, input.index < 0 ? DType::kInvalid : input.dtype(), device};
    if (const auto fed = fed_.find(input); fed != fed_.end()) {
      source = {fed->second.name, 0, input.dtype(), kClientDevice};
    } else if (needed_.contains(&producer)) {
      source.device = graph_.device_of(producer);
    } else if (producer.block() != nullptr) {
      // A loop's state has no device of its own.
      if (parameters_.emplace(&producer, device).second) add_node(producer, device);
    } else {
      return;
    }
    consumer.input.push_back((source.device == device ? source : received(source, device)).as_input());
  }

  Source received(const Source& source, int device) {
    const bool is_control = source.index < 0;
    const auto [entry, is_new] = receivers_.try_emplace({source.node, source.index, device});
    if (is_new) {
      const std::size_t edge = receivers_.size() - 1;
      const Attrs attrs{{"tensor_name", fmt::format("edge_{}_{}", edge, source.node)},
                        {"send_device", machine_.devices[source.device].name},
                        {"recv_device", machine_.devices[device].name},
                        {"client_terminated", false}};
      NodeDef send{fmt::format("{}/_{}", source.node, 2 * edge), "_Send", {source.as_input()}, {}, attrs};
      NodeDef receive{fmt::format("{}/_{}", source.node, 2 * edge + 1), "_Recv", {}, {}, attrs};
      if (!is_control) send.attr["T"] = receive.attr["tensor_type"] = source.dtype;
      entry->second = receive.name;
      add(source.device, std::move(send));
      add(device, std::move(receive));
    }
    return {entry->second, is_control ? -1 : 0, source.dtype, device};
  }

  const PlanRequest& request_;
  const PrunedGraph& graph_;
  const Machine& machine_;
  const std::unordered_set<const Node*> needed_;
  std::unordered_map<Output, NodeDef> fed_;
  std::set<std::pair<const Node*, int>> parameters_;
  std::map<std::tuple<std::string, int, int>, std::string> receivers_;  // By node, index and receiving device.
  std::map<int, GraphDef> partitions_;
};

}  // namespace

std::vector<GraphDef> partition_graphs(const PlanRequest& request, const Machine& machine) {
  return Partitioner(request, machine).split();
}

}  // namespace headrace::runtime
