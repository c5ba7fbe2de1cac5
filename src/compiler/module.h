#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "compiler/builder.h"

// The compiler's form of a segment: values in dependency order, with symbolic sizes.
namespace headrace::ir {

enum class Prim : std::uint8_t {
  kArgument,
  kConstant,
  kSizes,     // `params` are the elements.
  kIota,      // int64.
  kView,      // Of an operand that is not a view. `params` are the strides (0 on axes of size 1), then the offset.
  kMap,       // Operands have the result's shape.
  kReduce,    // Reduced axes stay, with size 1.
  kAssemble,  // Operands are boxes that tile the result. `params` are their corners.
  kKernel,    // Any other KernelKind. A scatter's operands are the table, the indices and the updates.
  kStore,     // Argument, value.
};

struct Instruction {
  Prim prim = Prim::kMap;
  DType dtype = DType::kInvalid;
  Dims shape;
  std::vector<const Instruction*> operands;
  MapOp op = MapOp::kCopy;
  KernelKind kind = KernelKind::kRegion;
  Dims params;
  std::shared_ptr<const Tensor> constant;
  std::shared_ptr<const SymbolicWindow> window;
  std::shared_ptr<const Error> failure;  // kCheck.
  int argument = -1;
  Role role = Role::kFeed;
  const Node* origin = nullptr;
  int id = -1;

  bool is(KernelKind kernel) const { return prim == Prim::kKernel && kind == kernel; }
  bool is(MapOp map) const { return prim == Prim::kMap && op == map; }
  bool is_product() const { return is(KernelKind::kMatMul) || is(KernelKind::kConv); }
  bool is_leaf() const { return prim < Prim::kView; }
  bool has_effect() const { return prim == Prim::kStore || is(KernelKind::kCheck); }
  // The value that holds its elements.
  const Instruction* base() const { return prim == Prim::kView ? operands[0] : this; }
  // Where in the base they are.
  Dims strides() const;
  Dim offset() const { return prim == Prim::kView ? params.back() : 0; }
  // For kAssemble: the position of an operand's first element.
  Dim corner_offset(std::size_t part) const;
  // Whether its elements are adjacent, in order.
  bool is_dense() const;
  // Whether they are all of the base's, in order.
  bool is_whole() const;
  // The one constant that they all equal, if that is plain to see.
  std::optional<Tensor> uniform_constant() const;
};

struct Module {
  std::deque<Instruction> instructions;
  std::vector<const Instruction*> results;
  int argument_count = 0;
};

// Whether it takes many times as long as an addition.
constexpr bool is_slow(MapOp op) {
  return (op >= MapOp::kSqrt && op <= MapOp::kErf) || (op >= MapOp::kDiv && op <= MapOp::kPow);
}

// Row-major, with 0 on axes of size 1.
Dims dense_strides(const Dims& shape);
// Equal whatever the symbols are.
bool same_dims(const Dims& a, const Dims& b);
bool is_empty(const Dims& shape);

// How often each instruction is an operand of a live one, or a result. Effects count as used.
std::vector<int> use_counts(const Module& module);

std::string to_string(const Module& module);

}  // namespace headrace::ir
