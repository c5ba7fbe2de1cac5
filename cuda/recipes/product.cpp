#include <algorithm>
#include <limits>
#include <optional>

#include "core/fail.h"
#include "cuda/recipes/writer.h"

namespace headrace::cuda {
namespace {

// An operand as [batches, rows, columns].
struct Matrices {
  explicit Matrices(const ir::Access& access) : address(address_of(access)) {
    const std::size_t rank = access.shape.size();
    rows = access.shape[rank - 2], columns = access.shape[rank - 1];
    row_stride = access.strides[rank - 2], column_stride = access.strides[rank - 1];
    for (std::size_t axis = rank - 2; axis-- > 0;) {
      if (access.shape[axis] == 1) continue;
      if (batches == 1) batch_stride = access.strides[axis];
      if (access.strides[axis] != batch_stride * batches) {
        fail(Code::kInternal, "the batch axes of a product on a GPU must merge into one stride");
      }
      batches *= access.shape[axis];
    }
  }

  // Its transpose, which is what a row-major matrix is to a column-major library.
  std::optional<Gemm::Matrix> transposed_for_blas() const {
    const std::int64_t largest = std::max({batches, rows, columns, row_stride, column_stride});
    if (batch_stride < 0 || largest > std::numeric_limits<std::int32_t>::max()) return std::nullopt;
    // The stride of an axis of extent 1 means nothing, but the library checks it all the same.
    if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
      return Gemm::Matrix{address, columns, rows, rows == 1 ? columns : row_stride, batch_stride, false};
    }
    if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
      return Gemm::Matrix{address, rows, columns, columns == 1 ? rows : column_stride, batch_stride, true};
    }
    return std::nullopt;
  }

  Argument strides() const { return Argument::group({batch_stride, row_stride, column_stride}); }

  Word address;
  std::int64_t batches = 1, rows, columns;
  std::int64_t batch_stride = 0, row_stride, column_stride;
};

}  // namespace

void write_matmul(RecipeWriter& out, const ir::Kernel& kernel) {
  if (kernel.inputs.size() != 2) fail(Code::kInternal, "a product on a GPU takes one pair of inputs");
  const ir::Access& result = kernel.outputs[0];
  const Matrices a(kernel.inputs[0]), b(kernel.inputs[1]), c(result);
  if (out.uses_libraries() && is_floating(result.dtype)) {
    // The transpose of a b is the product of their transposes, in the other order.
    const auto left = b.transposed_for_blas(), right = a.transposed_for_blas(), product = c.transposed_for_blas();
    if (left && right && product) return out.add(Gemm{result.dtype, c.batches, *left, *right, *product});
  }
  out.call(
      "product", instance("matmul", {type_name(result.dtype)}), result.count(),
      {kernel.inputs[0], kernel.inputs[1], result, c.batches, c.rows, c.columns, a.columns, a.strides(), b.strides()});
}

}  // namespace headrace::cuda
