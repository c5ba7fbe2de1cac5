#include "placement/colocation.h"

#include <algorithm>

#include "placement/refusals.h"

namespace headrace::placement {
namespace {

template <class T>
bool differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && a != b;
}

// TensorFlow's word for the first field that the names disagree on, or null.
const char* clash_between(const DeviceSpec& a, const DeviceSpec& b) {
  if (differ(a.job, b.job)) return "jobs";
  if (differ(a.replica, b.replica)) return "replicas";
  if (differ(a.task, b.task)) return "tasks";
  if (differ(a.device_type, b.device_type)) return "types";
  if (differ(a.device_index, b.device_index)) return "ids";
  return nullptr;
}

DeviceSpec task_of(const DeviceSpec& spec) { return {.job = spec.job, .replica = spec.replica, .task = spec.task}; }

// Leaves out a type or an index that the names disagree on.
DeviceSpec compromise(const DeviceSpec& a, const DeviceSpec& b) {
  DeviceSpec merged = a.make_merged_spec(b);
  if (differ(a.device_type, b.device_type)) return task_of(merged);
  if (differ(a.device_index, b.device_index)) merged.device_index.reset();
  return merged;
}

bool makes_resource(const Node& node) {
  return node.inputs().empty() && node.output_count() == 1 &&
         (node.output().is_ref() || node.output().dtype() == DType::kResource);
}

// A group that has its device takes in another, whatever that one asked for.
void yield_to_placed(Group& group, const Group& other) {
  if (group.device == kNoDevice && other.device != kNoDevice) group.request = group.resource_request = other.request;
}

}  // namespace

void Colocation::add(const Node& node, const Request& request, TypeSet types) {
  parent_.push_back(node.id());
  groups_.push_back({.request = &request,
                     .resource_request = makes_resource(node) ? &request : &devices_.anywhere(),
                     .types = types,
                     .requester = &node,
                     .limiter = &node});
}

Join Colocation::join_producer(const Node& consumer, const Node& producer) {
  if (root_of(consumer) == root_of(producer)) return {};
  Group own = group_of(consumer), other = group_of(producer);
  const bool overruled = clash_between(own.request->spec, other.request->spec) != nullptr;
  if (soft_) {
    yield_to_placed(own, other);
    yield_to_placed(other, own);
  }
  if (clash_between(own.resource_request->spec, other.resource_request->spec) != nullptr) {
    return {.refusal = resources_apart(own, other)};
  }
  if (overruled) {
    own.request = other.request = &devices_.request(other.request->spec.make_merged_spec(own.resource_request->spec));
    own.requester = other.requester;
  }
  return {.refusal = unite(consumer, own, producer, other), .request_overruled = overruled};
}

Join Colocation::join_named(const Node& node, const Node& anchor) {
  if (root_of(node) == root_of(anchor)) return {};
  Group own = group_of(node), other = group_of(anchor);
  if (soft_) {
    yield_to_placed(own, other);
    yield_to_placed(other, own);
  }
  const DeviceSpec &a = own.request->spec, &b = other.request->spec;
  const char* clash = clash_between(own.resource_request->spec, other.resource_request->spec);
  if (clash == nullptr) clash = soft_ ? clash_between(task_of(a), task_of(b)) : clash_between(a, b);
  if (clash != nullptr) return {.refusal = requests_clash(node, own, anchor, other, clash)};
  return {.refusal = unite(node, own, anchor, other)};
}

std::string Colocation::unite(const Node& node, Group own, const Node& anchor, Group other) {
  Group merged = other;
  if (own.resource_request != other.resource_request) {
    merged.resource_request =
        &devices_.request(own.resource_request->spec.make_merged_spec(other.resource_request->spec));
  }
  if (own.request != other.request) {
    merged.request = &devices_.request(
        compromise(own.request->spec, other.request->spec).make_merged_spec(merged.resource_request->spec));
  }
  if (merged.request->name != other.request->name) merged.requester = own.requester;
  merged.types &= own.types;
  if (merged.types != other.types) merged.limiter = own.limiter;
  merged.device = std::max(own.device, other.device);

  if (merged.types == 0) return no_common_type(node, anchor);
  if (attainable_request(merged) == nullptr) return no_device(node, merged, devices_);

  // The older root stays, which with path halving keeps chains short.
  const int own_root = root_of(node), other_root = root_of(anchor);
  const int root = std::min(own_root, other_root);
  parent_[own_root] = parent_[other_root] = root;
  groups_[root] = merged;
  return {};
}

const Request* Colocation::attainable_request(const Group& group) {
  const auto if_attainable = [&](const Request& request) {
    return devices_.best_device(request, group.types) == kNoDevice ? nullptr : &request;
  };
  if (const Request* whole = if_attainable(*group.request)) return whole;
  if (!soft_ || group.device != kNoDevice) return nullptr;
  if (require_gpu_ && group.request->devices.empty() && group.request->spec.device_type == "GPU") return nullptr;

  // A resource leaves the device that it asked for only as a last resort.
  const DeviceSpec task = task_of(group.request->spec);
  const Request* near_resource = if_attainable(devices_.request(task.make_merged_spec(group.resource_request->spec)));
  return near_resource != nullptr ? near_resource : if_attainable(devices_.request(task));
}

void Colocation::assign(const Node& node, int device) {
  Group& group = groups_[root_of(node)];
  group.device = device;
  group.request = group.resource_request = &devices_.exactly(device);
}

int Colocation::root_of(const Node& node) {
  int member = node.id();
  while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
  return member;
}

}  // namespace headrace::placement
