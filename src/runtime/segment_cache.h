#pragma once

#include <mutex>

#include "runtime/gpu_executable.h"
#include "runtime/segment.h"

namespace headrace {
struct RunMetadata;
}

namespace headrace::runtime {

// A segment ready to run at exact sizes.
struct Binding {
  Key key;
  std::shared_ptr<const CompiledSegment> compiled;
  std::unique_ptr<cpu::Executable> on_cpu;  // One of the two.
  std::shared_ptr<GpuExecutable> on_gpu;
  const ir::Program* program = nullptr;
};

// The compiled forms of one segment. Safe from many threads.
class SegmentCache {
 public:
  SegmentCache(std::shared_ptr<const Segment> segment, Environment& environment);

  const Segment& segment() const { return *segment_; }
  // Null on the host.
  Gpu* gpu() const { return gpu_; }
  // `key` has every size and static element of the frame's inputs and of the variables, which are locked.
  std::shared_ptr<const Binding> bind(const Key& key, const Frame& frame, RunMetadata* metadata);

 private:
  // Finds or makes a compilation that takes these inputs.
  ir::Program specialize(const Frame& frame, Binding& binding, RunMetadata* metadata);

  const std::shared_ptr<const Segment> segment_;
  Environment& environment_;
  Gpu* const gpu_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const CompiledSegment>> compilations_;  // The most recently used first.
  LruCache<const Binding> bindings_;
};

}  // namespace headrace::runtime
