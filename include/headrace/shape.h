#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace headrace {

inline constexpr int kMaxRank = 12;

// The extents of a Tensor. Negative extents, too many axes and sizes that overflow are refused.
class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::span<const std::int64_t> extents);
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span(extents.begin(), extents.size())) {}

  int rank() const { return rank_; }
  // The number of elements.
  std::int64_t count() const { return count_; }
  std::int64_t operator[](int axis) const { return extents_[axis]; }
  const std::int64_t* begin() const { return extents_.data(); }
  const std::int64_t* end() const { return extents_.data() + rank_; }
  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<std::int64_t, kMaxRank> extents_{};
  std::int64_t count_ = 1;
  int rank_ = 0;
};

// An extent that is not known until the graph runs.
inline constexpr std::int64_t kUnknown = -1;

// What is known of a shape while a graph is built: perhaps its rank, perhaps some extents.
class PartialShape {
 public:
  PartialShape() = default;  // A scalar.
  PartialShape(std::vector<std::int64_t> extents);
  PartialShape(std::initializer_list<std::int64_t> extents) : PartialShape(std::vector(extents)) {}
  PartialShape(const Shape& shape) : extents_(shape.begin(), shape.end()) {}
  static PartialShape unknown();
  static PartialShape of_rank(int rank) { return std::vector<std::int64_t>(rank, kUnknown); }

  bool has_rank() const { return has_rank_; }
  // -1 without a rank.
  int rank() const { return has_rank_ ? static_cast<int>(extents_.size()) : -1; }
  // kUnknown without a rank. A negative axis counts from the end.
  std::int64_t operator[](int axis) const { return has_rank_ ? extents_[axis < 0 ? axis + rank() : axis] : kUnknown; }
  const std::vector<std::int64_t>& extents() const { return extents_; }
  bool is_fully_defined() const;
  // The number of elements, or kUnknown.
  std::int64_t count() const;
  // Throws ValueError unless fully defined.
  Shape to_shape() const;

  bool accepts(const Shape& shape) const;
  // All that the two know together, or nothing if they contradict each other.
  std::optional<PartialShape> merged_with(const PartialShape& other) const;
  // All that the two agree on.
  PartialShape relaxed_with(const PartialShape& other) const;
  bool operator==(const PartialShape&) const = default;

 private:
  std::vector<std::int64_t> extents_;
  bool has_rank_ = true;
};

// "[2,3]", "[?,3]", "<unknown>".
std::string to_string(const Shape& shape);
std::string to_string(const PartialShape& shape);

}  // namespace headrace
