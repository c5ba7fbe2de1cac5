#pragma once

#include <map>
#include <mutex>
#include <set>

#include "cuda/calls.h"
#include "cuda/disk_cache.h"
#include "cuda/nvrtc.h"

namespace headrace::cuda {

// The kernels of one GPU, shared by its sessions and loaded until the process ends. Safe from many threads.
class KernelCache {
 public:
  explicit KernelCache(int architecture) : nvrtc_(architecture) {}

  // Compiles, in parallel, those that are neither in memory nor on disk.
  void load(std::set<Source> sources);
  // For a call whose source is loaded.
  std::unique_ptr<Command> prepare(const KernelCall& call) const;

 private:
  std::string binary_of(const Source& source) const;

  const Nvrtc nvrtc_;
  const DiskCache disk_ = DiskCache::for_user();
  mutable std::mutex mutex_;
  std::map<Source, cudaKernel_t> kernels_;
};

}  // namespace headrace::cuda
