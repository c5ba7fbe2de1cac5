#include <algorithm>
#include <cmath>

#include "compiler/builder_state.h"
#include "compiler/simplify.h"

namespace headrace::ir {
namespace {

constexpr std::size_t kMostProductOperands = 512;

// Computes only the columns that a product's one reader takes.
Value sliced_product(Value product, const Instruction& view) {
  const Instruction& it = *product.instruction();
  if (!it.is(KernelKind::kMatMul) || it.shape.size() != 2 || view.shape.size() != 2 ||
      !view.shape[0].same_as(it.shape[0]) || !same_dims(view.strides(), it.strides()) ||
      view.offset() + view.shape[1] > it.shape[1]) {
    return {};
  }
  Builder& builder = product.builder();
  Instruction narrower = it;
  narrower.shape = view.shape;
  for (std::size_t i = 1; i < it.operands.size(); i += 2) {
    narrower.operands[i] = builder.slice({&builder, it.operands[i]}, 1, view.offset(), view.shape[1]).instruction();
  }
  return builder.add(std::move(narrower));
}

// The form of a weight's gradient, x^T g. Other products are better left apart, with their weights packed.
bool contracts_rows(const Instruction& it) {
  return it.is(KernelKind::kMatMul) && it.shape.size() == 2 &&
         (it.shape[0].same_as(1) || !it.operands[0]->strides()[1].same_as(1));
}

Value summed_products(Value a, Value b) {
  const Instruction &first = *a.instruction(), &second = *b.instruction();
  if (!contracts_rows(first) || !contracts_rows(second) ||
      first.operands.size() + second.operands.size() > kMostProductOperands) {
    return {};
  }
  Instruction sum = first;
  sum.operands.insert(sum.operands.end(), second.operands.begin(), second.operands.end());
  return a.builder().add(std::move(sum));
}

// Scaling by zero, infinity or NaN does not commute with a sum.
bool is_safe_scale(const Instruction& scale) {
  if (scale.base()->prim != Prim::kConstant || !is_floating(scale.dtype)) return false;
  const Dims strides = scale.strides();
  if (!std::all_of(strides.begin(), strides.end() - 1, [](const Dim& stride) { return stride.same_as(0); }))
    return false;
  const Tensor factors = scale.base()->constant->cast(DType::kFloat64);
  const auto values = factors.values<double>();
  return std::all_of(values.begin(), values.end(), [](double x) { return std::abs(x) > 1e-8 && std::abs(x) < 1e8; });
}

}  // namespace

Rewriter::Rule absorb_into_products(const Target& target) {
  return [sums = target.sums_products](Rewriter& rewriter, const Instruction& old) -> Value {
    if (old.prim == Prim::kView && rewriter.is_sole_use(old, 0)) return sliced_product(rewriter.operand(old, 0), old);
    if (sums && old.is(MapOp::kAdd) && rewriter.is_sole_use(old, 0) && rewriter.is_sole_use(old, 1)) {
      return summed_products(rewriter.operand(old, 0), rewriter.operand(old, 1));
    }
    return {};
  };
}

Rewriter::Rule scale_weights() {
  return [](Rewriter& rewriter, const Instruction& old) -> Value {
    if (!old.is(MapOp::kMul)) return {};
    Builder& builder = rewriter.builder();
    for (const int side : {0, 1}) {
      const Instruction& layer = *rewriter.operand(old, side).instruction();
      const Instruction& scale = *rewriter.operand(old, 1 - side).instruction();
      if ((!layer.is(KernelKind::kConv) && !layer.is(KernelKind::kMatMul)) || layer.operands.size() != 2 ||
          layer.operands[1]->base()->prim != Prim::kConstant || !rewriter.is_sole_use(old, side) ||
          !is_safe_scale(scale)) {
        continue;
      }
      const Value row =
          builder.view({&builder, scale.base()}, {scale.shape.back()}, {scale.strides().back()}, scale.offset());
      Instruction scaled = layer;
      scaled.operands[1] = (Value(&builder, layer.operands[1]) * row).instruction();
      return builder.add(std::move(scaled));
    }
    return {};
  };
}

}  // namespace headrace::ir
