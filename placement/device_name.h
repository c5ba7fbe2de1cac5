#pragma once

#include <string>
#include <string_view>

#include "headrace/device_spec.h"

namespace headrace {

// "/gpu:0" becomes "/device:GPU:0". Throws ValueError for a malformed name.
std::string canonical_device_name(std::string_view name);

// "/device:GPU:0", from a device's full name.
inline std::string short_device_name(const std::string& full_name) { return full_name.substr(full_name.rfind('/')); }

// The canonical name that has the fields of `inner`, and those of `outer` where it has none. Throws ValueError.
std::string merge_device_request(std::string_view outer, std::string_view inner);

}  // namespace headrace
