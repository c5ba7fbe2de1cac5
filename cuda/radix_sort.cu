#include <cub/device/device_radix_sort.cuh>

#include "cuda/radix_sort.h"

cudaError_t headrace_cuda_radix_sort(void* scratch, std::size_t* scratch_bytes, const std::uint64_t* keys,
                                     std::uint64_t* sorted_keys, const std::int32_t* values,
                                     std::int32_t* sorted_values, int count, int key_bits, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, keys, sorted_keys, values, sorted_values, count, 0,
                                         key_bits, stream);
}
