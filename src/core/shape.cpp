#include "headrace/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/fail.h"

namespace headrace {
namespace {

// Keeps sizes in bytes, and sums of a few of them, inside int64.
constexpr std::int64_t kMaxCount = std::int64_t{1} << 56;

// The product of the known extents.
std::int64_t checked_count(std::span<const std::int64_t> extents, std::int64_t smallest) {
  if (extents.size() > kMaxRank) fail_value("a shape has {} axes; the limit is {}", extents.size(), kMaxRank);
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : extents) {
    if (extent < smallest) fail_value("shape [{}] has a negative size", fmt::join(extents, ","));
    empty = empty || extent == 0;
    if (extent > 0 && (__builtin_mul_overflow(count, extent, &count) || count > kMaxCount)) {
      fail_value("shape [{}] has too many elements", fmt::join(extents, ","));
    }
  }
  return empty ? 0 : count;
}

}  // namespace

Shape::Shape(std::span<const std::int64_t> extents)
    : count_(checked_count(extents, 0)), rank_(static_cast<int>(extents.size())) {
  for (int axis = 0; axis < rank_; ++axis) extents_[axis] = extents[axis];
}

PartialShape::PartialShape(std::vector<std::int64_t> extents) : extents_(std::move(extents)) {
  checked_count(extents_, kUnknown);
}

PartialShape PartialShape::unknown() {
  PartialShape shape;
  shape.has_rank_ = false;
  return shape;
}

bool PartialShape::is_fully_defined() const {
  return has_rank_ && std::find(extents_.begin(), extents_.end(), kUnknown) == extents_.end();
}

std::int64_t PartialShape::count() const { return is_fully_defined() ? checked_count(extents_, 0) : kUnknown; }

Shape PartialShape::to_shape() const {
  if (!is_fully_defined()) fail_value("shape {} is not fully known", *this);
  return extents_;
}

bool PartialShape::accepts(const Shape& shape) const {
  return !has_rank_ || std::equal(extents_.begin(), extents_.end(), shape.begin(), shape.end(),
                                  [](std::int64_t ours, std::int64_t its) { return ours == kUnknown || ours == its; });
}

std::optional<PartialShape> PartialShape::merged_with(const PartialShape& other) const {
  if (!has_rank_) return other;
  if (!other.has_rank_) return *this;
  if (rank() != other.rank()) return std::nullopt;
  std::vector<std::int64_t> merged = extents_;
  for (int axis = 0; axis < rank(); ++axis) {
    if (other[axis] == kUnknown) continue;
    if (merged[axis] != kUnknown && merged[axis] != other[axis]) return std::nullopt;
    merged[axis] = other[axis];
  }
  return merged;
}

PartialShape PartialShape::relaxed_with(const PartialShape& other) const {
  if (!has_rank_ || rank() != other.rank()) return unknown();
  PartialShape relaxed = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents_[axis] != other[axis]) relaxed.extents_[axis] = kUnknown;
  }
  return relaxed;
}

std::string to_string(const Shape& shape) { return to_string(PartialShape(shape)); }

std::string to_string(const PartialShape& shape) {
  if (!shape.has_rank()) return "<unknown>";
  std::vector<std::string> parts;
  for (const std::int64_t extent : shape.extents()) parts.push_back(extent == kUnknown ? "?" : std::to_string(extent));
  return fmt::format("[{}]", fmt::join(parts, ","));
}

}  // namespace headrace
