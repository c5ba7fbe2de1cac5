#pragma once

#include <pthread.h>

#include <atomic>

#include "headrace/graph.h"

namespace headrace::runtime {

// Prefers writers where it can, so that overlapping readers cannot starve an update.
class ReadWriteLock {
 public:
  ReadWriteLock() = default;
  ReadWriteLock(const ReadWriteLock&) = delete;
  ReadWriteLock& operator=(const ReadWriteLock&) = delete;
  ~ReadWriteLock() { pthread_rwlock_destroy(&lock_); }

  void lock() { pthread_rwlock_wrlock(&lock_); }
  void lock_shared() { pthread_rwlock_rdlock(&lock_); }
  void unlock() { pthread_rwlock_unlock(&lock_); }
  void unlock_shared() { unlock(); }

 private:
#ifdef PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
#else
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_INITIALIZER;
#endif
};

// A session's state for a variable node, or for the counter of a random node.
struct Variable {
  ReadWriteLock lock;
  // Holds nothing until it is initialized. A snapshot is a copy of this Tensor, so a writer checks is_shared().
  Tensor value;
  std::uint64_t version = 0;

  // Counts through a reference of its own, whose release orders the caller's writes after the reads of a snapshot
  // that another thread has just dropped.
  bool is_shared() const { return std::shared_ptr<void>(value.owner()).use_count() > 2; }
};

inline Error uninitialized(const Node& variable) {
  return {Code::kFailedPrecondition, "attempting to use uninitialized value " + variable.name()};
}

// A number that no contents of any variable have had.
inline std::uint64_t fresh_version() {
  static std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace headrace::runtime
