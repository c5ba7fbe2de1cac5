#pragma once

#include "compiler/compile.h"
#include "compiler/module.h"

// Passes from one module to an equivalent one.
namespace headrace::ir {

// Copies a module instruction by instruction, letting a rule replace some.
class Rewriter {
 public:
  // Sees an instruction of the old module, and returns its replacement or nothing.
  using Rule = std::function<Value(Rewriter&, const Instruction&)>;
  // Unused instructions are left out if `prune` is set.
  static Module run(const Module& module, bool prune, const Rule& rule);

  Builder& builder() { return builder_; }
  // The new form of an old instruction's operand.
  Value operand(const Instruction& old, std::size_t position) const { return values_[old.operands[position]->id]; }
  bool is_sole_use(const Instruction& old, std::size_t position) const {
    return uses_[old.operands[position]->id] == 1;
  }
  // The old instruction with its new operands, not yet added.
  Instruction translated(const Instruction& old) const;

 private:
  Rewriter(const Module& from, Module& to) : builder_(to), values_(from.instructions.size()), uses_(use_counts(from)) {}

  Builder builder_;
  std::vector<Value> values_;
  std::vector<int> uses_;
};

Rewriter::Rule merge_duplicates();
Rewriter::Rule simplify_algebra();
Rewriter::Rule absorb_into_products(const Target& target);
Rewriter::Rule scale_weights();
Rewriter::Rule fold_constants(const Module& module, const Evaluator& evaluate);
Rewriter::Rule copy_views();
// Restates the kernels that a target cannot take. It is not optional.
Rewriter::Rule fit_to(const Target& target);

}  // namespace headrace::ir
