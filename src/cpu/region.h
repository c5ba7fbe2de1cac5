#pragma once

#include "cpu/routine.h"

namespace headrace::cpu {

// `buffers` are the planned program's.
RoutinePtr make_region(ir::Kernel region, std::span<const ir::Buffer> buffers);

// A kEpilogue step's product, followed by its region. The call's operands are the product's and then the region's.
RoutinePtr with_epilogue(RoutinePtr product, const ir::Step& step, std::span<const ir::Buffer> buffers);

}  // namespace headrace::cpu
