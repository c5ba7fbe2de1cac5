#pragma once

#include <cstdint>

namespace headrace::cpu {

// Addresses are computed as integers, since operands that have no memory take part too.
inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
inline void* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace headrace::cpu
