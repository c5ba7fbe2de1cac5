#pragma once

#include <gtest/gtest.h>

#include "runtime/accelerator.h"
#include "sample.h"

namespace headrace::testing {

// For tests that need a GPU, or the stand-in for one.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (platform.gpus().empty()) GTEST_SKIP() << "there is no GPU (" << platform.absence_reason() << ")";
    gpu = platform.open(0, {});
    stream = gpu->make_stream();
  }

  Platform& platform = *headrace_cuda_platform();
  std::unique_ptr<Accelerator> gpu;
  std::unique_ptr<Stream> stream;
};

// A sample that is prepared, with its buffers on the GPU.
class LoadedSample {
 public:
  // Each buffer starts `shift` elements after an aligned address.
  LoadedSample(Accelerator& gpu, Stream& stream, const Sample& sample, int shift = 0);
  LoadedSample(const LoadedSample&) = delete;
  LoadedSample& operator=(const LoadedSample&) = delete;
  ~LoadedSample();

  // A step's fault source is its index plus 1.
  void launch(std::size_t step, Stream& stream) const;
  void launch_all() const;

  // These wait for the stream.
  Tensor read(int buffer) const;
  Fault fault() const;

 private:
  char* allocate(std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes) const;

  Accelerator& gpu_;
  Stream& stream_;
  const Sample& sample_;
  std::vector<std::unique_ptr<Launcher>> launchers_;
  std::vector<void*> allocations_, buffers_, workspaces_;
  Fault* fault_;
};

}  // namespace headrace::testing
