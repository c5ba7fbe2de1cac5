#include "cpu/routines/pooling.h"

#include <cstring>

#include "core/fail.h"
#include "cpu/routines/support.h"

namespace headrace::cpu {
namespace {

using pooling::Geometry;
using pooling::Task;

Task task_of(const ir::Kernel& kernel) {
  const bool is_max = kernel.info->op == ir::MapOp::kMax;
  if (kernel.kind() == ir::KernelKind::kPoolSelect) return Task::kSelect;
  if (kernel.kind() == ir::KernelKind::kPool) return is_max ? Task::kMax : Task::kSum;
  return is_max ? Task::kMaxGrad : Task::kSumGrad;
}

// Zeroes the rows of dx that `line` is the first to reach, less what it overwrites. The last line takes the rest.
void clear_new_rows(const Geometry& g, std::byte* dx, std::int64_t pixel_bytes, std::int64_t line) {
  const std::int64_t position = line % g.pooled[0], row_bytes = g.image[1] * pixel_bytes;
  const std::int64_t reached = g.span(0, position).end, end = position + 1 == g.pooled[0] ? g.image[0] : reached;
  std::int64_t row = position == 0 ? 0 : g.span(0, position - 1).end;
  dx += line / g.pooled[0] * g.image[0] * row_bytes;
  if (g.tiles_image()) {
    const std::int64_t covered = g.span(1, g.pooled[1] - 1).end * pixel_bytes;
    for (; row < reached; ++row) {
      if (covered < row_bytes) std::memset(dx + row * row_bytes + covered, 0, row_bytes - covered);
    }
  }
  if (row < end) std::memset(dx + row * row_bytes, 0, (end - row) * row_bytes);
}

}  // namespace

RoutinePtr make_pooling(const ir::Kernel& kernel) {
  const bool is_gradient = kernel.kind() == ir::KernelKind::kPoolGrad;
  const ir::Extents& image = is_gradient ? kernel.outputs[0].shape : kernel.inputs[0].shape;
  const ir::Extents& pooled = is_gradient ? kernel.inputs.back().shape : kernel.outputs[0].shape;
  const Geometry g{kernel.window, {image[1], image[2]}, {pooled[1], pooled[2]}, image[3]};
  const DType dtype = kernel.outputs[0].dtype;
  const pooling::LineLoop loop = pooling::find_line_loop(task_of(kernel), dtype);
  if (loop == nullptr) fail(Code::kUnimplemented, "this pooling does not take {}", dtype);

  // Lines that add to the same rows of dx stay on one thread, in order.
  const std::int64_t group = is_gradient && g.window.size[0] > g.window.stride[0] ? pooled[1] : 1;
  const std::int64_t groups = pooled[0] * pooled[1] / group, pixel_bytes = g.channels * ir::element_bytes(dtype);
  const std::int64_t area = std::min(g.window.size[0], image[1]) * std::min(g.window.size[1], image[2]);
  const double group_time = nanoseconds_to_move(group * pooled[2] * area * std::max<std::int64_t>(pixel_bytes, 64));
  const std::size_t output = kernel.inputs.size();
  return routine_of([=](const Call& call) {
    for_ranges(call.workers, groups, group_time, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t line = begin * group; line < end * group; ++line) {
        if (is_gradient) clear_new_rows(g, static_cast<std::byte*>(call.operands[output]), pixel_bytes, line);
        loop(g, call.operands, line);
      }
    });
  });
}

}  // namespace headrace::cpu
