// Running sums and products, taken strictly in order.
#include <cstring>

#include "core/dispatch.h"
#include "cpu/routines/support.h"
#include "cpu/scalar_ops.h"
#include "cpu/tile_ops.h"

namespace headrace::cpu {
namespace {

using ir::MapOp;
using LineScan = void (*)(const void* in, void* out, std::int64_t n, std::int64_t stride);

// Fewer columns than this are scanned one by one, with the running value in a register.
constexpr std::int64_t kLeastVectorColumns = 8;

template <MapOp kOp, class T>
void scan_line(const void* in, void* out, std::int64_t n, std::int64_t stride) {
  const T* from = static_cast<const T*>(in);
  T* to = static_cast<T*>(out);
  T total = to[0] = from[0];
  for (std::int64_t i = 1; i < n; ++i) to[i * stride] = total = apply_scalar<kOp>(total, from[i * stride]);
}

}  // namespace

RoutinePtr make_scan(const ir::Kernel& kernel) {
  const AxisSplit x(kernel.inputs[0]);
  const DType dtype = kernel.inputs[0].dtype;
  const MapOp op = kernel.info->op;
  const LineScan line = dispatch(dtype, [&]<class T>(T) -> LineScan {
    if constexpr (is_half(dtype_of<T>) || std::is_same_v<T, bool>) {
      fail(Code::kUnimplemented, "a scan does not take {}", dtype);
    } else {
      return op == MapOp::kAdd ? scan_line<MapOp::kAdd, T> : scan_line<MapOp::kMul, T>;
    }
  });
  const TileOp combine = find_map(op, dtype, dtype, 0);
  const std::int64_t size = ir::element_bytes(dtype), row_bytes = x.inner * size;
  const double column_time = x.inner < kLeastVectorColumns ? static_cast<double>(x.n) : nanoseconds_to_move(x.n * size);
  // Threads take whole strips, which are wide enough to stream.
  const std::int64_t strips = std::max<std::int64_t>(1, row_bytes / 2048);
  const double strip_time = column_time * static_cast<double>(x.inner) / static_cast<double>(strips);
  return routine_of([=](const Call& call) {
    for_ranges(call.workers, x.outer * strips, strip_time, [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        const std::int64_t strip = begin % strips, run = std::min(end - begin, strips - strip);
        const std::int64_t first = x.inner * strip / strips, offset = begin / strips * x.n * row_bytes + first * size;
        const TileShape shape{.rows = 1, .columns = x.inner * (strip + run) / strips - first};
        const std::byte* in = static_cast<const std::byte*>(call.operands[0]) + offset;
        std::byte* out = static_cast<std::byte*>(call.operands[1]) + offset;
        if (x.inner < kLeastVectorColumns) {
          for (std::int64_t at = 0; at < row_bytes; at += size) line(in + at, out + at, x.n, x.inner);
        } else {
          std::memmove(out, in, shape.columns * size);
          for (std::int64_t at = row_bytes; at < x.n * row_bytes; at += row_bytes) {
            combine(shape, out + at, out + at - row_bytes, in + at, nullptr);
          }
        }
        begin += run;
      }
    });
  });
}

}  // namespace headrace::cpu
