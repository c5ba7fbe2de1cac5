#include <map>
#include <mutex>

#include "core/fail.h"
#include "headrace/kernel.h"

namespace headrace {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, OpaqueKernel> kernels;
};

Registry& registry() {
  // Never destroyed: other threads may still be running kernels at exit.
  static auto* instance = new Registry;
  return *instance;
}

}  // namespace

void register_kernel(std::string_view op, std::string_view device_type, OpaqueKernel kernel) {
  if (device_type != "CPU" && device_type != "GPU") fail_value("a kernel is for CPU or GPU, not '{}'", device_type);
  if (!kernel) fail_value("the {} kernel of {} is empty", device_type, op);
  const std::lock_guard lock(registry().mutex);
  if (!registry().kernels.try_emplace({std::string(op), std::string(device_type)}, std::move(kernel)).second) {
    fail(Code::kAlreadyExists, "{} already has a {} kernel", op, device_type);
  }
}

const OpaqueKernel* find_kernel(std::string_view op, std::string_view device_type) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find({std::string(op), std::string(device_type)});
  return found == registry().kernels.end() ? nullptr : &found->second;
}

}  // namespace headrace
