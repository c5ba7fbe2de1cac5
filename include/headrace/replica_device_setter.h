#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/device_spec.h"
#include "headrace/graph.h"

namespace headrace {

struct ReplicaOptions {
  int ps_tasks = 0;
  std::string ps_device = "/job:ps";
  std::string worker_device = "/job:worker";
  // If false, a node that has a request keeps it as it is.
  bool merge_devices = true;
  // The ops that go to the parameter servers. By default, variables.
  std::optional<std::vector<std::string>> ps_ops;
};

// A device function that deals variables out to the parameter-server tasks in turn, and gives other nodes to the
// worker. Fields that inner scopes set are kept. Its copies share the turn.
class ReplicaDeviceSetter {
 public:
  // Throws ValueError.
  explicit ReplicaDeviceSetter(ReplicaOptions options);

  std::string operator()(const Node& node) const;
  // For a node of this op and request. `choose_task` replaces the turn.
  std::string request_for(std::string_view op, std::string_view request,
                          const std::function<int()>& choose_task = nullptr) const;

 private:
  bool is_parameter(std::string_view op) const;

  ReplicaOptions options_;
  DeviceSpec server_, worker_;
  std::shared_ptr<std::atomic<unsigned>> turn_ = std::make_shared<std::atomic<unsigned>>(0);
};

}  // namespace headrace
