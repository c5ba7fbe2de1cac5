#pragma once

#include <string>
#include <vector>

namespace headrace::bench {

// Registers each op and training step as "<case>/<device>", once for every device present, and returns the devices:
// "CPU:0", "GPU:0" and so on.
std::vector<std::string> register_device_cases();

}  // namespace headrace::bench
