#pragma once

#include <limits>
#include <type_traits>

#include "core/fail.h"
#include "headrace/dtype.h"

namespace headrace {

// Calls `visit(T{})` with the C++ type of a numeric or bool dtype.
template <class Visit>
decltype(auto) dispatch(DType dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kInt8: return visit(std::int8_t{});
    case DType::kInt16: return visit(std::int16_t{});
    case DType::kInt32: return visit(std::int32_t{});
    case DType::kInt64: return visit(std::int64_t{});
    case DType::kUInt8: return visit(std::uint8_t{});
    case DType::kUInt16: return visit(std::uint16_t{});
    case DType::kUInt32: return visit(std::uint32_t{});
    case DType::kUInt64: return visit(std::uint64_t{});
    case DType::kBool: return visit(bool{});
    default: fail_type("expected a number or a bool, got {}", dtype);
  }
  // clang-format on
}

// The meaning of a cast: integers wrap, floats saturate to an integer's range, and NaN becomes the integer 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half(dtype_of<From>)) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (is_integer(dtype_of<To>) && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value == value ? static_cast<To>(value) : To{};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace headrace
