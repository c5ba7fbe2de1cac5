#include "placement/reporter.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "headrace/op_def.h"
#include "placement/device_name.h"

namespace headrace::placement {
namespace {

void write(const std::vector<std::string>& lines, const LogSink& sink, std::FILE* default_stream) {
  for (const std::string& line : lines) {
    if (sink) {
      sink(line);
    } else {
      std::fputs(line.c_str(), default_stream);
    }
  }
  if (!sink && !lines.empty()) std::fflush(default_stream);
}

}  // namespace

void Reporter::log_devices(const std::vector<DeviceAttributes>& devices) {
  if (!logging_) return;
  std::vector<std::string> described;
  for (const DeviceAttributes& device : devices) {
    if (device.physical_device_desc.empty()) continue;
    described.push_back(fmt::format("{} -> {}\n", device.name, device.physical_device_desc));
  }
  log_lines_.emplace_back(described.empty() ? "Device mapping: no known devices.\n" : "Device mapping:\n");
  log_lines_.insert(log_lines_.end(), described.begin(), described.end());
}

void Reporter::log_node(const Node& node, const DeviceAttributes& device) {
  if (logging_) log_lines_.push_back(fmt::format("{}: ({}): {}\n", node.name(), node.op().name, device.name));
}

void Reporter::remark(const std::string& text) {
  if (logging_) warning_lines_.push_back(text + "\n");
}

void Reporter::count_fallback(const Node& node, const DeviceAttributes& device, const std::string& cause) {
  if (reported_causes_.contains(cause)) return;
  if (fallbacks_by_cause_.empty()) {
    first_fallback_ = fmt::format("'{}' runs on {}", node.name(), short_device_name(device.name));
  }
  ++fallbacks_by_cause_[cause];
}

void Reporter::flush() {
  if (!fallbacks_by_cause_.empty()) warning_lines_.push_back(take_warning());
  write(std::exchange(log_lines_, {}), log_sink_, stdout);
  write(std::exchange(warning_lines_, {}), warning_sink_, stderr);
}

std::string Reporter::take_warning() {
  const auto counts = std::exchange(fallbacks_by_cause_, {});
  int total = 0;
  std::string causes;
  for (const auto& [cause, count] : counts) {
    causes += counts.size() == 1 ? " because " + cause
                                 : fmt::format("{} {} because {}", total == 0 ? ':' : ';', count, cause);
    total += count;
    reported_causes_.insert(cause);
  }
  return fmt::format(
      "Warning: {} fell back from the requested device{}. {}{}. Set allow_soft_placement to false to make this an "
      "error.\n",
      total == 1 ? "1 node" : fmt::format("{} nodes", total), causes, total == 1 ? "" : "For example, ",
      first_fallback_);
}

}  // namespace headrace::placement
