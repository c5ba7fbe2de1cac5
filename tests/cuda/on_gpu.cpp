#include "on_gpu.h"

#include <algorithm>

namespace headrace::testing {

LoadedSample::LoadedSample(Accelerator& gpu, Stream& stream, const Sample& sample, int shift)
    : gpu_(gpu),
      stream_(stream),
      sample_(sample),
      launchers_(gpu.prepare(sample.program)),
      fault_(reinterpret_cast<Fault*>(allocate(sizeof(Fault)))) {
  stream.zero(fault_, sizeof(Fault));
  for (const auto& launcher : launchers_) workspaces_.push_back(allocate(launcher->workspace_bytes()));
  for (const Tensor& contents : sample.contents) {
    const std::size_t lead = shift * size_of(contents.dtype());
    buffers_.push_back(allocate(lead + contents.bytes()) + lead);
    const std::shared_ptr<void> pinned = gpu.allocate_pinned(contents.bytes());
    std::copy_n(static_cast<const char*>(contents.data()), contents.bytes(), static_cast<char*>(pinned.get()));
    stream.copy(buffers_.back(), pinned.get(), contents.bytes());
    stream.synchronize();
  }
}

LoadedSample::~LoadedSample() {
  for (void* memory : allocations_) gpu_.deallocate(memory, stream_);
}

char* LoadedSample::allocate(std::size_t bytes) {
  return static_cast<char*>(allocations_.emplace_back(gpu_.allocate(bytes, stream_)));
}

void LoadedSample::launch(std::size_t step, Stream& stream) const {
  launchers_[step]->launch({stream, buffers_, workspaces_[step], fault_, static_cast<std::int64_t>(step) + 1});
}

void LoadedSample::launch_all() const {
  for (std::size_t step = 0; step < launchers_.size(); ++step) launch(step, stream_);
}

void LoadedSample::download(void* to, const void* from, std::size_t bytes) const {
  const std::shared_ptr<void> pinned = gpu_.allocate_pinned(bytes);
  stream_.copy(pinned.get(), from, bytes);
  stream_.synchronize();
  std::copy_n(static_cast<const char*>(pinned.get()), bytes, static_cast<char*>(to));
}

Tensor LoadedSample::read(int buffer) const {
  Tensor tensor(sample_.contents[buffer].dtype(), sample_.contents[buffer].shape());
  download(tensor.data(), buffers_[buffer], tensor.bytes());
  return tensor;
}

Fault LoadedSample::fault() const {
  Fault fault{};
  download(&fault, fault_, sizeof fault);
  return fault;
}

}  // namespace headrace::testing
