#include "headrace/error.h"

#include <fmt/core.h>

namespace headrace {

void Error::attribute_to(std::string_view op, std::string_view node, std::string_view location) {
  if (!node_.empty()) return;
  node_ = node;
  message_ = fmt::format("{} '{}': {}", op, node, message_);
  if (!location.empty()) message_ += fmt::format(" (built at {})", location);
}

}  // namespace headrace
