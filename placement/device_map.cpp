#include "placement/device_map.h"

#include <algorithm>

#include "core/fail.h"

namespace headrace::placement {
namespace {

int field_count(const DeviceSpec& spec) {
  return spec.job.has_value() + spec.replica.has_value() + spec.task.has_value() + spec.device_type.has_value() +
         spec.device_index.has_value();
}

}  // namespace

DeviceMap::DeviceMap(const std::map<std::string, std::string>& names) {
  for (const auto& [from, to] : names) {
    Rule rule{DeviceSpec::from_string(from), DeviceSpec::from_string(to)};
    if (std::ranges::count(rules_, rule.from, &Rule::from) != 0) {
      fail_value("device_map has two entries for '{}'", rule.from.to_string());
    }
    rules_.push_back(std::move(rule));
  }
  std::ranges::stable_sort(rules_, std::greater(), [](const Rule& rule) { return field_count(rule.from); });
}

DeviceSpec DeviceMap::apply(DeviceSpec request) const {
  const auto rule = std::ranges::find_if(rules_, [&](const Rule& rule) { return rule.from.matches(request); });
  if (rule == rules_.end()) return request;
  const auto& [from, to] = *rule;
  // A number means nothing without the job or the type that it counts within.
  const bool loses_job = from.job && !to.job, loses_type = from.device_type && !to.device_type;
  if (from.job) request.job.reset();
  if (from.replica || loses_job) request.replica.reset();
  if (from.task || loses_job) request.task.reset();
  if (from.device_type) request.device_type.reset();
  if (from.device_index || loses_type) request.device_index.reset();
  return request.make_merged_spec(to);
}

}  // namespace headrace::placement
