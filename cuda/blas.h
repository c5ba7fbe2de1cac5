#pragma once

#include <mutex>

#include "cuda/calls.h"

struct cublasLtContext;

namespace headrace::cuda {

// cuBLASLt for one GPU, which is loaded by the first product. Safe from many threads.
class Blas {
 public:
  explicit Blas(bool allows_tf32) : allows_tf32_(allows_tf32) {}

  // Null if the library has no algorithm for it.
  std::unique_ptr<Command> prepare(const Gemm& gemm);

 private:
  const bool allows_tf32_;
  std::mutex mutex_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace headrace::cuda
