#include "support/fake_stream.h"

#include <cstring>
#include <future>
#include <random>
#include <set>

#include "core/fail.h"

namespace headrace {

struct FakeStream::Capture {
  std::vector<Task> tasks;
  std::set<FakeStream*> members;
  std::set<FakeStream*> unjoined;  // Have work that the first stream has not waited for.
  FakeStream* origin;
};

namespace {

using Clock = std::chrono::steady_clock;

thread_local FakeStream::Capture* open_capture = nullptr;

struct FakeEvent final : Event {
  explicit FakeEvent(FakeGpuCounts& totals) : counts(totals) {}

  bool is_done() override {
    return !reached.valid() || reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void synchronize() override {
    FakeStream::forbid_in_capture("synchronize");
    ++counts.waits;
    if (reached.valid()) reached.wait();
  }
  std::int64_t nanos_since(Event& earlier) override {
    auto& other = static_cast<FakeEvent&>(earlier);
    for (FakeEvent* event : {this, &other}) {
      if (!event->reached.valid() || !event->is_done()) fail(Code::kInternal, "an event was timed before it was done");
    }
    return std::chrono::nanoseconds(reached.get() - other.reached.get()).count();
  }

  FakeGpuCounts& counts;
  std::shared_future<Clock::time_point> reached;
  // For a record that was captured.
  std::shared_ptr<FakeStream::Capture> capture;
  FakeStream* stream = nullptr;
};

struct FakeRecording final : Recording {
  FakeRecording(std::vector<FakeStream::Task> captured, FakeGpuCounts& totals)
      : tasks(std::move(captured)), counts(totals) {}

  void replay(Stream& stream) override {
    ++counts.replays;
    for (const FakeStream::Task& task : tasks) static_cast<FakeStream&>(stream).submit(task);
  }

  std::vector<FakeStream::Task> tasks;
  FakeGpuCounts& counts;
};

}  // namespace

void FakeMemoryMap::add(const void* block, std::size_t bytes, int device) {
  const std::lock_guard lock(mutex_);
  blocks_[static_cast<const char*>(block)] = {bytes, device};
}

std::size_t FakeMemoryMap::remove(const void* block) {
  const std::lock_guard lock(mutex_);
  return blocks_.extract(static_cast<const char*>(block)).mapped().first;
}

int FakeMemoryMap::owner_of(const void* address, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto* first = static_cast<const char*>(address);
  auto block = blocks_.upper_bound(first);
  if (block == blocks_.begin() || (--block)->first + block->second.first < first + bytes) {
    fail(Code::kInternal, "the fake GPU was given {} bytes that are neither device nor pinned memory", bytes);
  }
  return block->second.second;
}

std::unique_ptr<Event> make_fake_event(FakeGpuCounts& counts) { return std::make_unique<FakeEvent>(counts); }

FakeStream::FakeStream(FakeMemoryMap& memory, FakeGpuCounts& counts, unsigned seed)
    : memory_(memory), counts_(counts), thread_([this, seed] { work(seed); }) {}

FakeStream::~FakeStream() {
  submit(nullptr);
  thread_.join();
}

void FakeStream::work(unsigned seed) {
  std::minstd_rand random(seed);
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [&] { return !tasks_.empty(); });
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    if (!task) return;
    if (random() % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 150));
    task();
  }
}

void FakeStream::forbid_in_capture(std::string_view action) {
  if (open_capture != nullptr) fail(Code::kInternal, "a thread may not {} while it captures", action);
}

void FakeStream::submit(Task task) {
  if (capture_.get() != open_capture) fail(Code::kInternal, "work crossed into or out of a capture");
  if (capture_) {
    capture_->tasks.push_back(std::move(task));
    if (this != capture_->origin) capture_->unjoined.insert(this);
    return;
  }
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  has_work_.notify_one();
}

void FakeStream::copy(void* to, const void* from, std::size_t bytes) {
  if (memory_.owner_of(from, bytes) == FakeMemoryMap::kPinned) counts_.uploaded_bytes += bytes;
  if (memory_.owner_of(to, bytes) == FakeMemoryMap::kPinned) counts_.downloaded_bytes += bytes;
  submit([=] { std::memcpy(to, from, bytes); });
}

void FakeStream::zero(void* device_memory, std::size_t bytes) {
  memory_.owner_of(device_memory, bytes);
  submit([=] { std::memset(device_memory, 0, bytes); });
}

void FakeStream::record(Event& event) {
  auto& fake = static_cast<FakeEvent&>(event);
  fake.capture = capture_;
  fake.stream = this;
  if (capture_) return;
  const auto reach = std::make_shared<std::promise<Clock::time_point>>();
  fake.reached = reach->get_future().share();
  submit([reach] { reach->set_value(Clock::now()); });
}

void FakeStream::wait(Event& event) {
  const auto& fake = static_cast<FakeEvent&>(event);
  if (fake.capture.get() != open_capture) fail(Code::kInternal, "an event crossed into or out of a capture");
  if (fake.capture) {
    capture_ = fake.capture;
    capture_->members.insert(this);
    if (this == capture_->origin) capture_->unjoined.erase(fake.stream);
  } else if (fake.reached.valid()) {
    submit([reached = fake.reached] { reached.wait(); });
  }
}

void FakeStream::synchronize() {
  FakeEvent done(counts_);
  record(done);
  done.synchronize();
}

void FakeStream::begin_capture() {
  forbid_in_capture("begin a capture");
  capture_ = std::make_shared<Capture>(Capture{.members = {this}, .origin = this});
  open_capture = capture_.get();
}

std::unique_ptr<Recording> FakeStream::end_capture() {
  const std::shared_ptr<Capture> capture = capture_;
  for (FakeStream* member : capture->members) member->capture_.reset();
  open_capture = nullptr;
  if (!capture->unjoined.empty()) fail(Code::kInternal, "a capture ended before its streams were joined");
  ++counts_.captures;
  return std::make_unique<FakeRecording>(std::move(capture->tasks), counts_);
}

}  // namespace headrace
