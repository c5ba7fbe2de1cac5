#pragma once

#include <map>
#include <unordered_map>

#include "compiler/module.h"

namespace headrace::ir {

struct Builder::State {
  Module& module;
  const Node* origin = nullptr;
  std::map<std::pair<DType, std::uint64_t>, Value> scalars;
  std::unordered_map<const Instruction*, std::optional<Dims>> known;
};

// A tensor of zeros, or of empty strings, that takes no memory.
Value zeros(Builder& builder, DType dtype, const Dims& shape);
// `x` in memory of its own.
Value copy_of(Value x);
// Builder::known for a caller that can do without: it pins no tensor's size and never fails.
std::optional<Dims> known_cheaply(Value value);
// 16-bit floats as float32; other types as they are.
inline Value widened(Value x) { return is_half(x.dtype()) ? x.builder().cast(x, DType::kFloat32) : x; }

}  // namespace headrace::ir
