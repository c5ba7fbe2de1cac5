#include "runtime/devices.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <limits>
#include <numeric>

#include "core/fail.h"
#include "headrace/kernel.h"
#include "headrace/op_def.h"
#include "runtime/gpu.h"

namespace headrace::runtime {
namespace {

constexpr int kMaxCpuDevices = 1024;
// What TensorFlow reports for a CPU device. It limits nothing.
constexpr std::int64_t kCpuMemoryLimit = std::int64_t{256} << 20;

std::atomic<Platform*> substitute = nullptr;

struct CudaModule {
  Platform* platform = nullptr;
  std::string absence_reason;
};

CudaModule load_cuda_module() {
  Dl_info library{};
  std::string path = dladdr(&substitute, &library) != 0 ? library.dli_fname : "";
  path = path.substr(0, path.rfind('/') + 1) + "libheadrace_cuda.so";
  if (access(path.c_str(), F_OK) != 0) return {nullptr, "this build has no CUDA support"};
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "headrace_cuda_platform") : nullptr;
  if (entry == nullptr) return {nullptr, fmt::format("the CUDA backend could not be loaded ({})", dlerror())};
  return {reinterpret_cast<decltype(&headrace_cuda_platform)>(entry)(), {}};
}

std::vector<int> visible_ordinals(std::string_view list, int present) {
  std::vector<int> ordinals(list.empty() ? present : 0);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  for (std::size_t begin = 0; !list.empty() && begin <= list.size();) {
    const std::size_t end = std::min(list.find(',', begin), list.size());
    while (begin < end && list[begin] == ' ') ++begin;
    int ordinal = -1;
    const auto parsed = std::from_chars(list.data() + begin, list.data() + end, ordinal);
    if (parsed.ptr != list.data() + end || ordinal < 0 || ordinal >= present) {
      fail(Code::kInvalidArgument, "visible_device_list '{}' must list GPU numbers from 0 to {}", list, present - 1);
    }
    if (std::count(ordinals.begin(), ordinals.end(), ordinal) != 0) {
      fail(Code::kInvalidArgument, "visible_device_list '{}' has GPU {} twice", list, ordinal);
    }
    ordinals.push_back(ordinal);
    begin = end + 1;
  }
  return ordinals;
}

std::string device_name(std::string_view type, std::size_t index) {
  return fmt::format("/job:localhost/replica:0/task:0/device:{}:{}", type, index);
}

}  // namespace

bool is_compiled(const OpDef& op) { return op.lower || (op.traits & (kConstant | kVariable | kAlias)) != 0; }

bool has_kernel(const Node& node, std::string_view device_type) {
  const OpDef& op = node.op();
  if (!is_compiled(op) && !op.has(kPlaceholder) && !op.has(kControlFlow)) {
    return find_kernel(op.name, device_type) != nullptr;
  }
  return device_type == "CPU" ||
         (std::ranges::none_of(node.inputs(), [](Output input) { return is_host_only(input.dtype()); }) &&
          std::ranges::none_of(node.output_types(), [](const OutputType& type) { return is_host_only(type.dtype); }));
}

void substitute_platform(Platform* platform) { substitute = platform; }

Devices::Devices(const ConfigProto& config) : options_(config.gpu_options) {
  int gpu_limit = std::numeric_limits<int>::max();
  for (const auto& [type, count] : config.device_count) {
    if (count < 0) fail(Code::kInvalidArgument, "device_count for {} is negative: {}", type, count);
    if (type == "CPU") cpu_count_ = count;
    if (type == "GPU") gpu_limit = count;
  }
  if (cpu_count_ < 1 || cpu_count_ > kMaxCpuDevices) {
    fail(Code::kInvalidArgument, "device_count for CPU must be from 1 to {}, not {}", kMaxCpuDevices, cpu_count_);
  }
  if (const double share = options_.per_process_gpu_memory_fraction; !(share >= 0 && share <= 1)) {
    fail(Code::kInvalidArgument, "per_process_gpu_memory_fraction must be from 0 to 1, not {}", share);
  }
  for (int i = 0; i < cpu_count_; ++i) machine_.devices.push_back({device_name("CPU", i), "CPU", kCpuMemoryLimit});
  machine_.has_kernel = has_kernel;
  if (gpu_limit == 0) {
    machine_.gpu_absence_reason = "the session's device_count allows no GPU";
  } else {
    add_gpus(gpu_limit);
  }
}

void Devices::add_gpus(int limit) {
  platform_ = substitute;
  if (platform_ == nullptr) {
    static const CudaModule cuda = load_cuda_module();
    platform_ = cuda.platform;
    machine_.gpu_absence_reason = cuda.absence_reason;
    if (platform_ == nullptr) return;
  }
  const std::vector<GpuDescription>& present = platform_->gpus();
  if (present.empty()) {
    machine_.gpu_absence_reason = platform_->absence_reason();
    return;
  }
  ordinals_ = visible_ordinals(options_.visible_device_list, static_cast<int>(present.size()));
  ordinals_.resize(std::min<std::size_t>(ordinals_.size(), limit));
  gpus_.resize(ordinals_.size());
  const double share = options_.per_process_gpu_memory_fraction > 0 ? options_.per_process_gpu_memory_fraction : 1;
  for (std::size_t i = 0; i < ordinals_.size(); ++i) {
    const GpuDescription& gpu = present[ordinals_[i]];
    machine_.devices.push_back({device_name("GPU", i), "GPU",
                                static_cast<std::int64_t>(static_cast<double>(gpu.memory_bytes) * share),
                                fmt::format("device: {}, name: {}, pci bus id: {}, compute capability: {}.{}",
                                            ordinals_[i], gpu.model, gpu.pci_bus_id, gpu.major, gpu.minor)});
  }
}

Gpu& Devices::gpu(Location location) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Gpu>& gpu = gpus_[location];
  if (!gpu) gpu = std::make_shared<Gpu>(platform_->open(ordinals_[location], options_));
  return *gpu;
}

}  // namespace headrace::runtime
