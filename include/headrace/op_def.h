#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "headrace/graph.h"

namespace headrace {

class Inference;
class Backprop;
class Lowering;

// What placement and planning know of an op. They never list op names.
enum Trait : unsigned {
  kNoTraits = 0,
  kStateful = 1U << 0,           // Never merged, copied or moved to another device.
  kVariable = 1U << 1,           // Output 0 is a reference to the node's own variable.
  kAlias = 1U << 2,              // Output 0 is input 0 (Identity).
  kConstant = 1U << 3,           // The "value" attribute is its output.
  kPlaceholder = 1U << 4,        // Must be fed.
  kReadsShapeOnly = 1U << 5,     // Uses its inputs' shapes and none of their elements.
  kShapeArithmetic = 1U << 6,    // With integer and bool types only, Builder::known sees through its lowering.
  kFollowsInput = 1U << 7,       // Placed with its input by default (Shape, Size, Rank).
  kMayBlock = 1U << 8,           // Its kernel may wait for another op, run or thread.
  kRandom = 1U << 9,             // Its lowering uses Lowering::random_state; it has "seed" and "seed2" attributes.
  kControlFlow = 1U << 10,       // If and While: the executor runs its blocks.
  kInspectsVariable = 1U << 11,  // Its reference inputs are looked at, not written.
  kContraction = 1U << 12,       // Sums products of its two operands, as a matrix product or a convolution does.
};

struct ArgDef {
  std::string name;
  std::string type_attr;          // The attribute that holds its type or list of types, or empty.
  DType dtype = DType::kInvalid;  // Its type, without a type_attr.
  std::string count_attr;         // Set for a list of one type: the attribute that holds its length.
  bool is_ref = false;
  bool is_static = false;  // An input whose elements the lowering needs: a shape, an axis.
};

struct AttrDef {
  std::string name;
  std::size_t kind = 0;  // The index of its alternative in Attr.
  std::optional<Attr> default_value;
  std::vector<DType> allowed_types;  // Empty allows all.
};

// Everything about one op.
struct OpDef {
  std::string name;
  std::vector<ArgDef> inputs, outputs;
  std::vector<AttrDef> attrs;
  unsigned traits = kNoTraits;
  std::function<void(Inference&)> infer;
  // Empty if no gradient is defined.
  std::function<void(Backprop&)> gradient;
  // Empty for an op that has opaque kernels instead.
  std::function<void(Lowering&)> lower;

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

// The definition of a node's input, with lists expanded.
const ArgDef& input_def(const Node& node, int index);

// Thread-safe. Throws AlreadyExists for a name that is taken.
const OpDef& register_op(OpDef op);

struct OpRules {
  unsigned traits = kNoTraits;
  std::function<void(Inference&)> infer;  // Without it the outputs' shapes are unknown.
  std::function<void(Backprop&)> gradient;
  std::function<void(Lowering&)> lower;
};

// Registers an op from a signature such as
//   "ConcatV2(values: N * T, axis: static Tidx) -> (output: T) {N: int; T: type; Tidx: index = int32}".
// An argument is `name: [ref | static] [count *] type`, where the type is a dtype or an attribute. An attribute is
// `name: kind [= default]`. The kinds are int, float, bool, string, shape, tensor, block, ints, floats, strings, types,
// shapes, type, and sets of types joined by '|': dtypes, floating, integer, numeric and index (int32 or int64).
const OpDef& define_op(std::string_view signature, OpRules rules);

// At namespace scope, defines a file's ops as its library is loaded.
struct OpFamily {
  explicit OpFamily(void (*define)()) { define(); }
};

// Null if there is none.
const OpDef* find_op(std::string_view name);
// Sorted by name.
std::vector<const OpDef*> registered_ops();

}  // namespace headrace
