#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace headrace {

inline constexpr std::size_t kAlignment = 64;

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t unit) { return (value + unit - 1) / unit; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) { return ceil_div(value, unit) * unit; }

// Uninitialized host memory, aligned to kAlignment. Throws ResourceExhausted.
std::shared_ptr<void> allocate_host(std::size_t bytes);

}  // namespace headrace
