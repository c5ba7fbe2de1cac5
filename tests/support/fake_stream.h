#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/accelerator.h"
#include "support/fake_gpu.h"

namespace headrace {

// Knows what kind of memory an address is, on all fake devices.
class FakeMemoryMap {
 public:
  static constexpr int kPinned = -1;

  void add(const void* block, std::size_t bytes, int device);
  // Returns its size.
  std::size_t remove(const void* block);
  // A device or kPinned. Throws for any other memory.
  int owner_of(const void* address, std::size_t bytes);

 private:
  std::mutex mutex_;
  std::map<const char*, std::pair<std::size_t, int>> blocks_;
};

std::unique_ptr<Event> make_fake_event(FakeGpuCounts& counts);

class FakeStream final : public Stream {
 public:
  using Task = std::function<void()>;
  struct Capture;

  FakeStream(FakeMemoryMap& memory, FakeGpuCounts& counts, unsigned seed);
  ~FakeStream() override;

  // Runs it later, or adds it to the capture.
  void submit(Task task);
  // Throws if this thread is capturing.
  static void forbid_in_capture(std::string_view action);

  void copy(void* to, const void* from, std::size_t bytes) override;
  void zero(void* device_memory, std::size_t bytes) override;
  void record(Event& event) override;
  void wait(Event& event) override;
  void synchronize() override;
  void begin_capture() override;
  std::unique_ptr<Recording> end_capture() override;
  void* native_handle() override { return this; }

 private:
  void work(unsigned seed);

  FakeMemoryMap& memory_;
  FakeGpuCounts& counts_;
  std::shared_ptr<Capture> capture_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Task> tasks_;  // An empty one ends the thread.
  std::thread thread_;
};

}  // namespace headrace
