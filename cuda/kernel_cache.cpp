#include "cuda/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

namespace headrace::cuda {
namespace {

constexpr std::size_t kMostCompilers = 8;

class KernelCommand final : public Command {
 public:
  KernelCommand(cudaKernel_t kernel, const KernelCall& call)
      : kernel_(kernel), blocks_(static_cast<unsigned>(call.blocks)), words_(call.words) {}

  void run(const Launch& launch, void* /*scratch*/) const override {
    thread_local std::vector<std::int64_t> values;
    values.clear();
    for (const Word& word : words_) values.push_back(value_of(word, launch));
    void* parameter = values.data();
    check(cudaLaunchKernel(kernel_, dim3(blocks_), dim3(kBlockThreads), &parameter, 0, handle_of(launch.stream)),
          "launch a kernel");
  }

 private:
  cudaKernel_t kernel_;
  unsigned blocks_;
  std::vector<Word> words_;
};

}  // namespace

std::string KernelCache::binary_of(const Source& source) const {
  const std::string text = source.text(), key = nvrtc_.identity() + "\n" + text;
  if (std::optional<std::string> binary = disk_.find(key)) return *std::move(binary);
  std::string binary = nvrtc_.compile(text);
  disk_.store(key, binary);
  return binary;
}

void KernelCache::load(std::set<Source> sources) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(sources, [&](const Source& source) { return kernels_.contains(source); });
  }
  if (sources.empty()) return;
  const std::vector<Source> missing(sources.begin(), sources.end());
  std::vector<std::string> binaries(missing.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < missing.size(); i = next++) binaries[i] = binary_of(missing[i]);
  };
  std::vector<std::future<void>> helpers;
  const std::size_t threads =
      std::min<std::size_t>({missing.size(), std::thread::hardware_concurrency(), kMostCompilers});
  for (std::size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();

  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (kernels_.contains(missing[i])) continue;
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaLibraryLoadData(&library, binaries[i].data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a kernel");
    check(cudaLibraryGetKernel(&kernel, library, "run"), "find a kernel");
    kernels_.emplace(missing[i], kernel);
  }
}

std::unique_ptr<Command> KernelCache::prepare(const KernelCall& call) const {
  const std::lock_guard lock(mutex_);
  return std::make_unique<KernelCommand>(kernels_.at(call.source), call);
}

}  // namespace headrace::cuda
