#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

// A stand-in, on the host, for the calls that libheadrace_cuda.so makes to NVIDIA's libraries. A test gets it through
// LD_PRELOAD. It refuses what their documentation forbids, but it says nothing of how a real GPU behaves.
namespace stand_in {

// A device address is a host address with a mark in its top byte, so that the host crashes if it reads one.
bool is_device_address(std::uint64_t bits);
void* unmarked(std::uint64_t bits);

// The host's view of `bytes` at a device address. Aborts unless they lie within one live allocation.
void* resolve(const void* device_address, std::size_t bytes);
template <class T>
T* resolve_as(const void* device_address, std::size_t count) {
  return static_cast<T*>(resolve(device_address, count * sizeof(T)));
}

// Does the work now or, if the stream is capturing, at each launch of the graph.
cudaError_t submit(cudaStream_t stream, std::function<void()> work);

// A factor as the hardware may see it where TF32 is allowed.
inline double factor(double value, bool allows_tf32) {
  return allows_tf32 ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & ~0x1FFFU) : value;
}

[[noreturn]] void die(const std::string& reason);

}  // namespace stand_in
