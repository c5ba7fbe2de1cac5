#pragma once

#include <string>
#include <vector>

#include "placement/device_table.h"

namespace headrace::placement {

// What a set of nodes that must share a device asks for, and can run on.
struct Group {
  const Request* request = nullptr;
  // The part of the request that comes from variables and other resources. It beats the rest.
  const Request* resource_request = nullptr;
  TypeSet types = 0;
  int device = kNoDevice;           // Once set it never changes, and both requests name it.
  const Node* requester = nullptr;  // A member that the request comes from.
  const Node* limiter = nullptr;    // A member with no kernel for a type that `types` lacks.
};

// The outcome of tying a node to another.
struct Join {
  std::string refusal;             // Empty if they now share a group.
  bool request_overruled = false;  // By the producer of a reference.
};

// The rules of placement: which nodes share a device, and which devices are legal for them. A join that would leave a
// group with no device is refused, so that one bad node cannot take the others down with it.
class Colocation {
 public:
  Colocation(DeviceTable& devices, bool soft, bool require_gpu)
      : devices_(devices), soft_(soft), require_gpu_(require_gpu) {}

  // Gives the next node a group of its own.
  void add(const Node& node, const Request& request, TypeSet types);
  // For an edge that carries a reference or a resource. The producer's request wins.
  Join join_producer(const Node& consumer, const Node& producer);
  // For colocate_with.
  Join join_named(const Node& node, const Node& anchor);

  // Names the group, until it joins another.
  int root_of(const Node& node);
  const Group& group_of(const Node& node) { return groups_[root_of(node)]; }
  // The group's request, loosened as far as needed and allowed to match a device of its types. Null if none does.
  const Request* attainable_request(const Group& group);
  void assign(const Node& node, int device);

 private:
  // Returns the refusal, or nothing.
  std::string unite(const Node& node, Group own, const Node& anchor, Group other);

  DeviceTable& devices_;
  bool soft_, require_gpu_;
  std::vector<int> parent_;
  std::vector<Group> groups_;  // Meaningful at the roots.
};

}  // namespace headrace::placement
