#include "runtime/plan_builder.h"

#include <algorithm>
#include <queue>

#include "core/fail.h"
#include "runtime/steps.h"

namespace headrace::runtime {

int PlanBuilder::add_step(Location location, int priority, ActivityFactory factory) {
  steps_.push_back({{std::move(factory)}, location, priority});
  return static_cast<int>(steps_.size()) - 1;
}

int PlanBuilder::add_slot(Location location, int producer) {
  slots_.push_back({location, producer});
  plan_.uses.push_back(0);
  return static_cast<int>(slots_.size()) - 1;
}

int PlanBuilder::add_constant(const Tensor& tensor) {
  return plan_.constants.emplace_back(add_slot(kHost, -1), tensor).first;
}

int PlanBuilder::located(int slot, Location location, Output tensor) {
  const Location origin = slots_[slot].location;
  if (origin == location) return slot;
  const auto [copy, is_new] = copies_.try_emplace({slot, location});
  if (is_new) {
    // A copy is queued as soon as it can be, and counts as work of a GPU, so that a reader on the host waits for it.
    const int step = add_step(location == kHost ? origin : location, -1);
    read(step, slot);
    copy->second = add_slot(location, step);
    slots_.back().copy_of = tensor;
  }
  return copy->second;
}

void PlanBuilder::order(int earlier, int later) {
  std::vector<int>& after = steps_[later].step.after;
  if (earlier >= 0 && earlier != later && (after.empty() || after.back() != earlier)) after.push_back(earlier);
}

void PlanBuilder::read(int step, int slot) {
  ++plan_.uses[slot];
  if (slots_[slot].producer < 0) return;
  order(slots_[slot].producer, step);
  steps_[step].step.reads.push_back(slot);
  steps_[step].step.awaits_gpu |= is_download(slot);
}

void PlanBuilder::add_result(int slot) {
  SlotInfo& info = slots_[slot];
  ++plan_.uses[slot];
  info.result = static_cast<int>(plan_.results.size());
  plan_.results.push_back(slot);
  plan_.results_await_gpu |= is_download(slot);
}

bool PlanBuilder::is_download(int slot) const {
  const SlotInfo& info = slots_[slot];
  return info.location == kHost && info.producer >= 0 && steps_[info.producer].location != kHost;
}

void PlanBuilder::add_copies(bool gives_results) {
  const auto gpu_of = [&](int slot) {
    return slots_[slot].location == kHost ? nullptr : &devices_.gpu(slots_[slot].location);
  };
  for (const auto& [origin, to] : copies_) {
    const int from = origin.first;
    const int fetch = gives_results ? sole_result(to) : -1;
    const int step = slots_[to].producer;
    const int device = devices_.device_of_gpu(steps_[step].location);
    set_factory(step, copy_step({from, to, gpu_of(from), gpu_of(to), fetch, slots_[to].copy_of, device}));
  }
}

void PlanBuilder::sort_steps() {
  std::vector<std::vector<int>> followers(steps_.size());
  std::vector<int> waiting(steps_.size()), positions(steps_.size());
  std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> ready;
  for (int i = 0; i < std::ssize(steps_); ++i) {
    PlanStep& step = steps_[i].step;
    std::sort(step.after.begin(), step.after.end());
    step.after.erase(std::unique(step.after.begin(), step.after.end()), step.after.end());
    for (const int earlier : step.after) {
      followers[earlier].push_back(i);
      step.awaits_gpu |= steps_[i].location == kHost && steps_[earlier].location != kHost;
    }
    waiting[i] = static_cast<int>(step.after.size());
    if (waiting[i] == 0) ready.emplace(steps_[i].priority, i);
  }
  while (!ready.empty()) {
    const int next = ready.top().second;
    ready.pop();
    positions[next] = static_cast<int>(plan_.steps.size());
    for (int& earlier : plan_.steps.emplace_back(std::move(steps_[next].step)).after) earlier = positions[earlier];
    for (const int follower : followers[next]) {
      if (--waiting[follower] == 0) ready.emplace(steps_[follower].priority, follower);
    }
  }
  if (plan_.steps.size() != steps_.size()) fail(Code::kInternal, "the steps of a plan depend on each other");
}

Plan PlanBuilder::finish(bool gives_results) && {
  add_copies(gives_results);
  sort_steps();
  return std::move(plan_);
}

}  // namespace headrace::runtime
