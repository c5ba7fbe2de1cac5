#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

// Builds the ops of a first-in, first-out queue of tuples. Each session has a queue of its own.
class FIFOQueue {
 public:
  // A negative capacity means no limit. `shapes` is empty, or one fully defined shape a component, which dequeue_many
  // needs. Queues of one `shared_name` are the same queue.
  FIFOQueue(std::int64_t capacity, std::vector<DType> dtypes, std::vector<PartialShape> shapes = {},
            std::string_view name = "fifo_queue", std::string_view shared_name = {},
            const Graph& graph = default_graph());

  // These two wait for room, and fail with Cancelled on a closed queue.
  Node* enqueue(const std::vector<Output>& components, std::string_view name = {}) const;
  // One element for each position along the components' first axis.
  Node* enqueue_many(const std::vector<Output>& components, std::string_view name = {}) const;
  // These two wait for elements, and fail with OutOfRange once a closed queue has too few.
  std::vector<Output> dequeue(std::string_view name = {}) const;
  // `count` is an int32 scalar.
  std::vector<Output> dequeue_many(Output count, std::string_view name = {}) const;
  std::vector<Output> dequeue_many(int count, std::string_view name = {}) const;
  Output size(std::string_view name = {}) const;
  Node* close(bool cancel_pending_enqueues = false, std::string_view name = {}) const;

  Output handle() const { return handle_; }
  const std::vector<DType>& dtypes() const;
  const std::vector<PartialShape>& shapes() const;

 private:
  Output handle_;
};

}  // namespace headrace
