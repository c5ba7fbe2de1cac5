#pragma once

#include <headrace/tensor.h>

#include <cstdint>
#include <span>
#include <string>

namespace fashion_mnist {

inline constexpr std::int64_t kSide = 28;
inline constexpr std::int64_t kClasses = 10;

struct Examples {
  headrace::Tensor images;  // uint8, [size, kSide, kSide]
  headrace::Tensor labels;  // uint8, [size], each under kClasses

  std::int64_t size() const { return labels.count(); }
  Examples select(std::span<const std::int64_t> rows) const;
};

// Reads `<folder>/<part>-images-idx3-ubyte.gz` and its labels. Throws std::runtime_error, naming the file, if one is
// missing or damaged.
Examples read_examples(const std::string& folder, const std::string& part);

}  // namespace fashion_mnist
