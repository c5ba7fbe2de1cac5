#pragma once

#include <cstdint>

// One element, on either device. NaN stays NaN.
template <class T>
constexpr T shrink(T x, T threshold) {
  return x >= -threshold && x <= threshold ? 0 : x > 0 ? x - threshold : x + threshold;
}

// Queues shrink of each element on a cudaStream_t. The pointers are to device memory. Only a CUDA build has it.
void shrink_on_cuda(const float* x, float* y, std::int64_t count, float threshold, void* stream);
