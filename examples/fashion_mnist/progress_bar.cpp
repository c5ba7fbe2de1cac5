#include "progress_bar.h"

#include <fmt/core.h>

namespace fashion_mnist {

void ProgressBar::update(std::int64_t done, double loss) {
  constexpr std::int64_t kWidth = 30;
  const Clock::time_point now = Clock::now();
  const bool complete = done >= total_;
  if (!complete && (!is_terminal_ || now < next_redraw_)) return;
  next_redraw_ = now + std::chrono::milliseconds(100);

  const std::string filled(kWidth * done / total_, '#');
  out_ << fmt::format("{}{} [{:.<{}}] {:3}%  loss {:.3f} {:6.1f} s{}", is_terminal_ ? "\r" : "", title_, filled, kWidth,
                      100 * done / total_, loss, std::chrono::duration<double>(now - start_).count(),
                      complete ? "\n" : "")
       << std::flush;
}

}  // namespace fashion_mnist
