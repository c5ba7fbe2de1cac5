#pragma once

#include <nanobind/nanobind.h>

#include "headrace/graph.h"

// tf.Graph, tf.Operation and tf.Tensor derive from these. A graph has one Python object for each node and output, so
// that `is` works as in TensorFlow, and each of them keeps the graph alive.
namespace headrace::python {

namespace nb = nanobind;

struct GraphHandle {
  explicit GraphHandle(Graph wrapped);
  GraphHandle(const GraphHandle&) = delete;
  ~GraphHandle();

  // The Python object of a graph.
  static nb::object find(const Graph& graph);

  Graph graph;
};

struct NodeHandle {
  Node* node;
};

struct OutputHandle {
  Output output;
};

}  // namespace headrace::python
