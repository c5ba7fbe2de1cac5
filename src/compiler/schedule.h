#pragma once

#include <functional>
#include <vector>

#include "compiler/passes.h"
#include "compiler/program.h"

// Passes over a bound program. A backend calls those that it wants in this order, plan_memory last.
namespace headrace::ir {

struct ChainPolicy {
  // Whether a kernel, which is independent along its first axis or reduces over it, may be in a chain.
  std::function<bool(const Kernel&)> admits;
  // The rows of a tile, given the chain with all its rows and the bytes of tile scratch that a row needs. It must
  // depend on shapes alone. 0 leaves the kernels as single steps.
  std::function<std::int64_t(const Step& chain, std::int64_t scratch_per_row)> tile_rows;
};

// Whether a product has the form x^T g of a weight's gradient. A chain cuts it along the rows that it sums over.
bool contracts_rows(const Kernel& product);

// Groups kernels that are independent along a common leading axis into kChain steps. A reduction over that axis
// leaves one partial result a tile, and a region after the chain combines them.
void form_chains(Program& program, const ChainPolicy& policy, const Passes& passes);

// Joins single products and convolutions with the region that reads them first, where `accepts` agrees to the step.
void attach_epilogues(Program& program, const std::function<bool(const Step&)>& accepts, const Passes& passes);

// For each step, the earlier ones that must finish first: those whose buffers it conflicts with and, if it writes a
// variable, those that can fail. Some that follow from the others are left out. After plan_memory, pass `planned` to
// count temporaries that share memory as conflicts.
std::vector<std::vector<int>> step_dependencies(const Program& program, bool planned = false);

// Gives temporaries their offsets by liveness. A region's output may take the place of an input that it reads last.
void plan_memory(Program& program, std::int64_t alignment, const Passes& passes);

}  // namespace headrace::ir
