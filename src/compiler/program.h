#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/primitives.h"
#include "headrace/tensor.h"

namespace headrace {
class Node;
}

// What backends run: kernels over buffers, with every size a plain number.
namespace headrace::ir {

using Extents = std::vector<std::int64_t>;
using Window = BasicWindow<std::int64_t>;

enum class Storage : std::uint8_t {
  kArgument,   // The caller's; written only if it is a variable. Aligned to its element size alone.
  kResult,     // The caller's, to be filled.
  kConstant,   // `constant`.
  kIota,       // No memory: element i is i, as int64. Only regions read it.
  kTemporary,  // At `offset` in the run's arena.
  kTile,       // Holds one tile inside one step: at `offset` in that tile's scratch memory.
  kUnused,
};

struct Buffer {
  Storage storage = Storage::kTemporary;
  std::int64_t bytes = 0;
  int index = 0;  // Among the arguments or the results.
  bool is_variable = false;
  std::int64_t offset = 0;  // In bytes.
  Tensor constant;          // In host memory.
};

// The element at position p is element offset + sum(p[i] * strides[i]) of the buffer. Strides may be 0 or negative.
struct Access {
  int buffer = 0;
  DType dtype = DType::kInvalid;
  std::int64_t offset = 0;
  Extents shape, strides;
  // In a chain, `shape` is that of a full tile. This axis, unless -1, is shorter in proportion for a short last tile.
  int tiled_axis = -1;
  // In a chain, what each tile adds to `offset`.
  std::int64_t tile_stride = 0;

  std::int64_t count() const;
  bool is_dense() const;
};

// A fused computation, done once for each position in its operands' common shape. An output may be the very same
// elements as an input: at each position, loads see the old value.
struct Region {
  enum class Kind : std::uint8_t {
    kLoad,      // From the kernel's input `operand`.
    kConstant,  // The low bytes of `bits`.
    kMap,       // `op` of `sources`.
    kStore,     // sources[0] to the kernel's output `operand`.
    kReduce,    // sources[0], combined by `op` over the axes where the output `operand` has stride 0. Overwrites it.
  };
  struct Line {
    Kind kind = Kind::kMap;
    MapOp op = MapOp::kCopy;
    DType dtype = DType::kInvalid;
    std::array<int, 3> sources{-1, -1, -1};  // Earlier lines.
    int operand = -1;
    std::uint64_t bits = 0;
  };
  std::vector<Line> lines;

  bool reduces() const;
  // The kStore or kReduce line of one of the kernel's outputs.
  const Line& writer_of(int output) const;
};

// The parts of a kernel that no size changes.
struct KernelInfo {
  KernelKind kind = KernelKind::kRegion;
  MapOp op = MapOp::kCopy;
  Region region;
  Code code = Code::kInvalidArgument;  // kCheck only, with the message.
  std::string message;
  std::vector<const Node*> origins;  // The graph nodes that it computes; errors name the first.
};

struct Kernel {
  std::shared_ptr<const KernelInfo> info;
  std::vector<Access> inputs, outputs;
  Window window;

  KernelKind kind() const { return info->kind; }
  bool can_fail() const;
};

// Visits the inputs, then the outputs.
template <class AnyKernel, class Visit>
void for_each_access(AnyKernel& kernel, const Visit& visit) {
  for (auto& access : kernel.inputs) visit(access);
  for (auto& access : kernel.outputs) visit(access);
}

// A region that only reduces its input, over the axes where the output has stride 0.
Kernel reduction_kernel(MapOp op, Access input, Access output);

// One launch.
struct Step {
  enum class Form : std::uint8_t {
    kSingle,
    // A product or convolution, then a region without reductions that is its first reader. The region's operands
    // are all [rows, columns], as is the product with its leading axes merged; its input 0 is the product, whose
    // buffer is kUnused.
    kEpilogue,
    // The kernels run in order on each tile of `tile_rows` of the `rows`. Tiles are independent.
    kChain,
    // Independent kernels, launched together.
    kBundle,
  };
  Form form = Form::kSingle;
  std::vector<Kernel> kernels;
  std::int64_t rows = 0, tile_rows = 0;
  std::int64_t scratch_bytes = 0;  // For the kTile buffers of one tile.
};

struct Result {
  DType dtype = DType::kInvalid;
  Shape shape;
  // Unless -1, the result is this argument's elements, which the program does not change. It then has no buffer.
  int same_as_argument = -1;
};

// Steps run as if in order.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Result> results;
  std::int64_t arena_bytes = 0;
};

std::string to_string(const Program& program);

// The error of a failed kernel, the same on every device. For a bad index: its position and its value.
Error kernel_failure(const Kernel& kernel, std::int64_t position, std::int64_t value);

// Drops axes of size 1 and merges neighbours wherever every operand of a region allows. At least one axis is left.
// Afterwards tiled_axis is meaningless.
void collapse_axes(Kernel& region);

// A chain's kernel with the shapes of a tile of `rows` rows.
Kernel with_tile_rows(Kernel kernel, const Step& chain, std::int64_t rows);

}  // namespace headrace::ir
