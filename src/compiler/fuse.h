#pragma once

#include "compiler/compile.h"
#include "compiler/symbolic_program.h"

namespace headrace::ir {

// Turns values into kernels over buffers: maps, reductions and copies of one shape become regions, and variables are
// written in place after everything that reads them.
SymbolicProgram fuse(const Module& module, const Target& target, const Passes& passes);

}  // namespace headrace::ir
