#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "headrace/config.h"
#include "headrace/graph.h"

namespace headrace {

using Feeds = std::vector<std::pair<Output, Tensor>>;

struct RunOptions {
  // 0 means the session's operation_timeout_in_ms.
  std::int64_t timeout_in_ms = 0;
  // Polled while a run waits or loops. Returning true cancels the run.
  std::function<bool()> interrupted;
};

struct RunMetadata;

// A run whose feeds, fetches and targets are fixed, so that calling it looks nothing up. Safe from many threads.
class Callable {
 public:
  // Feeds are read in place and never written. Each result owns its memory.
  void run(std::span<const Tensor> feeds, std::span<Tensor> results, const RunOptions* options = nullptr,
           RunMetadata* metadata = nullptr) const;
  // True if a run with these feeds is already compiled, cannot wait and takes a few microseconds.
  bool is_brief(std::span<const Tensor> feeds) const;

 private:
  friend class Session;
  std::shared_ptr<class CallableState> state_;
};

// Runs parts of a graph, and holds its variables, queues and random counters. Safe from many threads.
class Session {
 public:
  explicit Session(const ConfigProto& config = {}) : Session(default_graph(), config) {}
  explicit Session(Graph graph, const ConfigProto& config = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  Tensor run(Output fetch, const Feeds& feeds = {});
  void run(Node* target, const Feeds& feeds = {});
  std::vector<Tensor> run(const std::vector<Output>& fetches, const Feeds& feeds = {},
                          const std::vector<Node*>& targets = {}, const RunOptions& options = {},
                          RunMetadata* metadata = nullptr);
  Callable make_callable(const std::vector<Output>& feeds, const std::vector<Output>& fetches,
                         const std::vector<Node*>& targets = {});

  const Graph& graph() const;
  std::vector<DeviceAttributes> list_devices() const;
  // Cancels runs in progress, waits for them and frees the session's memory.
  void close();

 private:
  std::shared_ptr<class SessionState> state_;
};

}  // namespace headrace
