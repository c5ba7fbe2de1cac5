#include <future>
#include <thread>

#include "fixture.h"

namespace headrace {
namespace {

TEST_ON_EACH_DEVICE(Queues);

// Starts a run on another thread, and returns once it is waiting.
std::future<std::vector<Tensor>> start_blocked(Session& session, const Outputs& fetches,
                                               const std::vector<Node*>& targets = {}) {
  const auto is_waiting = std::make_shared<std::atomic<bool>>(false);
  auto outcome = std::async(std::launch::async, [=, &session] {
    return session.run(fetches, {}, targets, {.interrupted = [=] { return !(*is_waiting = true); }});
  });
  while (!*is_waiting && outcome.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) {
  }
  return outcome;
}

TEST_P(Queues, KeepOrderAndCopyWhatTheyAreGiven) {
  const FIFOQueue queue(10, {kFloat, DType::kString}, {{2}, {}});
  const Output x = placeholder(kFloat);
  Tensor fed = Floats{1, 2};
  session().run(queue.enqueue({x, constant("a")}), {{x, fed}});
  fed.values<float>()[0] = -1;
  session().run(
      queue.enqueue_many({constant({{3, 4}, {5, 6}}, kFloat), constant(Tensor(std::vector<std::string>{"b", "c"}))}));
  EXPECT_EQ(number(queue.size()), 3);
  const std::vector<Tensor> batch = session().run(queue.dequeue_many(2));
  EXPECT_EQ(batch[0].to_vector<float>(), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(batch[1].to_vector<std::string>(), (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(session().run(queue.dequeue_many(0)[0]).shape(), (Shape{0, 2}));
  EXPECT_EQ(floats(queue.dequeue()[0] * 2), (Floats{10, 12}));
  EXPECT_FAILS(session().run(queue.enqueue({x, constant("a")}), {{x, 1.0F}}), kInvalidArgument, "shape [2], not []");
  EXPECT_FAILS(queue.enqueue({x}), kInvalidArgument, "2 components");
  EXPECT_FAILS(session().run(FIFOQueue(1, {kInt}).dequeue_many(1)), kInvalidArgument, "to have shapes");
}

TEST_P(Queues, ABlockedOpSuspendsOnlyItsDependants) {
  const FIFOQueue first(1, {kFloat}, {{}}), second(1, {kFloat}, {{}});
  const Output x = placeholder(kFloat, {});
  const Variable v(1.0F);
  initialize();
  const Output last = second.dequeue()[0] + v;
  Node* forward = second.enqueue({first.dequeue()[0] * 2});
  EXPECT_EQ(numbers({last}, {{x, 3.0F}}, {forward, first.enqueue({later(v.assign_add(x))})}), Floats{9});
}

TEST_P(Queues, LoopsFeedEachOtherWithinOneRun) {
  const FIFOQueue queue(2, {kInt}, {{}});
  const auto ten_times = [](const Outputs& s) { return s[0] < 10; };
  const auto consume = [&](const Outputs& s) { return Outputs{s[0] + 1, s[1] + queue.dequeue()[0]}; };
  const auto produce = [&](const Outputs& s) { return Outputs{after({queue.enqueue(s)}, s[0] + 1)}; };
  const Output sum = while_loop(ten_times, consume, {constant(0), constant(0)})[1];
  EXPECT_EQ(numbers({sum * 2, while_loop(ten_times, produce, {constant(0)})[0] * 2}), (Floats{90, 20}));
}

TEST_P(Queues, ABatchMayExceedTheCapacity) {
  const FIFOQueue queue(2, {kFloat}, {{}});
  auto batch = start_blocked(session(), queue.dequeue_many(5));
  session().run(queue.enqueue_many({constant(Floats{1, 2, 3, 4, 5, 6})}));
  EXPECT_EQ(batch.get()[0].to_vector<float>(), (Floats{1, 2, 3, 4, 5}));
  EXPECT_EQ(number(queue.dequeue()[0]), 6);
}

TEST_P(Queues, CancellingLosesNoElement) {
  const FIFOQueue queue(2, {kFloat}, {{}});
  session().run(queue.enqueue_many({constant(Floats{1, 2})}));
  const Outputs three = queue.dequeue_many(3);
  const Output index = placeholder(kInt, {});
  EXPECT_FAILS(session().run(three, {}, {}, {.timeout_in_ms = 2}), kDeadlineExceeded, "timed out");
  EXPECT_FAILS(session().run(three, {}, {}, {.interrupted = [] { return true; }}), kCancelled, "interrupted");
  EXPECT_FAILS(session().run({three[0], gather(constant({1}), later(later(index)))}, {{index, 4}}), kInvalidArgument,
               "4");
  EXPECT_FAILS(session().run({}, {}, {queue.enqueue({constant(9.0F)})}, {.timeout_in_ms = 2}), kDeadlineExceeded, "");
  EXPECT_EQ(number(queue.size()), 2);
  EXPECT_EQ(floats(queue.dequeue_many(2)[0]), (Floats{1, 2}));
}

TEST_P(Queues, ClosingAQueueEndsItsWaiters) {
  const FIFOQueue empty(2, {kFloat}, {{}}), full(1, {kFloat}, {{}});
  session().run({}, {}, {empty.enqueue({constant(1.0F)}), full.enqueue({constant(1.0F)})});
  auto taker = start_blocked(session(), empty.dequeue_many(2));
  auto patient = start_blocked(session(), {}, {full.enqueue({constant(2.0F)})});
  auto cancelled = start_blocked(session(), {}, {full.enqueue({constant(3.0F)})});
  session().run({}, {}, {empty.close(), full.close()});
  EXPECT_FAILS(taker.get(), kOutOfRange, "requested 2, current size 1");
  EXPECT_EQ(numbers({empty.dequeue()[0], full.dequeue()[0]}), (Floats{1, 1}));
  patient.get();
  session().run(full.close(/*cancel_pending_enqueues=*/true));
  EXPECT_FAILS(cancelled.get(), kCancelled, "closed");
  EXPECT_EQ(number(full.dequeue()[0]), 2);
  EXPECT_FAILS(session().run(full.enqueue({constant(4.0F)})), kCancelled, "is closed");
}

TEST_P(Queues, ClosingTheSessionCancelsItsRuns) {
  auto waiting = start_blocked(session(), FIFOQueue(1, {kFloat}).dequeue());
  auto looping = start_blocked(session(), while_loop([](const Outputs& s) { return s[0]; },
                                                     [](const Outputs& s) { return s; }, {constant(true)}));
  session().close();
  EXPECT_FAILS(waiting.get(), kCancelled, "session was closed");
  EXPECT_FAILS(looping.get(), kCancelled, "session was closed");
}

TEST_P(Queues, RacingTimeoutsDeliverEachElementOnce) {
  config.operation_timeout_in_ms = 1;
  const FIFOQueue queue(3, {kInt}, {{}});
  const Output x = placeholder(kInt, {});
  Node* put = queue.enqueue({x});
  const Output pair = queue.dequeue_many(2)[0];
  Session& shared = session();
  std::atomic<int> taken = 0, sum = 0;
  {
    std::vector<std::jthread> consumers;
    for (int t = 0; t < 3; ++t) {
      consumers.emplace_back([&] {
        while (taken < 100) {
          try {
            for (const int element : shared.run(pair).to_vector<int>()) sum += element;
            taken += 2;
          } catch (const Error& error) {
            EXPECT_EQ(error.code(), Code::kDeadlineExceeded);
          }
        }
      });
    }
    for (int i = 1; i <= 100; ++i) {
      shared.run({}, {{x, i}}, {put}, {.timeout_in_ms = 60000});
      if (i % 5 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  EXPECT_EQ(sum, 5050);
}

}  // namespace
}  // namespace headrace
