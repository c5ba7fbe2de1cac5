#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace headrace {

class Platform;

// Totals over all of a FakeGpus' devices.
struct FakeGpuCounts {
  std::atomic<std::int64_t> held_bytes = 0;
  std::atomic<std::int64_t> uploaded_bytes = 0, downloaded_bytes = 0;
  std::atomic<std::int64_t> captures = 0, replays = 0;
  std::atomic<std::int64_t> waits = 0;                 // Of the host, for an event or a stream.
  std::atomic<std::int64_t> side_stream_launches = 0;  // On another stream than a device's first launch.
};

// While it lives, new sessions find simulated GPUs in place of real ones. It must outlive those sessions.
//
// Each has memory of its own, which is poisoned when it is allocated and when it is freed. Streams are threads that
// pause at random, so a missing event gives a wrong answer. Breaking a rule of runtime/accelerator.h throws Internal.
class FakeGpus {
 public:
  static constexpr std::int64_t kMemoryBytes = std::int64_t{1} << 30;

  explicit FakeGpus(int count = 1, unsigned seed = 1);
  ~FakeGpus();

  const FakeGpuCounts& counts() const { return counts_; }
  // Queues a kernel on the stream that KernelContext::stream returned.
  static void launch(void* stream, std::function<void()> kernel);

 private:
  FakeGpuCounts counts_;
  std::unique_ptr<Platform> platform_;
};

}  // namespace headrace
