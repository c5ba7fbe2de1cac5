#include "dataset.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

namespace fashion_mnist {
namespace {

using headrace::DType;
using headrace::Shape;
using headrace::Tensor;
using Bytes = std::vector<std::uint8_t>;

[[noreturn]] void damaged(const std::string& path, std::string_view problem) {
  throw std::runtime_error(fmt::format("{} is damaged: {}", path, problem));
}

Bytes decompress(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), &gzclose);
  if (!file) {
    throw std::runtime_error(
        fmt::format("cannot open {}: {}. Install Debian's dataset-fashion-mnist, or give --data the folder that holds "
                    "Fashion-MNIST's four .gz files.",
                    path, std::strerror(errno)));
  }
  Bytes bytes;
  std::array<std::uint8_t, 1 << 16> chunk;
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  int status = Z_OK;
  const std::string_view message = gzerror(file.get(), &status);
  // zlib puts the path in front.
  if (status != Z_OK) damaged(path, message.starts_with(path) ? message.substr(path.size() + 2) : message);
  return bytes;
}

// An IDX file holds a type code and a rank, the sizes, then the elements. Its numbers are big-endian.
Tensor read_idx(const std::string& path, const std::vector<std::int64_t>& item_sizes) {
  constexpr std::int64_t kUnsignedBytes = 0x0800;
  const Bytes bytes = decompress(path);
  const std::int64_t rank = 1 + std::ssize(item_sizes), header_size = 4 * (1 + rank);
  const auto word = [&](std::int64_t index) {
    std::int64_t value = 0;
    for (int byte = 0; byte < 4; ++byte) value = value << 8 | bytes[4 * index + byte];
    return value;
  };
  if (std::ssize(bytes) < header_size || word(0) != kUnsignedBytes + rank) {
    damaged(path, fmt::format("it is not an IDX file of bytes with {} axes", rank));
  }

  std::vector<std::int64_t> sizes = {word(1)};
  for (const std::int64_t size : item_sizes) {
    if (word(1 + std::ssize(sizes)) != size) damaged(path, fmt::format("its images are not {0} by {0}", size));
    sizes.push_back(size);
  }
  const Shape shape(sizes);
  if (shape.count() == 0) damaged(path, "it holds no examples");
  if (const std::int64_t found = std::ssize(bytes) - header_size; found != shape.count()) {
    damaged(path, fmt::format("it holds {} bytes of data where its header promises {}", found, shape.count()));
  }
  Tensor tensor(DType::kUInt8, shape);
  std::memcpy(tensor.data(), &bytes[header_size], tensor.bytes());
  return tensor;
}

}  // namespace

Examples Examples::select(std::span<const std::int64_t> rows) const {
  constexpr std::int64_t kPixels = kSide * kSide;
  const std::int64_t count = std::ssize(rows);
  Examples chosen{Tensor(DType::kUInt8, {count, kSide, kSide}), Tensor(DType::kUInt8, {count})};
  for (std::int64_t i = 0; i < count; ++i) {
    std::copy_n(&images.values<std::uint8_t>()[rows[i] * kPixels], kPixels,
                &chosen.images.values<std::uint8_t>()[i * kPixels]);
    chosen.labels.values<std::uint8_t>()[i] = labels.values<std::uint8_t>()[rows[i]];
  }
  return chosen;
}

Examples read_examples(const std::string& folder, const std::string& part) {
  const std::string labels_path = fmt::format("{}/{}-labels-idx1-ubyte.gz", folder, part);
  Examples examples{read_idx(fmt::format("{}/{}-images-idx3-ubyte.gz", folder, part), {kSide, kSide}),
                    read_idx(labels_path, {})};
  if (examples.size() != examples.images.shape()[0]) {
    damaged(labels_path, fmt::format("it has {} labels for {} images", examples.size(), examples.images.shape()[0]));
  }
  for (const int label : examples.labels.values<std::uint8_t>()) {
    if (label >= kClasses)
      damaged(labels_path, fmt::format("it has label {}, but there are {} classes", label, kClasses));
  }
  return examples;
}

}  // namespace fashion_mnist
