#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headrace {

// A device name, whole or partial. A field that is missing matches anything.
struct DeviceSpec {
  std::optional<std::string> job;
  std::optional<int> replica;
  std::optional<int> task;
  std::optional<std::string> device_type;
  std::optional<int> device_index;

  // Takes TensorFlow's spellings, such as "/gpu:0" and "/job:worker/device:CPU:*". Throws ValueError.
  static DeviceSpec from_string(std::string_view name);
  // "/job:J/replica:R/task:T/device:TYPE:N", less the missing fields.
  std::string to_string() const;

  // This name, with the fields that `inner` has replaced by those.
  DeviceSpec make_merged_spec(const DeviceSpec& inner) const;
  // True if `device` has every field that this name has, with the same value.
  bool matches(const DeviceSpec& device) const;

  bool operator==(const DeviceSpec&) const = default;
};

}  // namespace headrace
