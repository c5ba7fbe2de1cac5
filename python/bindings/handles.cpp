#include "handles.h"

namespace headrace::python {
namespace {

// Guarded by the GIL. Never destroyed, since Python may drop a graph after static destructors have run.
std::vector<GraphHandle*>& live_graphs() {
  static auto* graphs = new std::vector<GraphHandle*>;
  return *graphs;
}

}  // namespace

GraphHandle::GraphHandle(Graph wrapped) : graph(std::move(wrapped)) { live_graphs().push_back(this); }

GraphHandle::~GraphHandle() { std::erase(live_graphs(), this); }

nb::object GraphHandle::find(const Graph& graph) {
  for (auto handle = live_graphs().rbegin(); handle != live_graphs().rend(); ++handle) {
    if ((*handle)->graph == graph) return nb::find(**handle);
  }
  throw std::runtime_error("the graph has no Python object");
}

}  // namespace headrace::python
