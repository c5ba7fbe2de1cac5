#include "placement/placer.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.h"
#include "headrace/op_def.h"
#include "placement/cheapest.h"
#include "placement/colocation.h"
#include "placement/refusals.h"
#include "placement/reporter.h"

namespace headrace {
namespace {

using namespace placement;

// Stands for the device of a generator's consumers when they have none in common.
constexpr int kSeveralDevices = -2;

struct Decision {
  const Request* request = nullptr;  // Null if the node is unfit for any group: a malformed name, or no kernel.
  int device = kNoDevice;
  int consumers_device = kNoDevice;
  PlacementReason reason = PlacementReason::kDefault;
  const Node* partner = nullptr;       // For kColocated: the member that decided, if one did.
  const std::string* cause = nullptr;  // For kFellBack.
  bool request_overruled = false;
  bool colocation_dropped = false;
};

// A node that is cheap to put beside its consumers, and so is placed after them.
bool is_generator(const Node& node) {
  return node.inputs().empty() && node.output_count() == 1 && !node.output().is_ref();
}

bool takes_by_reference(const Node& node, int index) {
  const Output input = node.inputs()[index];
  return input.dtype() == DType::kResource || (input.is_ref() && input_def(node, index).is_ref);
}

// True for a control dependency that one of the node's inputs has too. TensorFlow leaves such an edge out.
bool is_implied(const Node& earlier, const Node& node) {
  return std::ranges::any_of(node.inputs(),
                             [&](Output input) { return std::ranges::count(input.node->control_inputs(), &earlier); });
}

bool allows(const Request& request, int device) {
  return std::find(request.devices.begin(), request.devices.end(), device) != request.devices.end();
}

}  // namespace

struct Placer::State {
  State(Graph graph, Machine machine, const ConfigProto& config)
      : graph(std::move(graph)),
        soft(config.allow_soft_placement.value_or(true)),
        devices(std::move(machine), config.placement_options),
        colocation(devices, soft, config.placement_options.require_gpu),
        reporter(config) {
    if (config.placement_options.cost_based) data_flow.emplace();
  }

  void place_new_nodes() {
    const std::vector<Node*> nodes = graph.nodes(static_cast<int>(decisions.size()));
    // The machine is asked first: if it throws, nothing has changed.
    std::vector<TypeSet> types;
    types.reserve(nodes.size());
    for (const Node* node : nodes) types.push_back(devices.types_with_kernel(*node));

    for (std::size_t i = 0; i < nodes.size(); ++i) admit(*nodes[i], types[i]);
    for (const Node* node : nodes) join_producers(*node);
    for (const Node* node : nodes) join_named_groups(*node);
    if (data_flow) {
      data_flow->extend(nodes);
      cheapest =
          cheapest_devices(nodes, *data_flow, colocation, devices, [&](auto& node) { return !is_blocked(node); });
    }
    for (const Node* node : nodes) {
      if (!is_generator(*node)) choose_device(*node);
    }
    for (const Node* node : nodes) attract_producers(*node);
    for (const Node* node : nodes) {
      if (is_generator(*node)) choose_device(*node);
    }
  }

  void admit(const Node& node, TypeSet types) {
    Decision& decision = decisions.emplace_back();
    try {
      decision.request = &devices.request_of(node);
    } catch (const ValueError& malformed) {
      block(node, malformed.what());
    }
    if (types == 0) {
      decision.request = nullptr;
      block(node, no_kernel(node, devices));
    }
    colocation.add(node, decision.request != nullptr ? *decision.request : devices.anywhere(), types);
  }

  void join_producers(const Node& node) {
    for (int index = 0; index < std::ssize(node.inputs()) && !is_blocked(node); ++index) {
      const Node& producer = *node.inputs()[index].node;
      if (!takes_by_reference(node, index) || !is_fit(producer)) continue;
      Join join = colocation.join_producer(node, producer);
      if (!join.refusal.empty()) {
        block(node, std::move(join.refusal));
      } else if (join.request_overruled) {
        decisions[node.id()].request_overruled = true;
        reporter.remark(fmt::format(
            "Ignoring device specification {} for node '{}' because the input edge from '{}' is a reference "
            "connection and already has a device field set to {}",
            node.device(), node.name(), producer.name(), colocation.group_of(producer).request->name));
      }
    }
  }

  void join_named_groups(const Node& node) {
    if (const auto early = first_to_name.find(node.name()); early != first_to_name.end()) {
      join_named(node, *early->second);
    }
    for (const std::string& name : node.colocation()) {
      const Node* anchor = graph.find(name);
      if (anchor == nullptr || anchor->id() >= std::ssize(decisions)) {
        anchor = first_to_name.try_emplace(name, &node).first->second;
      }
      join_named(node, *anchor);
    }
  }

  void join_named(const Node& node, const Node& anchor) {
    if (is_blocked(node) || !is_fit(anchor)) return;
    Join join = colocation.join_named(node, anchor);
    if (join.refusal.empty()) return;
    if (!soft) return block(node, std::move(join.refusal));
    decisions[node.id()].colocation_dropped = true;
    reporter.remark(fmt::format(
        "Ignoring request to colocate node '{}' with nodes in colocation group '{}' because soft placement is on",
        node.name(), anchor.name()));
  }

  void attract_producers(const Node& consumer) {
    if (is_blocked(consumer)) return;
    const int device = is_generator(consumer) ? kSeveralDevices : decisions[consumer.id()].device;
    const auto attract = [&](const Node& producer) {
      int& common = decisions[producer.id()].consumers_device;
      common = common == kNoDevice || common == device ? device : kSeveralDevices;
    };
    for (const Output& input : consumer.inputs()) attract(*input.node);
    for (const Node* input : consumer.control_inputs()) {
      if (is_generator(*input) && !is_implied(*input, consumer)) attract(*input);
    }
  }

  void choose_device(const Node& node) {
    if (is_blocked(node)) return;
    const Group group = colocation.group_of(node);
    const Request* attainable = colocation.attainable_request(group);
    if (attainable == nullptr) return block(node, no_device(node, group, devices));

    Decision& decision = decisions[node.id()];
    const auto by_cost = cheapest.find(colocation.root_of(node));
    const bool is_by_cost = by_cost != cheapest.end() && allows(*attainable, by_cost->second);
    const int best = is_by_cost ? by_cost->second : devices.best_device(*attainable, group.types);
    const int neighbour = neighbours_device(node);
    const bool follows = neighbour >= 0 && allows(*attainable, neighbour) && devices.has_type(neighbour, group.types);
    decision.device = follows ? neighbour : best;
    colocation.assign(node, decision.device);

    const DeviceAttributes& device = devices.machine().devices[decision.device];
    reporter.log_node(node, device);
    if (const auto cause = cause_of_fallback(decision, group)) {
      decision.reason = PlacementReason::kFellBack;
      decision.cause = &*causes.insert(*cause).first;
      reporter.count_fallback(node, device, *cause);
    } else if (decision.device != best) {
      decision.reason = is_generator(node) ? PlacementReason::kWithConsumers : PlacementReason::kWithInput;
    } else if (is_by_cost) {
      decision.reason = PlacementReason::kCheapest;
    } else {
      decision.reason = reason_for_best(node, decision, group);
      decision.partner = group.types == devices.all_types() || group.limiter == &node ? group.requester : group.limiter;
    }
  }

  // The device that would spare the node a copy, or a negative number.
  int neighbours_device(const Node& node) const {
    if (is_generator(node)) return decisions[node.id()].consumers_device;
    if (node.op().has(kFollowsInput) && !node.inputs().empty()) return decisions[node.inputs()[0].node->id()].device;
    return kNoDevice;
  }

  std::optional<std::string> cause_of_fallback(const Decision& decision, const Group& group) const {
    const Request& request = *decision.request;
    const bool unmet = !decision.request_overruled && !allows(request, decision.device);
    if (!unmet && !decision.colocation_dropped) return std::nullopt;
    if (unmet && request.devices.empty()) return absence_of(request, devices);
    if (unmet && devices.best_device(request, group.types) == kNoDevice) {
      return missing_kernel_clause(request, *group.limiter, devices);
    }
    return "nodes that should share a device need different ones";
  }

  PlacementReason reason_for_best(const Node& node, const Decision& decision, const Group& group) const {
    const Request& request = *decision.request;
    if (decision.request_overruled) return PlacementReason::kColocated;
    if (decision.device == request.devices[0]) {
      return request.name.empty() ? PlacementReason::kDefault : PlacementReason::kRequested;
    }
    const bool is_own_limit = group.limiter == &node && decision.device == devices.best_device(request, group.types);
    return is_own_limit ? PlacementReason::kLacksKernel : PlacementReason::kColocated;
  }

  bool is_fit(const Node& node) const { return decisions[node.id()].request != nullptr; }
  bool is_blocked(const Node& node) const { return refusals.contains(node.id()); }
  void block(const Node& node, std::string refusal) { refusals.try_emplace(node.id(), std::move(refusal)); }

  // Throws the first blocked node's refusal, with the names of the others.
  void require_devices(std::span<const Node* const> nodes) const {
    if (refusals.empty()) return;
    std::vector<const Node*> blocked;
    std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(blocked), [&](auto node) { return is_blocked(*node); });
    if (blocked.empty()) return;
    std::sort(blocked.begin(), blocked.end(), [](const Node* a, const Node* b) { return a->id() < b->id(); });

    const Node& first = *blocked[0];
    std::string message = refusals.at(first.id());
    for (std::size_t i = 1; i < blocked.size(); ++i) {
      message += i == 1 ? "\nOther nodes of this run that have no device: " : ", ";
      message += blocked[i]->name();
    }
    Error error(Code::kInvalidArgument, std::move(message));
    error.attribute_to(first.op().name, first.name(), first.location());
    throw error;
  }

  const Decision& decision_for(const Node& node) const {
    if (node.id() >= std::ssize(decisions)) fail(Code::kInternal, "Node '{}' has not been placed yet", node.name());
    return decisions[node.id()];
  }

  std::string explanation(const Node& node, const Decision& decision) const {
    switch (decision.reason) {
      case PlacementReason::kRequested:
        return "it asks for " + decision.request->name;
      case PlacementReason::kColocated:
        return decision.partner == &node ? "it shares a device with its group"
                                         : fmt::format("it shares a device with '{}'", decision.partner->name());
      case PlacementReason::kLacksKernel:
        return missing_kernel_clause(*decision.request, node, devices);
      case PlacementReason::kWithInput:
        return fmt::format("it needs only the shape of '{}'", node.inputs()[0].name());
      case PlacementReason::kWithConsumers:
        return "all that use it are there";
      case PlacementReason::kCheapest:
        return "the estimated time is least there";
      case PlacementReason::kFellBack:
        return "it fell back because " + *decision.cause;
      default:
        return "that is the default device";
    }
  }

  Graph graph;
  bool soft;
  DeviceTable devices;
  Colocation colocation;
  Reporter reporter;
  std::vector<Decision> decisions;                // By node id.
  std::unordered_map<int, std::string> refusals;  // By node id.
  std::unordered_set<std::string> causes;
  std::optional<DataFlow> data_flow;      // Only if placement is by cost, as is the next.
  std::unordered_map<int, int> cheapest;  // For the newest nodes: devices, by the root of a group.
  // For a colocation name that belongs to no node yet: the first node that gave it.
  std::unordered_map<std::string, const Node*> first_to_name;
};

Placer::Placer(Graph graph, Machine machine, const ConfigProto& config)
    : state_(std::make_unique<State>(std::move(graph), std::move(machine), config)) {
  state_->reporter.log_devices(state_->devices.machine().devices);
  state_->reporter.flush();
}

Placer::~Placer() = default;

void Placer::place(std::span<const Node* const> needed) {
  state_->place_new_nodes();
  state_->reporter.flush();
  state_->require_devices(needed);
}

int Placer::device_of(const Node& node) const {
  const Node* const only[] = {&node};
  state_->require_devices(only);
  return state_->decision_for(node).device;
}

NodePlacement Placer::explain(const Node& node) const {
  const Decision& decision = state_->decision_for(node);
  if (state_->is_blocked(node)) return {&node, "", PlacementReason::kRefused, state_->refusals.at(node.id())};
  std::string explanation = state_->explanation(node, decision);
  if (decision.request->name != state_->devices.request(node.device()).name) {
    explanation += fmt::format(" (device_map turned '{}' into '{}')", node.device(), decision.request->name);
  }
  return {&node, machine().devices[decision.device].name, decision.reason, std::move(explanation)};
}

const Machine& Placer::machine() const { return state_->devices.machine(); }

}  // namespace headrace
