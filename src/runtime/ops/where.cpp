#include <algorithm>
#include <array>

#include "headrace/inference.h"
#include "headrace/kernel.h"
#include "headrace/op_def.h"

namespace headrace {
namespace {

// The coordinates of the elements that are not zero, in row-major order.
void find_nonzero(KernelContext& context) {
  const Tensor flags = context.input(0).cast(DType::kBool);
  const auto* first = static_cast<const std::uint8_t*>(flags.data());
  const int rank = flags.rank();
  const std::int64_t found = flags.count() - std::count(first, first + flags.count(), 0);
  std::int64_t* next = context.allocate_output(0, {found, rank}).values<std::int64_t>().data();
  if (rank == 0 || found == 0) return;

  const std::int64_t width = flags.shape()[rank - 1];
  std::array<std::int64_t, kMaxRank> position{};
  for (const std::uint8_t* row = first; row != first + flags.count(); row += width) {
    for (std::int64_t column = 0; column < width; ++column) {
      if (row[column] == 0) continue;
      for (int axis = 0; axis < rank - 1; ++axis) *next++ = position[axis];
      *next++ = column;
    }
    for (int axis = rank - 2; axis >= 0 && ++position[axis] == flags.shape()[axis]; --axis) position[axis] = 0;
  }
}

const OpFamily family([] {
  define_op("Where(input: T) -> (index: int64) {T: numeric|bool}", {.infer = [](Inference& op) {
              op.set_output(0, {kUnknown, op.input(0).has_rank() ? op.input(0).rank() : kUnknown});
            }});
  register_kernel("Where", "CPU", find_nonzero);
});

}  // namespace
}  // namespace headrace
