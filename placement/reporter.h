#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "headrace/config.h"
#include "headrace/graph.h"

namespace headrace::placement {

// Collects the placement log and the fallback warning. Sinks are called only by flush, so one that throws cannot
// leave a graph half placed.
class Reporter {
 public:
  explicit Reporter(const ConfigProto& config)
      : logging_(config.log_device_placement), log_sink_(config.log_sink), warning_sink_(config.warning_sink) {}

  // These three do nothing unless the config asks for the log.
  void log_devices(const std::vector<DeviceAttributes>& devices);
  void log_node(const Node& node, const DeviceAttributes& device);
  void remark(const std::string& text);

  // `cause` is a clause.
  void count_fallback(const Node& node, const DeviceAttributes& device, const std::string& cause);
  // Writes the log, then at most one warning. A session never warns twice of one cause.
  void flush();

 private:
  std::string take_warning();

  bool logging_;
  LogSink log_sink_, warning_sink_;
  std::vector<std::string> log_lines_, warning_lines_;

  std::map<std::string, int> fallbacks_by_cause_;
  std::string first_fallback_;
  std::set<std::string> reported_causes_;
};

}  // namespace headrace::placement
