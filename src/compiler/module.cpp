#include "compiler/module.h"

#include <algorithm>

namespace headrace::ir {

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size());
  Dim stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis].same_as(1) ? 0 : stride;
    if (axis > 0) stride *= shape[axis];
  }
  return strides;
}

bool same_dims(const Dims& a, const Dims& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Dim& x, const Dim& y) { return x.same_as(y); });
}

bool is_empty(const Dims& shape) { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

Dims Instruction::strides() const {
  return prim == Prim::kView ? Dims(params.begin(), params.end() - 1) : dense_strides(shape);
}

Dim Instruction::corner_offset(std::size_t part) const {
  Dim position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + params[part * shape.size() + axis];
  }
  return position;
}

bool Instruction::is_dense() const { return prim != Prim::kView || same_dims(strides(), dense_strides(shape)); }

bool Instruction::is_whole() const {
  return prim != Prim::kView || (is_dense() && offset().same_as(0) && product(shape).same_as(product(base()->shape)));
}

std::optional<Tensor> Instruction::uniform_constant() const {
  const Instruction* source = base();
  if (source->prim != Prim::kConstant || source->constant->count() != 1 || is_host_only(dtype)) return std::nullopt;
  return source->constant->reshaped({});
}

std::vector<int> use_counts(const Module& module) {
  std::vector<int> uses(module.instructions.size());
  for (const Instruction* result : module.results) ++uses[result->id];
  for (auto it = module.instructions.rbegin(); it != module.instructions.rend(); ++it) {
    if (it->has_effect()) ++uses[it->id];
    if (uses[it->id] == 0) continue;
    for (const Instruction* operand : it->operands) ++uses[operand->id];
  }
  return uses;
}

std::string to_string(const Module& module) {
  static constexpr std::string_view kPrims[] = {"argument", "constant", "sizes",    "iota",   "view",
                                                "map",      "reduce",   "assemble", "kernel", "store"};
  std::string text;
  for (const Instruction& it : module.instructions) {
    text += fmt::format("%{} = {}{} {}", it.id, it.dtype, it.shape,
                        it.prim == Prim::kKernel ? name_of(it.kind) : kPrims[static_cast<int>(it.prim)]);
    if (it.prim == Prim::kMap || it.op != MapOp::kCopy) text += fmt::format(" {}", name_of(it.op));
    for (const Instruction* operand : it.operands) text += fmt::format(" %{}", operand->id);
    if (!it.params.empty()) text += " " + to_string(it.params);
    if (it.constant) text += " " + to_string(*it.constant, 4);
    text += '\n';
  }
  for (const Instruction* result : module.results) text += fmt::format("result %{}\n", result->id);
  return text;
}

}  // namespace headrace::ir
