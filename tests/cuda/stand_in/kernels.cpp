// Loads and runs kernels. A block's threads are fibers, and each warp runs as far as it can before the next one
// starts, so a missing barrier gives a wrong answer.

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <vector>

#include "stand_in.h"

struct CUkern_st {
  void (*enter)(const void* parameter);
  std::size_t parameter_bytes;
  bool waits;
};
struct CUlib_st : CUkern_st {};

extern "C" {
unsigned stand_in_block = 0, stand_in_thread = 0;
}

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr std::size_t kStackBytes = 64 << 10, kMostParameterBytes = 4096;

enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  ucontext_t context;
  State state;
  int distance;
  unsigned long long offered, received;
  char stack[kStackBytes];
};

// Only one block runs at a time in the whole process.
Fiber fibers[kMostThreads];
ucontext_t scheduler;
const CUkern_st* running_kernel;
const void* running_parameter;

void fiber_main() {
  while (true) {
    running_kernel->enter(running_parameter);
    Fiber& self = fibers[stand_in_thread];
    self.state = State::kDone;
    swapcontext(&self.context, &scheduler);
  }
}

// Whether the threads are all in a state that one of them is in. They may not disagree about a barrier or a shuffle.
bool meet_at(std::span<const Fiber> threads, State state) {
  const std::size_t count = std::ranges::count(threads, state, &Fiber::state);
  if (count != 0 && count != threads.size()) stand_in::die("some threads did not reach a barrier or a shuffle");
  return count != 0;
}

void advance_warp(std::span<Fiber> warp) {
  while (true) {
    for (Fiber& lane : warp) {
      stand_in_thread = &lane - fibers;
      swapcontext(&scheduler, &lane.context);
    }
    if (!meet_at(warp, State::kAtShuffle)) return;
    for (unsigned lane = 0; lane < kWarp; ++lane) warp[lane].received = warp[lane ^ warp[lane].distance].offered;
  }
}

void run_block_with_fibers(std::span<Fiber> threads) {
  for (Fiber& fiber : threads) {
    if (fiber.state == State::kDone) continue;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack, .ss_size = kStackBytes};
    makecontext(&fiber.context, fiber_main, 0);
  }
  do {
    for (std::size_t first = 0; first < threads.size(); first += kWarp) advance_warp(threads.subspan(first, kWarp));
  } while (meet_at(threads, State::kAtBarrier));
}

// Backwards, since nothing may depend on the order of blocks.
void run_grid(const CUkern_st& kernel, const void* parameter, unsigned blocks, unsigned threads) {
  running_kernel = &kernel;
  running_parameter = parameter;
  for (stand_in_block = blocks; stand_in_block-- > 0;) {
    if (kernel.waits) {
      run_block_with_fibers({fibers, threads});
    } else {
      for (stand_in_thread = 0; stand_in_thread < threads; ++stand_in_thread) kernel.enter(parameter);
    }
  }
}

}  // namespace

extern "C" unsigned long long stand_in_wait(unsigned long long value, int distance) {
  Fiber& self = fibers[stand_in_thread];
  self.state = distance == 0 ? State::kAtBarrier : State::kAtShuffle;
  self.distance = distance;
  self.offered = value;
  swapcontext(&self.context, &scheduler);
  return self.received;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  std::size_t size = 0;
  std::memcpy(&size, code, sizeof size);
  const std::string_view binary(static_cast<const char*>(code) + sizeof size, size);
  std::string path = std::filesystem::temp_directory_path() / "headrace-kernel-XXXXXX";
  close(mkstemp(path.data()));
  std::ofstream(path, std::ios::binary) << binary;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove(path);
  if (handle == nullptr) stand_in::die(dlerror());
  *library = new CUlib_st{{reinterpret_cast<void (*)(const void*)>(dlsym(handle, "stand_in_enter")),
                           *static_cast<const std::size_t*>(dlsym(handle, "stand_in_parameter_bytes")),
                           binary.find("stand_in_wait") != std::string_view::npos}};
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = library;
  return std::string_view(name) == "run" ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, std::size_t,
                             cudaStream_t stream) {
  const auto* kernel = static_cast<const CUkern_st*>(function);
  if (grid.x == 0 || block.x == 0 || block.x > kMostThreads || kernel->parameter_bytes > kMostParameterBytes) {
    return cudaErrorInvalidConfiguration;
  }
  if (grid.y * grid.z * block.y * block.z != 1 || block.x % kWarp != 0) return cudaErrorNotSupported;
  std::vector<std::uint64_t> words(kernel->parameter_bytes / sizeof(std::uint64_t));
  std::memcpy(words.data(), arguments[0], kernel->parameter_bytes);
  for (std::uint64_t& word : words) {
    if (stand_in::is_device_address(word)) word = reinterpret_cast<std::uint64_t>(stand_in::unmarked(word));
  }
  return stand_in::submit(stream, [=] { run_grid(*kernel, words.data(), grid.x, block.x); });
}
