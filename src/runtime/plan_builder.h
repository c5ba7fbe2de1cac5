#pragma once

#include <map>

#include "runtime/plan.h"

namespace headrace::runtime {

// Collects a plan's steps and slots in any order, and adds the copies between devices.
class PlanBuilder {
 public:
  explicit PlanBuilder(Devices& devices) : devices_(devices) {}

  // Steps that nothing else orders run by rising `priority`.
  int add_step(Location location, int priority, ActivityFactory factory = nullptr);
  void set_factory(int step, ActivityFactory factory) { steps_[step].step.make_activity = std::move(factory); }
  // `producer` is a step, or -1 for an input.
  int add_slot(Location location, int producer);
  int add_constant(const Tensor& tensor);
  // A slot with the same tensor at `location`. Traces call it `tensor`.
  int located(int slot, Location location, Output tensor);

  void order(int earlier, int later);
  void read(int step, int slot);
  void add_result(int slot);
  // The result that is this slot's only reader, or -1. Ask once everything is added.
  int sole_result(int slot) const { return plan_.uses[slot] == 1 ? slots_[slot].result : -1; }

  // With `gives_results`, downloads may use the run's ResultAllocator.
  Plan finish(bool gives_results) &&;

 private:
  struct StepInfo {
    PlanStep step;
    Location location;
    int priority;
  };
  struct SlotInfo {
    Location location;
    int producer;
    int result = -1;
    Output copy_of;
  };

  bool is_download(int slot) const;
  void add_copies(bool gives_results);
  void sort_steps();

  Devices& devices_;
  Plan plan_;
  std::vector<StepInfo> steps_;
  std::vector<SlotInfo> slots_;
  std::map<std::pair<int, Location>, int> copies_;
};

}  // namespace headrace::runtime
