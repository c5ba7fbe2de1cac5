#include "runtime/gpu.h"

#include <bit>
#include <cstring>
#include <utility>

namespace headrace::runtime {
namespace {

constexpr std::size_t kSmallestStaging = 4096;
constexpr std::size_t kIdleStagingLimit = std::size_t{1} << 30;

}  // namespace

Gpu::Gpu(std::unique_ptr<Accelerator> accelerator)
    : accelerator_(std::move(accelerator)),
      uploads_(accelerator_->make_stream()),
      downloads_(accelerator_->make_stream()),
      handover_(accelerator_->make_event()) {
  for (auto& stream : compute_) stream = accelerator_->make_stream();
}

Gpu::~Gpu() {
  if (arena_ != nullptr) accelerator_->deallocate(arena_, main());
  try {
    wait();
  } catch (const Error&) {  // A device that has failed runs nothing more.
  }
}

std::byte* Gpu::arena(std::size_t bytes) {
  if (bytes > arena_bytes_) {
    if (arena_ != nullptr) accelerator_->deallocate(std::exchange(arena_, nullptr), main());
    arena_bytes_ = 0;
    arena_ = accelerator_->allocate(bytes, main());
    arena_bytes_ = bytes;
  }
  return static_cast<std::byte*>(arena_);
}

Tensor Gpu::allocate_on(Stream& stream, DType dtype, const Shape& shape) {
  const auto held = lock();
  void* memory = accelerator_->allocate(std::max<std::size_t>(shape.count() * size_of(dtype), 1), stream);
  const auto release = [gpu = shared_from_this()](void* block) {
    const auto releasing = gpu->lock();
    gpu->accelerator_->deallocate(block, gpu->main());
  };
  return Tensor::wrap(dtype, shape, memory, {memory, release});
}

Tensor Gpu::allocate(DType dtype, const Shape& shape) { return allocate_on(main(), dtype, shape); }

Tensor Gpu::clone(const Tensor& tensor) {
  const auto held = lock();
  Tensor copy = allocate(tensor.dtype(), tensor.shape());
  if (tensor.count() > 0) main().copy(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

Tensor Gpu::copy_from(Gpu& source, const Tensor& tensor, Interval* interval) {
  const std::scoped_lock both(mutex_, source.mutex_);
  source.order(source.main(), main());
  Tensor copy;
  timed(interval, main(), [&] { copy = clone(tensor); });
  order(main(), source.main());
  return copy;
}

std::shared_ptr<void> Gpu::staging(std::size_t bytes) {
  const std::size_t size = std::bit_ceil(std::max(bytes, kSmallestStaging));
  const auto held = lock();
  std::shared_ptr<void> block;
  if (auto idle = idle_staging_.extract(size)) {
    block = std::move(idle.mapped());
    idle_staging_bytes_ -= size;
  } else {
    block = accelerator_->allocate_pinned(size);
  }
  return {block.get(), [gpu = shared_from_this(), block, size](void*) mutable {
            const auto returning = gpu->lock();
            if (gpu->idle_staging_bytes_ + size <= kIdleStagingLimit) {
              gpu->idle_staging_bytes_ += size;
              gpu->idle_staging_.emplace(size, block);
            }
            block.reset();
          }};
}

Tensor Gpu::upload(const Tensor& tensor, void* staging, Interval* interval) {
  if (tensor.count() == 0) return allocate(tensor.dtype(), tensor.shape());
  std::memcpy(staging, tensor.data(), tensor.bytes());
  const auto held = lock();
  Tensor copy = allocate_on(*uploads_, tensor.dtype(), tensor.shape());
  timed(interval, *uploads_, [&] { uploads_->copy(copy.data(), staging, tensor.bytes()); });
  order(*uploads_, main());
  return copy;
}

void Gpu::download(const Tensor& tensor, void* staging, Interval* interval) {
  const auto held = lock();
  order(main(), *downloads_);
  timed(interval, *downloads_, [&] { downloads_->copy(staging, tensor.data(), tensor.bytes()); });
}

Tensor Gpu::upload_now(const Tensor& tensor) {
  const std::shared_ptr<void> memory = staging(tensor.bytes());
  Tensor copy = upload(tensor, memory.get(), nullptr);
  wait();
  return copy;
}

std::shared_ptr<const Tensor> Gpu::constant(const Tensor& tensor) {
  const std::pair key(tensor.data(), tensor.bytes());
  const auto held = lock();
  if (const auto found = constants_.find(key); found != constants_.end()) {
    if (auto copy = found->second.lock()) return copy;
  }
  // Holding the original keeps its address from naming another tensor.
  const auto forget = [this, key, original = tensor](const Tensor* copy) {
    const std::unique_ptr<const Tensor> last(copy);
    const auto forgetting = lock();
    if (const auto found = constants_.find(key); found != constants_.end() && found->second.expired()) {
      constants_.erase(found);
    }
  };
  std::shared_ptr<const Tensor> copy(new Tensor(upload_now(tensor)), forget);
  constants_[key] = copy;
  return copy;
}

void Gpu::wait() {
  auto held = lock();
  const std::unique_ptr<Event> done = accelerator_->make_event();
  order(main(), *downloads_);
  downloads_->record(*done);
  held.unlock();
  done->synchronize();
}

void Gpu::order(Stream& first, Stream& then) {
  first.record(*handover_);
  then.wait(*handover_);
}

}  // namespace headrace::runtime
