#include "cpu/matmul/problem.h"

namespace headrace::cpu::matmul {

Problem::Problem(const ir::Kernel& kernel) : inputs(static_cast<int>(kernel.inputs.size())) {
  const ir::Access& output = kernel.outputs[0];
  const std::size_t row = output.shape.size() - 2, column = row + 1;
  const auto operand = [&](int i) -> const ir::Access& { return i < inputs ? kernel.inputs[i] : output; };
  const auto stride = [](const ir::Access& access, std::size_t axis) {
    return access.shape[axis] == 1 ? 1 : access.strides[axis];
  };
  m = output.shape[row];
  n = output.shape[column];

  // Batch axes that only continue the rows of A and of the output become more rows.
  std::size_t batch_axes = row, inner = row;
  for (; batch_axes > 0; --batch_axes) {
    const std::size_t axis = batch_axes - 1;
    if (output.shape[axis] == 1) continue;
    bool continues = true;
    for (int i = 0; i <= inputs; ++i) {
      const ir::Extents& strides = operand(i).strides;
      continues &= i % 2 == 1 ? strides[axis] == 0
                   : m == 1   ? strides[axis] > 0 && stride(operand(i), column) == 1
                              : strides[axis] == m * strides[inner];
    }
    if (!continues) break;
    if (m == 1) inner = axis;
    m *= output.shape[axis];
  }
  c_row_stride = output.strides[inner];

  has_one_b = inputs == 2;
  for (std::size_t axis = 0; axis < batch_axes; ++axis) {
    if (output.shape[axis] == 1) continue;
    batches *= output.shape[axis];
    batch_shape_.push_back(output.shape[axis]);
    for (int i = 0; i <= inputs; ++i) batch_strides_.push_back(operand(i).strides[axis]);
    has_one_b &= operand(1).strides[axis] == 0;
  }

  terms.reserve(inputs / 2);
  for (int i = 0; i < inputs; i += 2) {
    const ir::Access &a = operand(i), &b = operand(i + 1);
    if (a.shape[column] == 0) continue;
    terms.push_back({i, a.shape[column], {stride(a, inner), stride(a, column), stride(b, row), stride(b, column)}});
    k += a.shape[column];
  }
}

bool Problem::has_heavy_weights() const {
  constexpr std::int64_t kHeavyElements = 1 << 17;
  if (batches != 1 || terms.size() != 1 || terms[0].strides.a_k != 1 || terms[0].strides.b_k == 1) return false;
  return k >= 4 * m && k >= n && k * n >= kHeavyElements && m * n <= kHeavyElements;
}

std::int64_t Problem::batch_offset(int operand, std::int64_t batch) const {
  if (batch == 0) return 0;
  std::int64_t offset = 0;
  for (std::size_t axis = batch_shape_.size() - 1; axis > 0; --axis) {
    offset += batch % batch_shape_[axis] * batch_strides_[axis * (inputs + 1) + operand];
    batch /= batch_shape_[axis];
  }
  return offset + batch * batch_strides_[operand];
}

}  // namespace headrace::cpu::matmul
