#pragma once

#include <vector>

#include "compiler/program.h"
#include "headrace/session.h"

namespace headrace::runtime {

// The programs that the callable's top-level segments last ran, in order. Call it between runs.
std::vector<ir::Program> bound_programs(const Callable& callable);

}  // namespace headrace::runtime
