#include <headrace/error.h>

#include <algorithm>

#include "shrink.h"

namespace {

constexpr std::int64_t kThreads = 256, kMostBlocks = 4096;

__global__ void shrink_all(const float* x, float* y, std::int64_t count, float threshold) {
  for (std::int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    y[i] = shrink(x[i], threshold);
  }
}

}  // namespace

void shrink_on_cuda(const float* x, float* y, std::int64_t count, float threshold, void* stream) {
  const auto blocks = static_cast<unsigned>(std::min((count + kThreads - 1) / kThreads, kMostBlocks));
  shrink_all<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(x, y, count, threshold);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw headrace::Error(headrace::Code::kInternal, cudaGetErrorString(status));
  }
}
