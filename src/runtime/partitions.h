#pragma once

#include "headrace/run_metadata.h"
#include "runtime/plan.h"

namespace headrace::runtime {

// A run's nodes by device, with TensorFlow's _Arg, _Retval, _Send and _Recv nodes where tensors come and go.
std::vector<GraphDef> partition_graphs(const PlanRequest& request, const Machine& machine);

}  // namespace headrace::runtime
