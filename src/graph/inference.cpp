#include "headrace/inference.h"

#include <algorithm>

#include "core/fail.h"
#include "headrace/op_def.h"

namespace headrace {
namespace {

// Larger integer tensors are data, not shapes or lists of sizes.
constexpr std::int64_t kMaxTrackedElements = 1024;

std::optional<PartialInts> partial_ints_of(Output output) {
  const std::int64_t count = output.shape().count();
  if (!is_integer(output.dtype()) || count == kUnknown) return std::nullopt;
  if (const auto& elements = output.node->output_types()[output.index].elements) return elements;
  if (count > kMaxTrackedElements) return std::nullopt;
  if (!output.node->op().has(kConstant)) return PartialInts(count);
  const Tensor values = output.node->attr<Tensor>("value").cast(DType::kInt64);
  return PartialInts(values.values<std::int64_t>().begin(), values.values<std::int64_t>().end());
}

}  // namespace

PartialShape Inference::input_of_rank(int index, int rank) const {
  const PartialShape& shape = input(index);
  if (!shape.has_rank()) return PartialShape::of_rank(rank);
  if (shape.rank() != rank) {
    fail_value("'{}' must have rank {}, but its shape is {}", input_def(node_, index).name, rank, shape);
  }
  return shape;
}

std::optional<PartialInts> Inference::partial_ints(int index) const {
  return partial_ints_of(node_.inputs().at(index));
}

std::optional<std::vector<std::int64_t>> Inference::ints(int index) const {
  return constant_ints(node_.inputs().at(index));
}

PartialShape Inference::input_as_shape(int index) const {
  input_of_rank(index, 1);
  for (const auto& extent : partial_ints(index).value_or(PartialInts())) {
    if (extent && *extent < 0) fail_value("'{}' has the negative size {}", input_def(node_, index).name, *extent);
  }
  return constant_value_as_shape(node_.inputs()[index]);
}

void Inference::set_elements(int index, std::optional<PartialInts> elements) {
  OutputType& output = outputs_.at(index);
  const bool is_index = output.dtype == DType::kInt32 || output.dtype == DType::kInt64;
  if (!elements || !is_index || std::ssize(*elements) != output.shape.count()) return;
  if (std::ssize(*elements) > kMaxTrackedElements) return;
  for (auto& element : *elements) {
    if (output.dtype == DType::kInt32 && element && *element != static_cast<std::int32_t>(*element)) element.reset();
  }
  output.elements = std::move(elements);
}

PartialShape merge_shapes(const PartialShape& a, const PartialShape& b) {
  auto merged = a.merged_with(b);
  if (!merged) fail_value("shapes {} and {} are incompatible", a, b);
  return std::move(*merged);
}

PartialShape broadcast_static_shape(const PartialShape& a, const PartialShape& b) {
  if (!a.has_rank() || !b.has_rank()) return PartialShape::unknown();
  std::vector<std::int64_t> extents(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= std::ssize(extents); ++back) {
    const std::int64_t x = back <= a.rank() ? a[-back] : 1;
    const std::int64_t y = back <= b.rank() ? b[-back] : 1;
    if (x != y && x != 1 && y != 1 && x != kUnknown && y != kUnknown) {
      fail_value("Incompatible shapes: {} vs. {}", a, b);
    }
    extents[extents.size() - back] = x == 1 ? y : y == 1 ? x : std::max(x, y);
  }
  return extents;
}

std::optional<std::vector<std::int64_t>> constant_ints(Output output) {
  const auto elements = partial_ints_of(output);
  if (!elements) return std::nullopt;
  std::vector<std::int64_t> values;
  for (const auto& element : *elements) {
    if (!element) return std::nullopt;
    values.push_back(*element);
  }
  return values;
}

std::optional<Tensor> constant_value(Output output) {
  if (output.node->op().has(kConstant)) return output.node->attr<Tensor>("value");
  const auto values = constant_ints(output);
  if (!values) return std::nullopt;
  return Tensor(*values, output.shape().to_shape()).cast(output.dtype());
}

PartialShape constant_value_as_shape(Output output) {
  const auto elements = partial_ints_of(output);
  if (!elements) return PartialShape::unknown();
  std::vector<std::int64_t> extents;
  for (const auto& element : *elements) extents.push_back(element.value_or(kUnknown));
  return extents;
}

}  // namespace headrace
