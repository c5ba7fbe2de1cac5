#pragma once

#include <optional>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

// What an op's shape rule sees of a node that is being added. A rule throws ValueError for shapes that cannot fit.
class Inference {
 public:
  Inference(const Node& node, std::vector<OutputType>& outputs) : node_(node), outputs_(outputs) {}

  const Node& node() const { return node_; }
  template <class T>
  const T& attr(std::string_view name) const {
    return node_.attr<T>(name);
  }

  int input_count() const { return static_cast<int>(node_.inputs().size()); }
  const PartialShape& input(int index) const { return node_.inputs().at(index).shape(); }
  // The input's shape, which must be able to have this rank.
  PartialShape input_of_rank(int index, int rank) const;
  // An integer input's elements, if their number is known.
  std::optional<PartialInts> partial_ints(int index) const;
  // An integer input's elements, if all are known.
  std::optional<std::vector<std::int64_t>> ints(int index) const;
  // The shape that an integer vector spells.
  PartialShape input_as_shape(int index) const;

  void set_output(int index, PartialShape shape) { outputs_.at(index).shape = std::move(shape); }
  // Records what is known of a small integer output, for the rules of later nodes. Set its shape first.
  void set_elements(int index, std::optional<PartialInts> elements);

 private:
  const Node& node_;
  std::vector<OutputType>& outputs_;
};

// All that two shapes know together. Throws ValueError, naming both, if they contradict each other.
PartialShape merge_shapes(const PartialShape& a, const PartialShape& b);
// NumPy's rule. Throws ValueError, naming both.
PartialShape broadcast_static_shape(const PartialShape& a, const PartialShape& b);

// The value of a constant, or of integers that follow from constants and static shapes.
std::optional<Tensor> constant_value(Output output);
std::optional<std::vector<std::int64_t>> constant_ints(Output output);
// The shape that an integer vector spells, as far as it is known. An element of -1 is unknown.
PartialShape constant_value_as_shape(Output output);

}  // namespace headrace
