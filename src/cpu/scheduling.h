#pragma once

#include "compiler/passes.h"
#include "compiler/program.h"

namespace headrace::cpu {

// Groups a bound program's kernels as suits the CPU's caches, and plans its memory.
void schedule(ir::Program& program, const ir::Passes& passes);

// A rough count of the cycles that one thread takes.
std::int64_t estimated_cycles(const ir::Kernel& kernel);

}  // namespace headrace::cpu
