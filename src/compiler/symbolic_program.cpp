#include "compiler/symbolic_program.h"

namespace headrace::ir {
namespace {

Extents extents_of(const Dims& dims, std::span<const std::int64_t> values) {
  Extents extents(dims.size());
  for (std::size_t i = 0; i < dims.size(); ++i) extents[i] = dims[i].in(values);
  return extents;
}

// Axes of size 1 get the strides that libraries expect of dense arrays and of matrices.
void fill_unit_strides(Access& access, bool is_matrix) {
  const std::size_t rank = access.shape.size();
  if (is_matrix && access.shape[rank - 2] == 1 && access.shape[rank - 1] > 1 && access.strides[rank - 1] != 1) {
    access.strides[rank - 2] = 1;
    return;
  }
  for (std::size_t axis = rank; axis-- > 0;) {
    if (access.shape[axis] != 1) continue;
    access.strides[axis] = axis + 1 == rank ? 1 : access.strides[axis + 1] * access.shape[axis + 1];
  }
}

}  // namespace

Program SymbolicProgram::bind(std::span<const std::int64_t> values) const {
  Program program;
  program.buffers.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    ir::Buffer& bound = program.buffers.emplace_back(buffer.fixed);
    bound.bytes = Shape{buffer.count.in(values)}.count() * element_bytes(buffer.dtype);
    if (!buffer.elements.empty()) bound.constant = Tensor(extents_of(buffer.elements, values)).cast(buffer.dtype);
  }
  program.steps.resize(kernels.size());
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    ir::Kernel& bound = program.steps[i].kernels.emplace_back();
    bound.info = kernel.info;
    const auto bind_all = [&](const std::vector<Access>& accesses, std::vector<ir::Access>& into) {
      into.reserve(accesses.size());
      for (const Access& access : accesses) {
        into.push_back({access.buffer, buffers[access.buffer].dtype, access.offset.in(values),
                        extents_of(access.shape, values), extents_of(access.strides, values)});
        if (bound.kind() != KernelKind::kRegion) fill_unit_strides(into.back(), bound.kind() == KernelKind::kMatMul);
      }
    };
    bind_all(kernel.inputs, bound.inputs);
    bind_all(kernel.outputs, bound.outputs);
    if (const auto& window = kernel.window) {
      bound.window = {window->size,
                      window->stride,
                      window->dilation,
                      {window->padding[0].in(values), window->padding[1].in(values)}};
    }
  }
  for (const Result& result : results) {
    program.results.push_back({result.dtype, extents_of(result.shape, values), result.same_as_argument});
  }
  return program;
}

}  // namespace headrace::ir
