#include "headrace/session.h"

#include <algorithm>
#include <optional>

#include "core/fail.h"
#include "runtime/frame.h"
#include "runtime/inspection.h"
#include "runtime/lru_cache.h"
#include "runtime/partitions.h"
#include "runtime/placement_queries.h"
#include "runtime/pruning.h"
#include "runtime/run.h"
#include "runtime/tracer.h"

namespace headrace {
namespace {

using runtime::Frame;

constexpr std::size_t kPlanLimit = 256;

// A plan with the frames that no run is using.
class FramePool {
 public:
  explicit FramePool(runtime::Plan plan) : plan_(std::move(plan)) {}
  ~FramePool() { delete latest_.load(); }

  std::unique_ptr<Frame> take() {
    if (Frame* frame = latest_.exchange(nullptr, std::memory_order_acquire)) return std::unique_ptr<Frame>(frame);
    const std::lock_guard lock(mutex_);
    if (others_.empty()) return std::make_unique<Frame>(plan_);
    std::unique_ptr<Frame> frame = std::move(others_.back());
    others_.pop_back();
    return frame;
  }

  void give_back(std::unique_ptr<Frame> frame) {
    frame.reset(latest_.exchange(frame.release(), std::memory_order_acq_rel));
    if (!frame) return;
    const std::lock_guard lock(mutex_);
    others_.push_back(std::move(frame));
  }

 private:
  const runtime::Plan plan_;
  std::atomic<Frame*> latest_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> others_;
};

SessionState& state_of(const std::shared_ptr<SessionState>& state) {
  if (!state) fail(Code::kFailedPrecondition, "the Session has been moved from");
  return *state;
}

}  // namespace

class SessionState : public std::enable_shared_from_this<SessionState> {
 public:
  // Keeps the session from closing while it lives.
  class Visit {
   public:
    explicit Visit(SessionState& session) : session_(session) {
      ++session_.visitors_;
      is_admitted_ = !session_.monitor_.closed;
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
      if (--session_.visitors_ != 0 || !session_.monitor_.closed) return;
      const std::lock_guard lock(session_.monitor_.mutex);
      session_.monitor_.changed.notify_all();
    }

    bool is_admitted() const { return is_admitted_; }
    runtime::Environment& environment() const {
      if (!is_admitted_) fail(Code::kFailedPrecondition, "the session is closed");
      return *session_.environment_;
    }

   private:
    SessionState& session_;
    bool is_admitted_;
  };

  SessionState(Graph session_graph, const ConfigProto& config)
      : graph(std::move(session_graph)),
        environment_(std::in_place, config, monitor_),
        placer_(graph, environment_->devices.machine(), config) {}

  std::shared_ptr<CallableState> callable(const std::vector<Output>& feeds, const std::vector<Output>& fetches,
                                          const std::vector<Node*>& targets);
  PlacementReport placement(const std::vector<Output>& fetches, const std::vector<Output>& feeds,
                            const std::vector<Node*>& targets) {
    const std::lock_guard lock(placer_mutex_);
    return runtime::report_placement(graph, placer_, fetches, feeds, targets);
  }
  void close();
  void drop_plan(const CallableState& callable) {
    const std::lock_guard lock(plans_mutex_);
    plans_.erase(&callable);
  }

  const Graph graph;

 private:
  runtime::PlanRequest prune_and_place(const std::vector<Output>& feeds, const std::vector<Output>& fetches,
                                       const std::vector<Node*>& targets);

  runtime::Monitor monitor_;
  std::atomic<int> visitors_ = 0;
  std::optional<runtime::Environment> environment_;
  std::mutex placer_mutex_, cache_mutex_, plans_mutex_;
  Placer placer_;
  runtime::LruCache<CallableState> cache_{kPlanLimit};
  // The session owns its callables' plans, so that closing it frees them.
  std::unordered_map<const CallableState*, FramePool> plans_;
};

class CallableState {
 public:
  struct Feed {
    Output output;
    DType dtype;
    PartialShape shape;
  };

  ~CallableState() { session->drop_plan(*this); }

  static CallableState& of(const Callable& callable) {
    if (!callable.state_) fail(Code::kFailedPrecondition, "the Callable is empty; get one from Session::make_callable");
    return *callable.state_;
  }

  void check_feeds(std::span<const Tensor> values) const {
    if (values.size() != feeds.size()) fail_value("the callable takes {} feeds, not {}", feeds.size(), values.size());
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      const Feed& feed = feeds[i];
      if (values[i].dtype() != feed.dtype) {
        fail_type("cannot feed a value of {} to '{}', which is {}", values[i].dtype(), feed.output.name(), feed.dtype);
      }
      if (!feed.shape.accepts(values[i].shape())) {
        fail_value("cannot feed a value of shape {} to '{}', which has shape {}", values[i].shape(), feed.output.name(),
                   feed.shape);
      }
    }
  }

  std::unique_ptr<Frame> frame_for(std::span<const Tensor> values) const {
    std::unique_ptr<Frame> frame = frames->take();
    for (int i = 0; i < std::ssize(values); ++i) frame->set_input(i, values[i]);
    return frame;
  }

  void complete_and_report(runtime::Run& run, Frame& frame, const RunOptions& options) const {
    runtime::Devices& devices = run.environment.devices;
    std::optional<runtime::Tracer> tracer;
    if (options.trace_level != TraceLevel::kNoTrace) run.tracer = &tracer.emplace(*request.graph, devices);
    run.complete(frame);
    if (tracer) run.metadata->step_stats = std::move(*tracer).finish();
    if (options.output_partition_graphs) {
      run.metadata->partition_graphs = runtime::partition_graphs(request, devices.machine());
    }
  }

  std::shared_ptr<SessionState> session;
  std::vector<Feed> feeds;
  runtime::PlanRequest request;
  FramePool* frames = nullptr;  // Valid during a Visit that is admitted.
};

runtime::PlanRequest SessionState::prune_and_place(const std::vector<Output>& feeds, const std::vector<Output>& fetches,
                                                   const std::vector<Node*>& targets) {
  runtime::require_members(graph, feeds, fetches, targets);
  runtime::PlanRequest request{.targets = {targets.begin(), targets.end()}};
  for (const Output& feed : feeds) request.inputs.push_back({feed});
  for (const Output& fetch : fetches) request.results.push_back({fetch});
  const auto pruned = std::make_shared<runtime::PrunedGraph>(feeds, fetches, targets);
  {
    const std::lock_guard lock(placer_mutex_);
    placer_.place(pruned->nodes());
    for (const Node* node : pruned->nodes()) pruned->set_device(*node, placer_.device_of(*node));
  }
  request.graph = pruned;
  return request;
}

std::shared_ptr<CallableState> SessionState::callable(const std::vector<Output>& feeds,
                                                      const std::vector<Output>& fetches,
                                                      const std::vector<Node*>& targets) {
  const Visit visit(*this);
  runtime::Environment& environment = visit.environment();
  runtime::Key key;
  key.reserve(2 + 2 * (feeds.size() + fetches.size()) + targets.size());
  for (const std::vector<Output>* outputs : {&feeds, &fetches}) {
    key.push_back(std::ssize(*outputs));
    for (const Output& output : *outputs)
      key.insert(key.end(), {reinterpret_cast<std::intptr_t>(output.node), output.index});
  }
  for (const Node* target : targets) key.push_back(reinterpret_cast<std::intptr_t>(target));
  if (const std::lock_guard lock(cache_mutex_); auto known = cache_.find(key)) return known;

  runtime::PlanRequest request = prune_and_place(feeds, fetches, targets);
  runtime::Plan made = runtime::make_plan(request, environment);
  auto callable = std::make_shared<CallableState>();
  callable->session = shared_from_this();
  for (const Output& feed : feeds) callable->feeds.push_back({feed, feed.dtype(), feed.shape()});
  callable->request = std::move(request);
  {
    const std::lock_guard lock(plans_mutex_);
    callable->frames = &plans_.try_emplace(callable.get(), std::move(made)).first->second;
  }
  const std::lock_guard lock(cache_mutex_);
  if (auto known = cache_.find(key)) return known;
  cache_.insert(std::move(key), callable);
  return callable;
}

void SessionState::close() {
  {
    std::unique_lock lock(monitor_.mutex);
    monitor_.closed = true;
    monitor_.changed.notify_all();
    monitor_.changed.wait(lock, [&] { return visitors_ == 0; });
  }
  const std::lock_guard cache_lock(cache_mutex_);
  cache_.clear();
  const std::lock_guard plans_lock(plans_mutex_);
  plans_.clear();
  environment_.reset();
}

void Callable::run(std::span<const Tensor> feeds, std::span<Tensor> results, const RunOptions* options,
                   RunMetadata* metadata, ResultAllocator* allocator) const {
  const CallableState& state = CallableState::of(*this);
  state.check_feeds(feeds);
  if (results.size() != state.request.results.size()) {
    fail_value("the callable gives {} results, not {}", state.request.results.size(), results.size());
  }
  const SessionState::Visit visit(*state.session);
  runtime::Run run(visit.environment(), options, metadata, allocator);
  std::unique_ptr<Frame> frame = state.frame_for(feeds);
  options != nullptr&& metadata != nullptr ? state.complete_and_report(run, *frame, *options) : run.complete(*frame);
  for (int i = 0; i < std::ssize(results); ++i) {
    results[i] = frame->take_result(i);
    if (results[i].owner().use_count() != 1 && !frame->slot(frame->plan().results[i]).is_supplied) {
      results[i] = results[i].clone();
    }
  }
  state.frames->give_back(std::move(frame));
}

bool Callable::is_brief(std::span<const Tensor> feeds) const {
  const CallableState& state = CallableState::of(*this);
  const SessionState::Visit visit(*state.session);
  if (!visit.is_admitted() ||
      !std::ranges::equal(feeds, state.feeds, {}, &Tensor::dtype, &CallableState::Feed::dtype)) {
    return false;
  }
  std::unique_ptr<Frame> frame = state.frame_for(feeds);
  const bool is_brief = frame->activities().size() == 1 && frame->activities()[0]->is_brief(*frame);
  state.frames->give_back(std::move(frame));
  return is_brief;
}

std::vector<ir::Program> runtime::bound_programs(const Callable& callable) {
  const CallableState& state = CallableState::of(callable);
  const SessionState::Visit visit(*state.session);
  std::vector<ir::Program> programs;
  if (!visit.is_admitted()) return programs;
  std::unique_ptr<Frame> frame = state.frames->take();
  for (const auto& activity : frame->activities()) {
    if (const ir::Program* program = activity->program()) programs.push_back(*program);
  }
  state.frames->give_back(std::move(frame));
  return programs;
}

Session::Session(Graph graph, const ConfigProto& config)
    : state_(std::make_shared<SessionState>(std::move(graph), config)) {}

Session::Session(Session&&) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  if (this != &other) {
    close();
    state_ = std::move(other.state_);
  }
  return *this;
}

Session::~Session() { close(); }

Tensor Session::run(Output fetch, const Feeds& feeds) { return std::move(run(std::vector{fetch}, feeds)[0]); }

void Session::run(Node* target, const Feeds& feeds) { run(std::vector<Output>{}, feeds, {target}); }

std::vector<Tensor> Session::run(const std::vector<Output>& fetches, const Feeds& feeds,
                                 const std::vector<Node*>& targets, const RunOptions& options, RunMetadata* metadata) {
  std::vector<Output> fed;
  std::vector<Tensor> values;
  fed.reserve(feeds.size());
  values.reserve(feeds.size());
  for (const auto& [output, value] : feeds) {
    fed.push_back(output);
    values.push_back(value);
  }
  std::vector<Tensor> results(fetches.size());
  make_callable(fed, fetches, targets).run(values, results, &options, metadata);
  return results;
}

Callable Session::make_callable(const std::vector<Output>& feeds, const std::vector<Output>& fetches,
                                const std::vector<Node*>& targets) {
  Callable callable;
  callable.state_ = state_of(state_).callable(feeds, fetches, targets);
  return callable;
}

const Graph& Session::graph() const { return state_of(state_).graph; }

std::vector<DeviceAttributes> Session::list_devices() const {
  return SessionState::Visit(state_of(state_)).environment().devices.machine().devices;
}

PlacementReport Session::placement(const std::vector<Output>& fetches, const std::vector<Output>& feeds,
                                   const std::vector<Node*>& targets) const {
  return state_of(state_).placement(fetches, feeds, targets);
}

void Session::close() {
  if (state_) state_->close();
}

}  // namespace headrace
