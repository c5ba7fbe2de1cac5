#include "runtime/ops/queue_state.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"

namespace headrace::runtime {

void QueueState::enqueue(KernelContext& context, std::deque<Element> elements) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) fail(Code::kCancelled, "queue '{}' is closed", spec_.name);
  wait(enqueues_, {&context, std::move(elements)});
}

void QueueState::dequeue(KernelContext& context, std::optional<std::int64_t> count) {
  if (count == 0) return deliver({&context, {}, count});
  const std::lock_guard lock(mutex_);
  wait(dequeues_, {&context, {}, count});
}

std::int64_t QueueState::size() {
  const std::lock_guard lock(mutex_);
  return std::ssize(elements_);
}

void QueueState::close(bool cancel_pending_enqueues) {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  while (cancel_pending_enqueues && !enqueues_.empty()) {
    reject(enqueues_, enqueues_.begin(), {Code::kCancelled, fmt::format("queue '{}' was closed", spec_.name)});
  }
  serve();
}

void QueueState::wait(std::list<Waiter>& waiters, Waiter waiter) {
  KernelContext* context = waiters.emplace_back(std::move(waiter)).context;
  context->defer([self = shared_from_this(), &waiters, context] {
    const std::lock_guard lock(self->mutex_);
    const auto found = std::ranges::find(waiters, context, &Waiter::context);
    if (found == waiters.end()) return;
    self->reject(waiters, found, {Code::kCancelled, "the op was cancelled"});
    self->serve();
  });
  serve();
}

void QueueState::serve() {
  while (serve_enqueue() || serve_dequeue()) {
  }
}

// These two return true if anything changed.
bool QueueState::serve_enqueue() {
  if (enqueues_.empty()) return false;
  std::deque<Element>& rest = enqueues_.front().elements;
  const std::size_t before = rest.size();
  for (; !rest.empty() && (spec_.capacity < 0 || std::ssize(elements_) < spec_.capacity); rest.pop_front()) {
    elements_.push_back(std::move(rest.front()));
  }
  if (!rest.empty()) return rest.size() != before;
  enqueues_.front().context->finish();
  enqueues_.pop_front();
  return true;
}

bool QueueState::serve_dequeue() {
  if (dequeues_.empty()) return false;
  Waiter& waiter = dequeues_.front();
  const std::int64_t wanted = waiter.count.value_or(1);
  const std::size_t before = elements_.size();
  // Elements are taken as they come, so that a batch may be larger than the capacity.
  for (; !elements_.empty() && std::ssize(waiter.elements) < wanted; elements_.pop_front()) {
    waiter.elements.push_back(std::move(elements_.front()));
  }
  if (std::ssize(waiter.elements) < wanted && (!is_closed_ || !enqueues_.empty())) return elements_.size() != before;
  try {
    if (std::ssize(waiter.elements) < wanted) {
      fail(Code::kOutOfRange, "queue '{}' is closed and has insufficient elements (requested {}, current size {})",
           spec_.name, wanted, waiter.elements.size());
    }
    deliver(waiter);
    waiter.context->finish();
    dequeues_.pop_front();
  } catch (const Error& error) {
    reject(dequeues_, dequeues_.begin(), error);
  }
  return true;
}

void QueueState::deliver(const Waiter& waiter) const {
  for (int component = 0; component < std::ssize(spec_.dtypes); ++component) {
    if (!waiter.count) {
      waiter.context->set_output(component, waiter.elements[0][component]);
      continue;
    }
    std::vector<std::int64_t> extents = spec_.shapes[component].extents();
    extents.insert(extents.begin(), *waiter.count);
    auto* next = static_cast<std::byte*>(waiter.context->allocate_output(component, extents).data());
    for (const Element& element : waiter.elements) {
      const Tensor& row = element[component];
      if (is_host_only(row.dtype())) {
        std::ranges::copy(row.values<std::string>(), reinterpret_cast<std::string*>(next));
      } else {
        std::memcpy(next, row.data(), row.bytes());
      }
      next += row.bytes();
    }
  }
}

void QueueState::reject(std::list<Waiter>& waiters, std::list<Waiter>::iterator waiter, const Error& error) {
  if (&waiters == &dequeues_) elements_.insert(elements_.begin(), waiter->elements.begin(), waiter->elements.end());
  waiter->context->finish(std::make_exception_ptr(Error(error.code(), error.what())));
  waiters.erase(waiter);
}

}  // namespace headrace::runtime
