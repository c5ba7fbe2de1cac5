#include "placement/refusals.h"

#include <algorithm>

#include "core/fail.h"
#include "headrace/op_def.h"
#include "placement/device_name.h"

namespace headrace::placement {
namespace {

void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

std::string device_list(const DeviceTable& devices) {
  std::string list;
  for (const DeviceAttributes& device : devices.machine().devices) append_item(list, device.name);
  return list;
}

std::string type_attributes(const Node& node) {
  std::string list;
  for (const auto& [name, value] : node.attrs()) {
    if (const auto* dtype = std::get_if<DType>(&value)) append_item(list, fmt::format("{}={}", name, *dtype));
  }
  return list;
}

// The op and its type attributes: "Cast (DstT=int32, SrcT=float32)".
std::string kernel_signature(const Node& node) {
  const std::string types = type_attributes(node);
  return types.empty() ? node.op().name : fmt::format("{} ({})", node.op().name, types);
}

bool wants_absent_gpu(const Request& request, const DeviceTable& devices) {
  const auto& types = devices.type_names();
  return request.spec.device_type == "GPU" && std::find(types.begin(), types.end(), "GPU") == types.end();
}

std::string missing_device(const Node& node, const Group& group, const DeviceTable& devices) {
  const Request& request = *group.request;
  const std::string own_request = canonical_device_name(node.device());
  std::string text =
      own_request == request.name || group.requester == &node
          ? fmt::format(
                "node {} was explicitly assigned to {} but available devices are [ {} ]. Make sure the device "
                "specification refers to a valid device.",
                node.name(), request.name, device_list(devices))
          : fmt::format(
                "Could not satisfy explicit device specification '{}' because the node {} was colocated with a group "
                "of nodes that required incompatible device '{}'. All available devices [{}]. The request comes from "
                "node {}.",
                own_request, node.name(), request.name, device_list(devices), group.requester->name());
  if (wants_absent_gpu(request, devices)) {
    text += fmt::format(" The requested device appears to be a GPU, but {}.", absence_of(request, devices));
  }
  return text;
}

std::string missing_kernel(const Group& group, const DeviceTable& devices) {
  const std::string& type = devices.machine().devices[group.request->devices.front()].device_type;
  std::string text = fmt::format(
      "Could not satisfy explicit device specification '{}' because no supported kernel for {} devices is available. "
      "Node {} has none: {}.",
      group.request->name, type, group.limiter->name(), kernel_signature(*group.limiter));
  if (group.device != kNoDevice) text += " It must share a device with nodes that an earlier run placed there.";
  return text;
}

}  // namespace

std::string no_kernel(const Node& node, const DeviceTable& devices) {
  std::string types;
  for (const std::string& type : devices.type_names()) append_item(types, type);
  return fmt::format(
      "No OpKernel was registered to support Op '{}' used by node {} with these attrs: [{}]\nRegistered devices: [{}]",
      node.op().name, node.name(), type_attributes(node), types);
}

std::string no_device(const Node& node, const Group& group, const DeviceTable& devices) {
  return fmt::format(
      "Cannot assign a device for operation {}: {}", node.name(),
      group.request->devices.empty() ? missing_device(node, group, devices) : missing_kernel(group, devices));
}

std::string no_common_type(const Node& node, const Node& anchor) {
  return fmt::format(
      "Cannot colocate nodes {} and {} because no device type supports both of those nodes and the nodes that they "
      "share a device with.",
      node.name(), anchor.name());
}

std::string requests_clash(const Node& node, const Group& own, const Node& anchor, const Group& other,
                           const char* field) {
  return fmt::format("Cannot colocate nodes {} and {}: Cannot merge devices with incompatible {}: '{}' and '{}'",
                     node.name(), anchor.name(), field, own.request->name, other.request->name);
}

std::string resources_apart(const Group& own, const Group& other) {
  const bool placed = own.device != kNoDevice || other.device != kNoDevice;
  return fmt::format(
      "Cannot place the graph because a reference or resource edge connects colocation groups with incompatible {} "
      "devices: {} vs {}",
      placed ? "assigned" : "resource", other.resource_request->name, own.resource_request->name);
}

std::string absence_of(const Request& request, const DeviceTable& devices) {
  if (!wants_absent_gpu(request, devices)) return fmt::format("there is no {}", request.name);
  const std::string& reason = devices.machine().gpu_absence_reason;
  return reason.empty() ? "there is no GPU" : fmt::format("there is no GPU ({})", reason);
}

std::string missing_kernel_clause(const Request& request, const Node& node, const DeviceTable& devices) {
  return fmt::format("there is no {} kernel for {}", devices.machine().devices[request.devices.front()].device_type,
                     kernel_signature(node));
}

}  // namespace headrace::placement
