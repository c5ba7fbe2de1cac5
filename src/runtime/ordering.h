#pragma once

#include <vector>

#include "runtime/plan.h"

namespace headrace::runtime {

// What a node takes from an input.
enum class Use : std::uint8_t { kElements, kShape, kStatic, kWrite };

struct Operand {
  Output output;
  Use use = Use::kElements;
  int item = -1;      // Its producer, unless that is outside the plan.
  int variable = -1;  // Unless -1, the operand is this variable after `version` of the plan's writes.
  int version = 0;
};

// A node of a plan. Lowered items that agree in device, level and blockers make one segment.
struct Item {
  enum class Kind : std::uint8_t {
    kLowered,
    // Lowered again in every segment that uses it, and in a segment of its own level only if something else does.
    kFloating,
    // A step by itself: a kernel, an If or a While.
    kOpaque,
  };
  const Node* node = nullptr;
  Kind kind = Kind::kLowered;
  // For an If or While: its predicate or carried state, then its captures, then the variables that it only reads.
  std::vector<Operand> operands;
  std::vector<int> after;   // Items that it follows without reading them.
  std::vector<int> writes;  // Variables.
  int device = 0;
  int level = 0;
  int blockers = 0;  // Names the set of nearest ancestors that may block.
  // A constant or a variable that follows nothing, so that no step has to produce it.
  bool is_free = false;

  template <class Visit>
  void for_each_dependency(const Visit& visit) const {
    for (const Operand& input : operands) {
      if (input.item >= 0) visit(input.item);
    }
    for (const int earlier : after) visit(earlier);
  }
};

struct PlanVariable {
  const Node* node = nullptr;
  std::vector<int> writers;  // Items, in order: writers[k] makes version k + 1.
};

// The nodes of one block, with each read of a variable resolved and each node given to a segment.
struct Ordering {
  std::vector<Item> items;  // In creation order.
  std::vector<PlanVariable> variables;
  std::vector<Operand> results;
  std::vector<int> targets;
};

Ordering order_nodes(const PlanRequest& request);

}  // namespace headrace::runtime
