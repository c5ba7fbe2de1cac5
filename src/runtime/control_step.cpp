#include <array>
#include <optional>

#include "core/fail.h"
#include "runtime/attribution.h"
#include "runtime/frame.h"
#include "runtime/pruning.h"
#include "runtime/run.h"
#include "runtime/steps.h"

namespace headrace::runtime {
namespace {

// The plans of an If's or While's two blocks. Each is made when a run first reaches it, so that an error in a block
// fails no other run.
class BlockPlans {
 public:
  BlockPlans(std::shared_ptr<const Wiring> node_wiring, PlanRequest outer, Environment& environment)
      : wiring(std::move(node_wiring)), blocks(*wiring->node), outer_(std::move(outer)), environment_(environment) {
    const std::vector<bool>& outputs = outer_.graph->use_of(*wiring->node).outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (outputs[i]) needed.push_back(i);
    }
  }

  const Plan& plan(int which) {
    const std::lock_guard lock(mutex_);
    if (!plans_[which]) plans_[which] = make_plan(request(which), environment_);
    return *plans_[which];
  }

  const std::shared_ptr<const Wiring> wiring;
  const ControlBlocks blocks;
  std::vector<int> needed;  // Outputs.

 private:
  PlanRequest request(int which) const {
    const Block& block = which == 0 ? *blocks.first : *blocks.second;
    const auto ports = [&](const std::vector<Output>& outputs) {
      std::vector<Port> chosen;
      for (const int i : needed) chosen.push_back({outputs[i], location_for(outputs[i].dtype(), wiring->location)});
      return chosen;
    };
    PlanRequest request = outer_;
    request.block = &block;
    request.targets.assign(block.targets.begin(), block.targets.end());
    request.results =
        blocks.is_loop && which == 0 ? std::vector<Port>{{block.results[0], kHost}} : ports(block.results);
    if (blocks.is_loop) {
      const std::vector<Port> state = ports(block.parameters);
      request.inputs.insert(request.inputs.begin(), state.begin(), state.end());
    }
    return request;
  }

  const PlanRequest outer_;
  Environment& environment_;
  std::mutex mutex_;
  std::array<std::optional<Plan>, 2> plans_;
};

class ControlActivity : public Activity {
 protected:
  explicit ControlActivity(std::shared_ptr<BlockPlans> plans) : plans_(std::move(plans)), wiring_(*plans_->wiring) {}

  // Readies a block's frame, whose inputs from `first_input` on are the step's from `first_operand` on.
  Frame& enter(int which, const Frame& outer, int first_operand, int first_input) {
    std::optional<Frame>& inner = frames_[which];
    if (!inner) inner.emplace(plans_->plan(which));
    for (int i = first_operand; i < std::ssize(wiring_.inputs); ++i) {
      const Slot& slot = outer.slot(wiring_.inputs[i]);
      inner->set_input(i - first_operand + first_input, *slot.tensor, slot.version);
    }
    return *inner;
  }

  bool is_true(const Tensor& predicate) const {
    if (predicate.rank() != 0) {
      const std::string message = fmt::format("its condition must be a scalar, but has shape {}", predicate.shape());
      throw attributed({Code::kInvalidArgument, message}, *wiring_.node);
    }
    return *static_cast<const std::uint8_t*>(predicate.data()) != 0;
  }

  void publish(Frame& outer, int position, Tensor value) const {
    if (const int slot = wiring_.outputs[plans_->needed[position]]; slot >= 0) outer.slot(slot).hold(std::move(value));
  }

  int output_count() const { return static_cast<int>(plans_->needed.size()); }
  const Tensor& operand(const Frame& outer, int index) const { return outer.tensor(wiring_.inputs[index]); }

 private:
  const std::shared_ptr<BlockPlans> plans_;
  const Wiring& wiring_;
  std::array<std::optional<Frame>, 2> frames_;
};

class IfActivity final : public ControlActivity {
 public:
  explicit IfActivity(std::shared_ptr<BlockPlans> plans) : ControlActivity(std::move(plans)) {}

  bool advance(Frame& frame, Run& run) override {
    if (branch_ == nullptr) branch_ = &enter(is_true(operand(frame, 0)) ? 0 : 1, frame, 1, 0);
    if (!branch_->advance(run)) return false;
    for (int i = 0; i < output_count(); ++i) publish(frame, i, branch_->take_result(i));
    branch_ = nullptr;
    return true;
  }

 private:
  Frame* branch_ = nullptr;
};

class WhileActivity final : public ControlActivity {
 public:
  explicit WhileActivity(std::shared_ptr<BlockPlans> plans)
      : ControlActivity(std::move(plans)), state_(output_count()), next_(output_count()) {}

  bool advance(Frame& frame, Run& run) override {
    if (condition_ == nullptr) {
      for (int i = 0; i < output_count(); ++i) state_[i] = operand(frame, i);
      condition_ = &enter_with_state(0, frame);
    }
    for (;; is_in_body_ = false) {
      if (!is_in_body_) {
        if (!condition_->advance(run)) return false;
        if (!is_true(condition_->take_result(0))) break;
        run.poll();
        if (body_ == nullptr) body_ = &enter_with_state(1, frame);
        is_in_body_ = true;
      }
      if (!body_->advance(run)) return false;
      // A result may be another part of the old state.
      for (int i = 0; i < output_count(); ++i) next_[i] = body_->take_result(i);
      std::move(next_.begin(), next_.end(), state_.begin());
    }
    for (int i = 0; i < output_count(); ++i) publish(frame, i, std::move(state_[i]));
    condition_ = body_ = nullptr;
    return true;
  }

 private:
  Frame& enter_with_state(int which, const Frame& outer) {
    Frame& inner = enter(which, outer, output_count(), output_count());
    for (int i = 0; i < output_count(); ++i) inner.set_input(i, state_[i]);
    return inner;
  }

  std::vector<Tensor> state_, next_;
  Frame *condition_ = nullptr, *body_ = nullptr;
  bool is_in_body_ = false;
};

}  // namespace

ActivityFactory control_step(std::shared_ptr<const Wiring> wiring, PlanRequest outer, Environment& environment) {
  auto plans = std::make_shared<BlockPlans>(std::move(wiring), std::move(outer), environment);
  return [plans]() -> std::unique_ptr<Activity> {
    if (plans->blocks.is_loop) return std::make_unique<WhileActivity>(plans);
    return std::make_unique<IfActivity>(plans);
  };
}

}  // namespace headrace::runtime
