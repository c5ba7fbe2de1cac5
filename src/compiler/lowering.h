#pragma once

#include "compiler/builder.h"
#include "headrace/graph.h"

namespace headrace {

// What an op's lowering sees of one node. Shapes have a rank and a value here, whatever the graph knew, so a
// lowering checks them again; errors that it throws are attributed to the node.
class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual const Node& node() const = 0;
  virtual ir::Builder& builder() = 0;

  // A reference input gives its variable's current value, and throws FailedPrecondition if there is none.
  virtual ir::Value input(int index) = 0;
  // The only view of an input that a kReadsShapeOnly op has.
  virtual Dims input_shape(int index) = 0;
  // The elements of an input whose ArgDef is_static.
  virtual Dims static_input(int index) = 0;
  virtual void set_output(int index, ir::Value value) = 0;

  // For a reference input.
  virtual bool is_initialized(int index) = 0;
  // Gives the variable behind a reference input a new value, of any shape. A reference output needs no set_output:
  // it is the variable of input 0.
  virtual void assign(int index, ir::Value value) = 0;

  // For a kRandom op: its (seed, seed2, offset) in this session. The offset then moves on by `samples`.
  virtual ir::Value random_state(const Dim& samples) = 0;
};

}  // namespace headrace
