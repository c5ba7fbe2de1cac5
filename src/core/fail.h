#pragma once

#include <fmt/core.h>

#include "headrace/dtype.h"
#include "headrace/error.h"
#include "headrace/shape.h"

namespace headrace {

template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

// For shapes and values. Its code is InvalidArgument, so it also serves while a graph runs.
template <class... Args>
[[noreturn]] void fail_value(fmt::format_string<Args...> format, Args&&... args) {
  throw ValueError(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_type(fmt::format_string<Args...> format, Args&&... args) {
  throw TypeError(fmt::format(format, std::forward<Args>(args)...));
}

inline std::string_view to_string(DType dtype) { return name_of(dtype); }

// Formats any type that has a to_string.
struct FormatAsString : fmt::formatter<fmt::string_view> {
  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace headrace

template <>
struct fmt::formatter<headrace::DType> : headrace::FormatAsString {};
template <>
struct fmt::formatter<headrace::Shape> : headrace::FormatAsString {};
template <>
struct fmt::formatter<headrace::PartialShape> : headrace::FormatAsString {};
