#pragma once

#include <string>

#include "placement/colocation.h"

// Why a node has no device. Each message opens with TensorFlow's words, which programs match.
namespace headrace::placement {

std::string no_kernel(const Node& node, const DeviceTable& devices);
// For a group that has no attainable request.
std::string no_device(const Node& node, const Group& group, const DeviceTable& devices);
std::string no_common_type(const Node& node, const Node& anchor);
std::string requests_clash(const Node& node, const Group& own, const Node& anchor, const Group& other,
                           const char* field);
std::string resources_apart(const Group& own, const Group& other);

// Why no device matches the request, as a clause.
std::string absence_of(const Request& request, const DeviceTable& devices);
// Why the node cannot run on the best device that matches the request, as a clause.
std::string missing_kernel_clause(const Request& request, const Node& node, const DeviceTable& devices);

}  // namespace headrace::placement
