#include "headrace/replica_device_setter.h"

#include <algorithm>

#include "core/fail.h"
#include "headrace/op_def.h"

namespace headrace {

ReplicaDeviceSetter::ReplicaDeviceSetter(ReplicaOptions options)
    : options_(std::move(options)),
      server_(DeviceSpec::from_string(options_.ps_device)),
      worker_(DeviceSpec::from_string(options_.worker_device)) {
  if (options_.ps_tasks < 0) fail_value("ps_tasks is negative: {}", options_.ps_tasks);
}

std::string ReplicaDeviceSetter::operator()(const Node& node) const {
  return request_for(node.op().name, node.device());
}

std::string ReplicaDeviceSetter::request_for(std::string_view op, std::string_view request,
                                             const std::function<int()>& choose_task) const {
  if (options_.ps_tasks == 0 || (!options_.merge_devices && !request.empty())) return std::string(request);
  const DeviceSpec inner = DeviceSpec::from_string(request);
  if (options_.ps_device.empty() || !is_parameter(op)) return worker_.make_merged_spec(inner).to_string();

  DeviceSpec server = server_;
  if (server.job && (!inner.job || inner.job == server.job)) {
    server.task = choose_task ? choose_task() : static_cast<int>(turn_->fetch_add(1) % options_.ps_tasks);
  }
  return server.make_merged_spec(inner).to_string();
}

bool ReplicaDeviceSetter::is_parameter(std::string_view op) const {
  if (options_.ps_ops) return std::ranges::count(*options_.ps_ops, op) != 0;
  const OpDef* definition = find_op(op);
  return definition != nullptr && definition->has(kVariable);
}

}  // namespace headrace
