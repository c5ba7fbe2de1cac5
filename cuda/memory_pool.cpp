#include "cuda/memory_pool.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"

namespace headrace::cuda {
namespace {

std::string readable(std::size_t bytes) {
  constexpr std::size_t kMebibyte = std::size_t{1} << 20;
  if (bytes < kMebibyte) return fmt::format("{} bytes", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMebibyte);
}

}  // namespace

MemoryPool::MemoryPool(int ordinal, std::int64_t card_bytes, const GpuOptions& options)
    : ordinal_(ordinal), limit_(card_bytes) {
  const double share = options.per_process_gpu_memory_fraction;
  if (!(share >= 0 && share <= 1)) fail_value("per_process_gpu_memory_fraction must be from 0 to 1, got {}", share);
  if (share > 0) limit_ = static_cast<std::size_t>(share * static_cast<double>(card_bytes));

  const DeviceScope scope(ordinal);
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = ordinal};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  pool_.reset(pool);
  // By default a pool gives back its free memory at every synchronization.
  std::uint64_t kept = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "configure a memory pool");

  if (share > 0 && options.allow_growth == false && limit_ >= kAlignment) {
    deallocate(allocate(limit_ - limit_ % kAlignment, cudaStreamPerThread), cudaStreamPerThread);
    check(cudaStreamSynchronize(cudaStreamPerThread), "reserve memory");
  }
}

void* MemoryPool::take(std::size_t bytes, cudaStream_t stream) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream);
  if (status != cudaErrorMemoryAllocation) check(status, "allocate memory");
  ignore(status);
  return status == cudaSuccess ? memory : nullptr;
}

void* MemoryPool::allocate(std::size_t bytes, cudaStream_t stream) {
  const DeviceScope scope(ordinal_);
  const std::lock_guard lock(mutex_);
  const auto size =
      static_cast<std::size_t>(aligned(static_cast<std::int64_t>(std::clamp<std::size_t>(bytes, 1, limit_ + 1))));
  if (size > limit_ - held_) refuse(bytes, fmt::format("its limit is {}", readable(limit_)));
  void* memory = take(size, stream);
  if (memory == nullptr) {
    // Memory that was freed in stream order, or that the pool keeps in small pieces, may be enough.
    check(cudaStreamSynchronize(stream), "finish work on the GPU");
    check(cudaMemPoolTrimTo(pool_.get(), 0), "trim a memory pool");
    memory = take(size, stream);
  }
  if (memory == nullptr) {
    std::size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "measure free memory");
    refuse(bytes, fmt::format("the card has {} free of {}", readable(free), readable(total)));
  }
  sizes_.emplace(memory, size);
  held_ += size;
  return memory;
}

void MemoryPool::deallocate(void* memory, cudaStream_t stream) noexcept {
  const std::lock_guard lock(mutex_);
  const auto entry = sizes_.extract(memory);
  if (entry.empty()) return;
  held_ -= entry.mapped();
  try {
    const DeviceScope scope(ordinal_);
    ignore(cudaFreeAsync(memory, stream));
  } catch (const Error&) {  // The GPU is lost or the process is ending, and the memory goes with it.
  }
}

void MemoryPool::refuse(std::size_t bytes, std::string_view reason) const {
  fail(Code::kResourceExhausted,
       "out of memory on GPU {}: cannot allocate {}; the session holds {} in {} buffers, and {}", ordinal_,
       readable(bytes), readable(held_), sizes_.size(), reason);
}

}  // namespace headrace::cuda
