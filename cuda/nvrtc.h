#pragma once

#include <string>
#include <vector>

namespace headrace::cuda {

// Compiles kernels for one kind of GPU. It needs no GPU, and is safe from many threads.
class Nvrtc {
 public:
  // 90 means sm_90. For a card that NVRTC does not know it makes PTX, which the driver finishes.
  explicit Nvrtc(int architecture);

  // Everything but the source that decides the output.
  const std::string& identity() const { return identity_; }
  // `report`, unless null, receives the warnings, and the registers and spills of each function.
  std::string compile(const std::string& source, std::string* report = nullptr) const;

  // The oldest architecture that it compiles for.
  static int oldest_architecture();

 private:
  std::vector<std::string> options_;
  std::string identity_;
  bool makes_ptx_ = false;
};

}  // namespace headrace::cuda
