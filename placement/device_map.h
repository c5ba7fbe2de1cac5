#pragma once

#include <map>
#include <string>
#include <vector>

#include "headrace/device_spec.h"

namespace headrace::placement {

// PlacementOptions::device_map, parsed.
class DeviceMap {
 public:
  // Throws ValueError for a malformed name, and for two spellings of one key.
  explicit DeviceMap(const std::map<std::string, std::string>& names);

  bool empty() const { return rules_.empty(); }
  // Applies the one rule that names the most fields of the request, if any does.
  DeviceSpec apply(DeviceSpec request) const;

 private:
  struct Rule {
    DeviceSpec from, to;
  };
  std::vector<Rule> rules_;  // The most specific first.
};

}  // namespace headrace::placement
