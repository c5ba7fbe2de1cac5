#pragma once

#include <cstddef>

namespace headrace::cpu {

// Uninitialized, 64-byte aligned memory from a stack that the calling thread keeps, so a repeated step allocates
// nothing and finds it in cache. Other threads may use it while it lives.
class Scratch {
 public:
  explicit Scratch(std::size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  struct Stack;
  Stack& stack_;
  std::size_t bytes_;
  void* data_;
};

}  // namespace headrace::cpu
