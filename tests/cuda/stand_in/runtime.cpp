// Devices, memory, streams, events and graphs. Work is done at once, under one lock.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "stand_in.h"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

// For each stream of a capture, how much of its work is known to be done.
using Progress = std::map<cudaStream_t, int>;

struct Capture : CUgraph_st {
  cudaStream_t origin = nullptr;
  std::set<cudaStream_t> streams;
  bool is_valid = true, has_ended = false;
};

}  // namespace

struct CUstream_st {
  int device = 0;
  std::shared_ptr<Capture> capture;
  Progress progress;
};

struct CUevent_st {
  int device = 0;
  bool is_timed = false;
  std::shared_ptr<Capture> capture;
  Progress progress;
  std::chrono::steady_clock::time_point time;
};

struct CUmemPoolHandle_st {
  int device = 0;
};

namespace {

constexpr std::uint64_t kMark = std::uint64_t{0x4D} << 56U, kAddressBits = ~std::uint64_t{0} >> 8U;
constexpr std::size_t kCardBytes = std::size_t{2} << 30U, kGuardBytes = 256;
constexpr int kPoison = 0xFF;  // As a float it is NaN.

struct Allocation {
  std::size_t bytes;
  int device;
};

struct Machine {
  std::recursive_mutex mutex;
  std::map<char*, Allocation> allocations;
  std::map<int, std::size_t> used;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

thread_local int current_device = 0;
thread_local Capture* own_capture = nullptr;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

int device_count() {
  const char* count = std::getenv("HEADRACE_STAND_IN_GPUS");
  return count != nullptr ? std::atoi(count) : 1;
}

bool is_created(cudaStream_t stream) { return stream != nullptr && stream != cudaStreamPerThread; }
Capture* capture_of(cudaStream_t stream) { return is_created(stream) ? stream->capture.get() : nullptr; }

cudaError_t invalidate(Capture& capture, cudaError_t status = cudaErrorStreamCaptureUnsupported) {
  capture.is_valid = false;
  return status;
}

// For calls that a thread may not make while it captures.
cudaError_t refuse_in_capture(cudaStream_t stream = nullptr) {
  if (Capture* capture = capture_of(stream)) return invalidate(*capture);
  return own_capture != nullptr && capture_mode != cudaStreamCaptureModeRelaxed ? invalidate(*own_capture)
                                                                                : cudaSuccess;
}

const std::pair<char* const, Allocation>& allocation_of(const void* address, std::size_t bytes) {
  const auto bits = reinterpret_cast<std::uint64_t>(address);
  if (!stand_in::is_device_address(bits)) stand_in::die("a host address was given as a device's");
  char* const host = static_cast<char*>(stand_in::unmarked(bits));
  const std::lock_guard lock(machine().mutex);
  auto found = machine().allocations.upper_bound(host);
  if (found == machine().allocations.begin() || (--found, host + bytes > found->first + found->second.bytes)) {
    stand_in::die("device memory was used outside any allocation");
  }
  return *found;
}

int device_of(const void* address) {
  return stand_in::is_device_address(reinterpret_cast<std::uint64_t>(address)) ? allocation_of(address, 0).second.device
                                                                               : -1;
}

cudaError_t submit_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  return stand_in::submit(stream, [=] {
    const auto view = [&](const void* p) {
      return device_of(p) < 0 ? const_cast<void*>(p) : stand_in::resolve(p, bytes);
    };
    std::memcpy(view(to), view(from), bytes);
  });
}

}  // namespace

bool stand_in::is_device_address(std::uint64_t bits) { return (bits & ~kAddressBits) == kMark; }
void* stand_in::unmarked(std::uint64_t bits) { return reinterpret_cast<void*>(bits & kAddressBits); }

void* stand_in::resolve(const void* device_address, std::size_t bytes) {
  allocation_of(device_address, bytes);
  return unmarked(reinterpret_cast<std::uint64_t>(device_address));
}

cudaError_t stand_in::submit(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(machine().mutex);
  if (!is_created(stream) || stream->device != current_device) return cudaErrorInvalidResourceHandle;
  if (!stream->capture) {
    work();
    return cudaSuccess;
  }
  if (!stream->capture->is_valid) return cudaErrorStreamCaptureInvalidated;
  stream->capture->work.push_back(std::move(work));
  ++stream->progress[stream];
  return cudaSuccess;
}

void stand_in::die(const std::string& reason) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", reason.c_str());
  std::abort();
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int device) {
  *card = {.name = "Host stand-in", .totalGlobalMem = kCardBytes, .major = 9, .pciBusID = device + 1};
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count()) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (properties->allocType != cudaMemAllocationTypePinned || properties->location.type != cudaMemLocationTypeDevice) {
    return cudaErrorInvalidValue;
  }
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, std::size_t) { return cudaSuccess; }

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const std::lock_guard lock(machine().mutex);
  *free = kCardBytes - machine().used[current_device];
  *total = kCardBytes;
  return cudaSuccess;
}

// CUDA would make a captured allocation part of the graph, which Headrace never means to do.
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  if (const cudaError_t status = refuse_in_capture(stream)) return status;
  if (bytes > kCardBytes - machine().used[pool->device]) return cudaErrorMemoryAllocation;
  char* const block = static_cast<char*>(operator new (bytes + 2 * kGuardBytes, std::align_val_t{kGuardBytes}));
  std::memset(block, kPoison, bytes + 2 * kGuardBytes);
  machine().allocations[block + kGuardBytes] = {bytes, pool->device};
  machine().used[pool->device] += bytes;
  *memory = reinterpret_cast<void*>(reinterpret_cast<std::uint64_t>(block + kGuardBytes) | kMark);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  if (const cudaError_t status = refuse_in_capture(stream)) return status;
  const auto [host, allocation] = allocation_of(memory, 0);
  for (const char* guard : {host - kGuardBytes, host + allocation.bytes}) {
    if (std::count(guard, guard + kGuardBytes, static_cast<char>(kPoison)) != kGuardBytes) {
      stand_in::die("a kernel wrote outside an allocation");
    }
  }
  machine().used[allocation.device] -= allocation.bytes;
  machine().allocations.erase(host);
  operator delete (host - kGuardBytes, std::align_val_t{kGuardBytes});
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned) {
  if (const cudaError_t status = refuse_in_capture()) return status;
  *memory = operator new (bytes, std::align_val_t{kGuardBytes}, std::nothrow);
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* memory) {
  operator delete (memory, std::align_val_t{kGuardBytes});
  return refuse_in_capture();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const int device = device_of(address);
  *attributes = {.type = device < 0 ? cudaMemoryTypeHost : cudaMemoryTypeDevice, .device = std::max(device, 0)};
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  if (device_of(to) >= 0 && device_of(from) >= 0 && device_of(to) != device_of(from)) return cudaErrorInvalidValue;
  return submit_copy(to, from, bytes, stream);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int target, const void* from, int source, std::size_t bytes,
                                cudaStream_t stream) {
  if (device_of(to) != target || device_of(from) != source) return cudaErrorInvalidValue;
  if (Capture* capture = capture_of(stream)) return invalidate(*capture);
  return submit_copy(to, from, bytes, stream);
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  return stand_in::submit(stream, [=] { std::memset(stand_in::resolve(memory, bytes), value, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st{current_device};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (stream->capture) stand_in::die("a stream was destroyed during its capture");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  return refuse_in_capture(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_device, (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
  *event = {event->device, event->is_timed, stream->capture, stream->progress, std::chrono::steady_clock::now()};
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::lock_guard lock(machine().mutex);
  return event->capture ? invalidate(*event->capture, cudaErrorCapturedEvent) : refuse_in_capture();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaEventQuery(event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::lock_guard lock(machine().mutex);
  for (const cudaEvent_t event : {start, end}) {
    const bool is_recorded = event->time.time_since_epoch().count() != 0;
    if (!event->is_timed || !is_recorded || event->device != start->device) return cudaErrorInvalidResourceHandle;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const std::lock_guard lock(machine().mutex);
  if (event->capture && event->capture->has_ended) return cudaErrorCapturedEvent;
  if (stream->capture && stream->capture != event->capture) {
    return invalidate(*stream->capture, cudaErrorStreamCaptureIsolation);
  }
  if (!event->capture) return cudaSuccess;
  stream->capture = event->capture;
  stream->capture->streams.insert(stream);
  for (const auto& [other, done] : event->progress) stream->progress[other] = std::max(stream->progress[other], done);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const std::lock_guard lock(machine().mutex);
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = std::make_shared<Capture>(Capture{{}, stream, {stream}});
  own_capture = stream->capture.get();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(machine().mutex);
  const std::shared_ptr<Capture> capture = stream->capture;
  *graph = nullptr;
  if (!capture) return cudaErrorIllegalState;
  if (capture->origin != stream) return cudaErrorStreamCaptureUnmatched;
  if (capture.get() != own_capture) return cudaErrorStreamCaptureWrongThread;
  const bool is_joined = std::ranges::all_of(
      capture->streams, [&](cudaStream_t other) { return stream->progress[other] == other->progress[other]; });
  for (cudaStream_t member : capture->streams) *member = {member->device};
  own_capture = nullptr;
  capture->has_ended = true;
  if (!capture->is_valid) return cudaErrorStreamCaptureInvalidated;
  if (!is_joined) return cudaErrorStreamCaptureUnjoined;
  *graph = new CUgraph_st{std::move(capture->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (Capture* capture = capture_of(stream)) return invalidate(*capture);
  return stand_in::submit(stream, [=] {
    for (const auto& work : executable->work) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
