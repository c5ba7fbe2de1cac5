#include "runtime/frame.h"

#include <algorithm>

#include "runtime/run.h"

namespace headrace::runtime {

void* Slot::allocate(DType dtype, const Shape& shape, int fetch, Run& run) {
  void* memory = fetch >= 0 && run.allocator != nullptr ? run.allocator->allocate(fetch, dtype, shape) : nullptr;
  hold(memory != nullptr ? Tensor::wrap(dtype, shape, memory) : Tensor(dtype, shape));
  is_supplied = memory != nullptr;
  return held.data();
}

Frame::Frame(const Plan& plan)
    : plan_(plan), slots_(plan.uses.size()), uses_(plan.uses), is_unfinished_(plan.steps.size()) {
  for (const auto& [slot, tensor] : plan.constants) slots_[slot].tensor = &tensor;
  for (const PlanStep& step : plan.steps) activities_.push_back(step.make_activity());
}

bool Frame::try_step(int index, Run& run) {
  const PlanStep& step = plan_.steps[index];
  if (!unfinished_.empty() && std::ranges::any_of(step.after, [&](int earlier) { return is_unfinished_[earlier]; })) {
    return false;
  }
  if (step.awaits_gpu) run.gpu_work.settle();
  if (!activities_[index]->advance(*this, run)) return false;
  // Dropping a snapshot at its last use spares the variable's next writer a copy.
  for (const int slot : step.reads) {
    if (--uses_[slot] == 0) slots_[slot].held = {};
  }
  return true;
}

bool Frame::advance(Run& run) {
  if (unfinished_.empty()) {
    std::ranges::copy(plan_.uses, uses_.begin());
    for (int step = 0, count = static_cast<int>(activities_.size()); step < count; ++step) {
      if (try_step(step, run)) continue;
      is_unfinished_[step] = 1;
      unfinished_.push_back(step);
    }
  } else {
    for (const int step : unfinished_) is_unfinished_[step] = try_step(step, run) ? 0 : 1;
    std::erase_if(unfinished_, [&](int step) { return is_unfinished_[step] == 0; });
  }
  if (!unfinished_.empty()) return false;
  if (plan_.results_await_gpu) run.gpu_work.settle();
  run.gpu_work.rule_out_failure();
  return true;
}

}  // namespace headrace::runtime
