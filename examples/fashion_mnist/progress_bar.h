#pragma once

#include <chrono>
#include <cstdint>
#include <ostream>
#include <string>

namespace fashion_mnist {

// One line that a terminal sees redrawn. A file or a pipe gets it once, when it is complete.
class ProgressBar {
 public:
  ProgressBar(std::ostream& out, bool is_terminal, std::string title, std::int64_t total)
      : out_(out), is_terminal_(is_terminal), title_(std::move(title)), total_(total) {}

  void update(std::int64_t done, double loss);

 private:
  using Clock = std::chrono::steady_clock;

  std::ostream& out_;
  bool is_terminal_;
  std::string title_;
  std::int64_t total_;
  Clock::time_point start_ = Clock::now(), next_redraw_ = start_;
};

}  // namespace fashion_mnist
