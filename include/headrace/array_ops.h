#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "headrace/operand.h"

// Ops that make tensors and move their elements. They follow TensorFlow's functions of the same names.
namespace headrace {

Output constant(const Operand& value, DType dtype = DType::kInvalid, std::string_view name = {});
Output placeholder(DType dtype, const PartialShape& shape = PartialShape::unknown(), std::string_view name = {});
Output placeholder_with_default(const Operand& input, const PartialShape& shape, std::string_view name = {});
Output identity(const Operand& x, std::string_view name = {});
Output stop_gradient(const Operand& x, std::string_view name = {});
Node* no_op(std::string_view name = {});
// A node that runs all of `nodes`.
Node* group(const std::vector<Node*>& nodes, std::string_view name = {});

// These three give a constant when the static shape settles the answer.
Output shape(const Operand& x, DType dtype = DType::kInt32, std::string_view name = {});
Output size(const Operand& x, DType dtype = DType::kInt32, std::string_view name = {});
Output rank(const Operand& x, std::string_view name = {});

Output fill(const Operand& shape, const Operand& value, std::string_view name = {});
Output zeros(const Operand& shape, DType dtype = DType::kFloat32, std::string_view name = {});
Output ones(const Operand& shape, DType dtype = DType::kFloat32, std::string_view name = {});
// kInvalid means the type of x.
Output zeros_like(const Operand& x, DType dtype = DType::kInvalid, std::string_view name = {});
Output ones_like(const Operand& x, DType dtype = DType::kInvalid, std::string_view name = {});
// With no limit, counts from 0 to `start`. The type is the widest of the arguments'.
Output range(const Operand& start, const Operand& limit = {}, const Operand& delta = 1, std::string_view name = {});
// The values default to 1 and 0, and the type to theirs or float32.
Output one_hot(const Operand& indices, const Operand& depth, const Operand& on_value = {},
               const Operand& off_value = {}, int axis = -1, DType dtype = DType::kInvalid, std::string_view name = {});

Output reshape(const Operand& x, const Operand& shape, std::string_view name = {});
Output expand_dims(const Operand& x, const Operand& axis, std::string_view name = {});
Output squeeze(const Operand& x, const std::vector<std::int64_t>& axes = {}, std::string_view name = {});
// With no permutation, reverses the axes.
Output transpose(const Operand& x, const Operand& permutation = {}, std::string_view name = {});
Output broadcast_to(const Operand& x, const Operand& shape, std::string_view name = {});
Output tile(const Operand& x, const Operand& multiples, std::string_view name = {});
Output reverse(const Operand& x, const Operand& axes, std::string_view name = {});

Output concat(const std::vector<Output>& values, const Operand& axis, std::string_view name = {});
Output stack(const std::vector<Output>& values, int axis = 0, std::string_view name = {});
// `parts` is a plain number of equal parts, or a vector of their sizes, one of which may be -1.
std::vector<Output> split(const Operand& x, const Operand& parts, const Operand& axis = 0, std::string_view name = {});
// `count` is needed only if the static shape does not give it.
std::vector<Output> unstack(const Operand& x, int axis = 0, std::optional<std::int64_t> count = {},
                            std::string_view name = {});

struct SliceMasks {
  std::int64_t begin = 0, end = 0, ellipsis = 0, new_axis = 0, shrink_axis = 0;
};

Output slice(const Operand& x, const Operand& begin, const Operand& size, std::string_view name = {});
Output strided_slice(const Operand& x, const Operand& begin, const Operand& end, const Operand& strides = {},
                     const SliceMasks& masks = {}, std::string_view name = {});
Output pad(const Operand& x, const Operand& paddings, const Operand& constant_value = {}, std::string_view name = {});
Output gather(const Operand& params, const Operand& indices, const Operand& axis = 0, std::string_view name = {});
// The coordinates of the true or nonzero elements, one row each.
inline Output where(const Operand& condition, std::string_view name = {}) {
  return apply_op("Where", {condition}, {}, name);
}

}  // namespace headrace
