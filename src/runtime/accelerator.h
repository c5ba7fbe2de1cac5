#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "headrace/config.h"

// What a GPU backend provides. The executor decides what runs on which stream, and when.
namespace headrace {

class Event {
 public:
  virtual ~Event() = default;
  // Both speak of the latest record; an event that was never recorded is done.
  virtual bool is_done() = 0;
  virtual void synchronize() = 0;
  // By the device's clock. Both are timed events of one device, recorded and done.
  virtual std::int64_t nanos_since(Event& earlier) = 0;
};

class Stream;

// Captured launches, with their addresses fixed.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay(Stream& stream) = 0;
};

// A queue of work that runs in order, asynchronously. Safe from many threads, except between the capture calls.
class Stream {
 public:
  virtual ~Stream() = default;

  // Between any two of: this device's memory, another's of the same platform, and pinned host memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* device_memory, std::size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  // For the event's latest record at the time of this call. The event may be another device's.
  virtual void wait(Event& event) = 0;
  virtual void synchronize() = 0;

  // Work is recorded, not run, until end_capture. Streams that wait for an event recorded here join the capture, and
  // must be waited for before it ends. Meanwhile this thread may not allocate or synchronize.
  virtual void begin_capture() = 0;
  virtual std::unique_ptr<Recording> end_capture() = 0;

  // The cudaStream_t, for users' kernels.
  virtual void* native_handle() = 0;
};

// The first failure of a run, in device memory, zeroed before the run. Once it is set, kernels write no variable.
struct Fault {
  std::int64_t source;    // The `fault_source` of the launch, or 0.
  std::int64_t position;  // For ir::kernel_failure. Of several bad indices in one kernel, the first.
  std::int64_t value;
};

struct Launch {
  Stream& stream;
  std::span<void* const> buffers;  // The device address of each of the program's buffers that has one.
  void* workspace;                 // 256-byte aligned, and not shared with a launch that may overlap this one.
  Fault* fault;                    // Null only if nothing in the run can fail.
  std::int64_t fault_source;       // Not 0.
};

// One step, ready to launch. A step has at most one kernel that can fail.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual std::size_t workspace_bytes() const { return 0; }
  // Once it has run outside a capture, it neither allocates nor synchronizes. Calls for one stream never overlap.
  virtual void launch(const Launch& launch) const = 0;
};

// One session's use of one GPU. Everything that it makes is destroyed before it is.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual std::unique_ptr<Stream> make_stream() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<Event> make_timed_event() = 0;
  // Calls a user's kernel with this GPU as the thread's current device.
  virtual void call_as_current(const std::function<void()>& kernel) = 0;

  // In stream order: the memory is usable by work that follows the call on `stream`. 256-byte aligned. Throws
  // ResourceExhausted, saying what is held.
  virtual void* allocate(std::size_t bytes, Stream& stream) = 0;
  virtual void deallocate(void* memory, Stream& stream) noexcept = 0;
  virtual std::shared_ptr<void> allocate_pinned(std::size_t bytes) = 0;

  virtual ir::Target target() const = 0;
  // Groups a bound program's kernels into steps. The executor then plans its memory.
  virtual void arrange(ir::Program& program, const ir::Passes& passes) const = 0;
  // One launcher for each step of the planned program, which outlives them.
  virtual std::vector<std::unique_ptr<Launcher>> prepare(const ir::Program& program) = 0;
};

struct GpuDescription {
  std::string model;       // "NVIDIA H100 80GB HBM3"
  std::string pci_bus_id;  // "0000:01:00.0"
  int major = 0, minor = 0;
  std::int64_t memory_bytes = 0;
};

// The GPUs of a machine.
class Platform {
 public:
  virtual ~Platform() = default;
  // By driver ordinal. Allocates nothing on them.
  virtual const std::vector<GpuDescription>& gpus() const = 0;
  // Why there are none, as a clause: "no NVIDIA driver is installed".
  virtual std::string absence_reason() const = 0;
  virtual std::unique_ptr<Accelerator> open(int ordinal, const GpuOptions& options) = 0;
};

// The one entry point of libheadrace_cuda.so. The platform is never destroyed.
extern "C" Platform* headrace_cuda_platform();

}  // namespace headrace
