#pragma once

#include <map>
#include <mutex>

#include "cuda/calls.h"

struct cudnnContext;

namespace headrace::cuda {

// cuDNN for one GPU, which is loaded by the first convolution. Safe from many threads.
class Dnn {
 public:
  explicit Dnn(bool allows_tf32) : allows_tf32_(allows_tf32) {}

  // Null if the library has no deterministic algorithm for it.
  std::unique_ptr<Command> prepare(const Convolution& convolution);

  // A handle may hold state on the GPU, so work that can overlap never shares one.
  cudnnContext* handle_for(cudaStream_t stream);

 private:
  const bool allows_tf32_;
  std::mutex query_mutex_, handles_mutex_;
  std::map<cudaStream_t, std::shared_ptr<cudnnContext>> handles_;  // That of the null stream only answers queries.
};

}  // namespace headrace::cuda
