#pragma once

#include "runtime/plan.h"

namespace headrace::runtime {

// Holds a tensor, or points to one that outlives the run.
struct Slot {
  const Tensor* tensor = nullptr;
  Tensor held;
  std::uint64_t version = 0;  // For the value of a variable.
  bool is_supplied = false;   // Its memory came from the run's ResultAllocator.

  void hold(Tensor&& value) {
    held = std::move(value);
    tensor = &held;
    is_supplied = false;
  }
  // Holds a new host tensor, which the run's allocator may supply if it is result `fetch` of the run.
  void* allocate(DType dtype, const Shape& shape, int fetch, Run& run);
};

// The state of one execution of a plan. It serves run after run, one at a time, until one fails.
class Frame {
 public:
  explicit Frame(const Plan& plan);

  // The tensor stays in place until the results are taken.
  void set_input(int index, const Tensor& tensor, std::uint64_t version = 0) {
    slots_[index].tensor = &tensor;
    slots_[index].version = version;
  }
  // Runs every step that can run. True when all are done; the next call then starts afresh.
  bool advance(Run& run);
  // Once for each result. It may share its elements with an input, a constant or a variable.
  Tensor take_result(int index) {
    const int number = plan_.results[index];
    Slot& slot = slots_[number];
    if (--uses_[number] == 0 && slot.tensor == &slot.held) return std::move(slot.held);
    return *slot.tensor;
  }

  const Plan& plan() const { return plan_; }
  Slot& slot(int index) { return slots_[index]; }
  const Slot& slot(int index) const { return slots_[index]; }
  const Tensor& tensor(int index) const { return *slots_[index].tensor; }
  const std::vector<std::unique_ptr<Activity>>& activities() const { return activities_; }

 private:
  bool try_step(int index, Run& run);

  const Plan& plan_;
  std::vector<Slot> slots_;
  std::vector<int> uses_;
  std::vector<std::unique_ptr<Activity>> activities_;
  // The steps that are suspended or wait for one that is, in order, and a flag for each step that is among them.
  std::vector<int> unfinished_;
  std::vector<char> is_unfinished_;
};

}  // namespace headrace::runtime
