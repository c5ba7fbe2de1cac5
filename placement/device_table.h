#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "headrace/device_spec.h"
#include "placement/device_map.h"
#include "placement/placer.h"

namespace headrace::placement {

inline constexpr int kNoDevice = -1;

// One bit for each type of device that the machine has.
using TypeSet = unsigned;

// A device name, parsed and matched against the machine once.
struct Request {
  DeviceSpec spec;
  std::string name;
  std::vector<int> devices;  // Those that match, best first: GPUs before CPUs, then by index.
};

// Answers questions about a machine. The requests that it returns live as long as it does.
class DeviceTable {
 public:
  DeviceTable(Machine machine, const PlacementOptions& options);

  const Machine& machine() const { return machine_; }
  const std::vector<std::string>& type_names() const { return type_names_; }
  TypeSet all_types() const { return (1U << type_names_.size()) - 1; }
  TypeSet cpu_type() const { return type_of_.front(); }
  bool is_cpu(int device) const { return has_type(device, cpu_type()); }
  TypeSet types_with_kernel(const Node& node) const;
  bool has_type(int device, TypeSet types) const { return (type_of_[device] & types) != 0; }
  // kNoDevice if no device that matches has one of the types.
  int best_device(const Request& request, TypeSet types) const;

  // What a node asks for, after the device map. Throws ValueError for a malformed name, as does the next.
  const Request& request_of(const Node& node);
  const Request& request(const std::string& name);
  const Request& request(const DeviceSpec& spec) { return request(spec.to_string()); }
  const Request& anywhere() const { return *anywhere_; }
  const Request& exactly(int device) const { return *exact_[device]; }

 private:
  Machine machine_;
  DeviceMap map_;
  std::vector<std::string> type_names_;
  std::vector<TypeSet> type_of_;
  std::vector<DeviceSpec> specs_;
  std::unordered_map<std::string, Request> requests_;
  std::unordered_map<std::string, const Request*> remapped_;
  const Request* anywhere_ = nullptr;
  std::vector<const Request*> exact_;
};

}  // namespace headrace::placement
