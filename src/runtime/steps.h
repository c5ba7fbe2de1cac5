#pragma once

#include "runtime/plan.h"
#include "runtime/variable.h"

// The steps of a plan other than segments.
namespace headrace::runtime {

// Shares the variable's present value, or its lack of one.
ActivityFactory snapshot_step(Variable& variable, int slot);

// Fails if the slot is the snapshot of a variable that had no value.
ActivityFactory require_value_step(const Node& variable, int slot);

struct Copy {
  int from, to;          // Slots.
  Gpu *source, *target;  // Null for the host.
  int fetch = -1;        // Unless -1, the copy is this result of the run and nothing else reads it.
  Output tensor;         // For traces, as is the GPU device that makes the copy.
  int device = 0;
};
ActivityFactory copy_step(const Copy& copy);

// The slots of an opaque node. An output that nothing reads is -1.
struct Wiring {
  const Node* node = nullptr;
  Location location = kHost;
  std::vector<int> inputs, outputs;
};

// For these two, the wiring is complete by the time that the factory is called.
ActivityFactory kernel_step(std::shared_ptr<const Wiring> wiring, Environment& environment);
// The inputs are in the order of Item::operands. `outer` has what both blocks take from outside: the captures as
// inputs, and the snapshots. Loop state and results are at the wiring's location.
ActivityFactory control_step(std::shared_ptr<const Wiring> wiring, PlanRequest outer, Environment& environment);

// Where a device keeps a tensor of this type.
inline Location location_for(DType dtype, Location device) { return is_host_only(dtype) ? kHost : device; }

}  // namespace headrace::runtime
