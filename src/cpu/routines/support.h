#pragma once

#include <algorithm>
#include <utility>

#include "cpu/routine.h"

namespace headrace::cpu {

// A routine that calls run(call).
template <class Run>
RoutinePtr routine_of(Run run) {
  class Adapter final : public Routine {
   public:
    explicit Adapter(Run&& run) : run_(std::move(run)) {}
    void run(const Call& call) const override { run_(call); }

   private:
    Run run_;
  };
  return std::make_unique<Adapter>(std::move(run));
}

// How many chunks to make of `items` that take one thread about `item_nanoseconds` each: 1 unless threads would help.
inline std::int64_t chunks_for(Workers workers, std::int64_t items, double item_nanoseconds) {
  constexpr double kLeastNanoseconds = 5000;
  if (workers.count() == 1) return 1;
  const auto affordable = static_cast<std::int64_t>(static_cast<double>(items) * item_nanoseconds / kLeastNanoseconds);
  return std::max<std::int64_t>(1, std::min({affordable, items, std::int64_t{8} * workers.count()}));
}

// Calls body(begin, end) for ranges that cover [0, items). Where they are cut depends on the number of threads.
template <class Body>
void for_ranges(Workers workers, std::int64_t items, double item_nanoseconds, const Body& body) {
  const std::int64_t chunks = chunks_for(workers, items, item_nanoseconds);
  if (chunks == 1) return body(std::int64_t{0}, items);
  workers.for_each(chunks, [&](std::int64_t chunk) { body(items * chunk / chunks, items * (chunk + 1) / chunks); });
}

// The time to stream through memory that is probably cached.
constexpr double nanoseconds_to_move(std::int64_t bytes) { return static_cast<double>(bytes) / 50; }

// An operand seen as [outer, n, inner].
struct AxisSplit {
  explicit AxisSplit(const ir::Access& access) : outer(access.shape[0]), n(access.shape[1]), inner(access.shape[2]) {}

  std::int64_t outer, n, inner;
};

}  // namespace headrace::cpu
