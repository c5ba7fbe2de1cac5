#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <optional>

#include "headrace/kernel.h"

namespace headrace::runtime {

// A session's first-in, first-out queue. Waiting ops are served in order, by whichever thread lets them go on.
class QueueState : public std::enable_shared_from_this<QueueState> {
 public:
  using Element = std::vector<Tensor>;

  struct Spec {
    std::string name;
    std::int64_t capacity;  // Negative for no limit.
    std::vector<DType> dtypes;
    std::vector<PartialShape> shapes;  // Empty, or fully defined.
    bool operator==(const Spec&) const = default;
  };

  explicit QueueState(Spec spec) : spec_(std::move(spec)) {}

  const Spec& spec() const { return spec_; }
  // These two defer the op. A dequeue with a count stacks that many elements; if it fails, they stay in the queue.
  void enqueue(KernelContext& context, std::deque<Element> elements);
  void dequeue(KernelContext& context, std::optional<std::int64_t> count);
  std::int64_t size();
  void close(bool cancel_pending_enqueues);

 private:
  struct Waiter {
    KernelContext* context;
    std::deque<Element> elements;  // Still to give, or taken so far.
    std::optional<std::int64_t> count;
  };

  void wait(std::list<Waiter>& waiters, Waiter waiter);
  void serve();
  bool serve_enqueue();
  bool serve_dequeue();
  void deliver(const Waiter& waiter) const;
  void reject(std::list<Waiter>& waiters, std::list<Waiter>::iterator waiter, const Error& error);

  const Spec spec_;
  std::mutex mutex_;
  std::deque<Element> elements_;
  std::list<Waiter> enqueues_, dequeues_;
  bool is_closed_ = false;
};

}  // namespace headrace::runtime
