#include "compiler/program.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "headrace/op_def.h"

namespace headrace::ir {

std::string_view name_of(MapOp op) {
  static constexpr std::string_view kNames[] = {
      "copy",         "cast",  "bitcast",   "neg",  "abs",        "sign",       "not",         "floor",     "ceil",
      "round",        "sqrt",  "rsqrt",     "exp",  "expm1",      "log",        "log1p",       "tanh",      "sigmoid",
      "sin",          "cos",   "erf",       "add",  "sub",        "mul",        "div",         "rem",       "pow",
      "max",          "min",   "and",       "or",   "xor",        "shift_left", "shift_right", "relu_grad", "tanh_grad",
      "sigmoid_grad", "equal", "not_equal", "less", "less_equal", "select"};
  static_assert(std::size(kNames) == static_cast<std::size_t>(MapOp::kSelect) + 1);
  return kNames[static_cast<int>(op)];
}

std::string_view name_of(KernelKind kind) {
  static constexpr std::string_view kNames[] = {
      "region",  "matmul",    "conv",        "conv_input_grad", "conv_filter_grad",
      "pool",    "pool_grad", "pool_select", "arg_reduce",      "gather",
      "scatter", "scan",      "sort",        "random_bits",     "truncated_normal",
      "check"};
  static_assert(std::size(kNames) == static_cast<std::size_t>(KernelKind::kCheck) + 1);
  return kNames[static_cast<int>(kind)];
}

std::int64_t Access::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

bool Access::is_dense() const {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool Region::reduces() const {
  return std::any_of(lines.begin(), lines.end(), [](const Line& line) { return line.kind == Kind::kReduce; });
}

const Region::Line& Region::writer_of(int output) const {
  return *std::find_if(lines.rbegin(), lines.rend(), [&](const Line& line) {
    return (line.kind == Kind::kStore || line.kind == Kind::kReduce) && line.operand == output;
  });
}

bool Kernel::can_fail() const {
  return kind() == KernelKind::kCheck || kind() == KernelKind::kGather || kind() == KernelKind::kScatter;
}

Error kernel_failure(const Kernel& kernel, std::int64_t position, std::int64_t value) {
  std::string message = kernel.info->message;
  if (kernel.kind() != KernelKind::kCheck) {
    const std::int64_t rows =
        kernel.kind() == KernelKind::kGather ? kernel.inputs[0].shape[1] : kernel.outputs[0].shape[0];
    message = fmt::format("indices[{}] = {} is not in [0, {})", position, value, rows);
  }
  Error error(kernel.info->code, message);
  if (!kernel.info->origins.empty()) {
    const Node& node = *kernel.info->origins[0];
    error.attribute_to(node.op().name, node.name(), node.location());
  }
  return error;
}

void collapse_axes(Kernel& region) {
  const Extents shape = region.outputs[0].shape;
  Extents collapsed;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = !collapsed.empty();
    for_each_access(region, [&](const Access& access) {
      merges = merges && access.strides[collapsed.size() - 1] == access.strides[axis] * shape[axis];
    });
    if (merges) {
      collapsed.back() *= shape[axis];
    } else {
      collapsed.push_back(shape[axis]);
    }
    for_each_access(region, [&](Access& access) { access.strides[collapsed.size() - 1] = access.strides[axis]; });
  }
  for_each_access(region, [&](Access& access) {
    access.strides.resize(collapsed.size());
    access.shape = collapsed;
    if (collapsed.empty()) access.shape = access.strides = {1};
  });
}

Kernel with_tile_rows(Kernel kernel, const Step& chain, std::int64_t rows) {
  for_each_access(kernel, [&](Access& access) {
    if (access.tiled_axis >= 0)
      access.shape[access.tiled_axis] = access.shape[access.tiled_axis] / chain.tile_rows * rows;
  });
  return kernel;
}

Kernel reduction_kernel(MapOp op, Access input, Access output) {
  auto info = std::make_shared<KernelInfo>();
  info->region.lines = {{.kind = Region::Kind::kLoad, .dtype = input.dtype, .operand = 0},
                        {Region::Kind::kReduce, op, input.dtype, {0, -1, -1}, 0}};
  return {std::move(info), {std::move(input)}, {std::move(output)}};
}

namespace {

std::string to_string(const Extents& extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += fmt::format("{}{}", text.empty() ? "" : ",", extent);
  return text;
}

std::string to_string(const Program& program, const Kernel& kernel) {
  static constexpr std::string_view kStorage[] = {"argument",  "result", "constant", "iota",
                                                  "temporary", "tile",   "block"};
  std::string text(name_of(kernel.kind()));
  for (const Region::Line& line : kernel.info->region.lines) {
    if (line.kind == Region::Kind::kMap) text += fmt::format(" {}", name_of(line.op));
    if (line.kind == Region::Kind::kReduce) text += fmt::format(" reduce_{}", name_of(line.op));
  }
  for (const auto* accesses : {&kernel.inputs, &kernel.outputs}) {
    text += accesses == &kernel.inputs ? ":" : " ->";
    for (const Access& access : *accesses) {
      text += fmt::format(" {}{}[{}]", kStorage[static_cast<int>(program.buffers[access.buffer].storage)],
                          access.buffer, to_string(access.shape));
      if (!access.is_dense()) text += fmt::format("*({})", to_string(access.strides));
      if (access.offset != 0) text += fmt::format("+{}", access.offset);
    }
  }
  return text;
}

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  for (const Step& step : program.steps) {
    if (step.form == Step::Form::kChain) text += fmt::format("chain of {} rows by {}:\n", step.rows, step.tile_rows);
    if (step.form == Step::Form::kEpilogue) text += "with epilogue:\n";
    if (step.form == Step::Form::kBundle) text += "bundle:\n";
    for (const Kernel& kernel : step.kernels) {
      text += fmt::format("{}{}\n", step.form == Step::Form::kSingle ? "" : "  ", to_string(program, kernel));
    }
  }
  return text + fmt::format("{} steps, {} bytes of arena\n", program.steps.size(), program.arena_bytes);
}

}  // namespace headrace::ir
