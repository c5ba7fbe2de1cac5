#pragma once

#include <functional>
#include <string>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

using Branch = std::function<std::vector<Output>()>;
using LoopCondition = std::function<Output(const std::vector<Output>&)>;
using LoopBody = std::function<std::vector<Output>(const std::vector<Output>&)>;

// The results of one branch, chosen by a bool scalar. Each function is called once, now, to build its branch; the ops
// that it adds run only if the branch is taken and a result that is needed depends on them.
std::vector<Output> cond(Output predicate, const Branch& if_true, const Branch& if_false, std::string_view name = {});
Output cond(Output predicate, const std::function<Output()>& if_true, const std::function<Output()>& if_false,
            std::string_view name = {});

struct LoopOptions {
  // What stays true of each state's shape. Empty means the initial shapes.
  std::vector<PartialShape> shape_invariants;
  // An integer scalar, or none.
  Output maximum_iterations;
  std::string name;
};

// Replaces the state by body(state) for as long as condition(state) holds, and returns the last state.
std::vector<Output> while_loop(const LoopCondition& condition, const LoopBody& body, std::vector<Output> initial,
                               const LoopOptions& options = {});

}  // namespace headrace
