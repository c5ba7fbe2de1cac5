#include "core/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/fail.h"

namespace headrace {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Small blocks share one allocation with their reference count.
template <std::size_t kBytes>
std::shared_ptr<void> allocate_small() {
  struct Block {
    Block() {}  // NOLINT(modernize-use-equals-default): leaves the bytes uninitialized.
    std::byte bytes[kBytes + kAlignment];
  };
  auto block = std::make_shared<Block>();
  void* start = block->bytes;
  std::size_t space = sizeof(Block);
  std::align(kAlignment, kBytes, start, space);
  return {std::move(block), start};
}

}  // namespace

std::shared_ptr<void> allocate_host(std::size_t bytes) {
  if (bytes <= 64) return allocate_small<64>();
  if (bytes <= 512) return allocate_small<512>();
  // Huge pages save page faults and TLB misses, and spread a block evenly over the cache's sets.
  const bool huge = bytes >= kHugePage / 2;
  const std::size_t alignment = huge ? kHugePage : kAlignment;
  const std::size_t used = huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : bytes;
  // malloc, unlike aligned_alloc, recycles a large block of the same size without going to the kernel.
  std::size_t space = used + alignment;
  void* block = std::malloc(space);
  if (block == nullptr) fail(Code::kResourceExhausted, "cannot allocate {} bytes of host memory", bytes);
  void* start = block;
  std::align(alignment, used, start, space);
#ifdef MADV_HUGEPAGE
  if (huge) madvise(start, used, MADV_HUGEPAGE);
#endif
  return {start, [block](void*) { std::free(block); }};
}

}  // namespace headrace
