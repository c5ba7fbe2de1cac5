#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

// CUB's stable sort of pairs, by the low `key_bits` of the keys. With null `scratch` it only sets `scratch_bytes`.
extern "C" cudaError_t headrace_cuda_radix_sort(void* scratch, std::size_t* scratch_bytes, const std::uint64_t* keys,
                                                std::uint64_t* sorted_keys, const std::int32_t* values,
                                                std::int32_t* sorted_values, int count, int key_bits,
                                                cudaStream_t stream);
