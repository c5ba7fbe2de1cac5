#include <algorithm>
#include <cmath>
#include <limits>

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

struct Magnitudes {
  double least = std::numeric_limits<double>::infinity(), greatest = 0;  // Of the elements that are not 0 or NaN.
  bool has_zero_or_nan = false;
};

template <class T>
Magnitudes magnitudes_of(const Instruction& constant) {
  Magnitudes found;
  for (const T element : constant.base()->constant->values<T>()) {
    const double magnitude = std::abs(element);
    if (magnitude > 0) {
      found.least = std::min(found.least, magnitude);
      found.greatest = std::max(found.greatest, magnitude);
    } else {
      found.has_zero_or_nan = true;
    }
  }
  return found;
}

// Scaling by zero, infinity or NaN does not commute with a sum, and no weight may become one of them.
template <class T>
bool scaling_keeps_range(const Instruction& weights, const Instruction& scale) {
  const Magnitudes factors = magnitudes_of<T>(scale);
  if (factors.has_zero_or_nan || factors.least <= 1e-8 || factors.greatest >= 1e8) return false;
  const Magnitudes scaled = magnitudes_of<T>(weights);
  return scaled.least * factors.least >= std::numeric_limits<T>::min() &&
         scaled.greatest * factors.greatest <= std::numeric_limits<T>::max();
}

bool is_safe_scale(const Instruction& weights, const Instruction& scale) {
  if (scale.base()->prim != Prim::kConstant || !is_floating(scale.dtype)) return false;
  const Dims strides = scale.strides();
  if (!std::all_of(strides.begin(), strides.end() - 1, [](const Dim& stride) { return stride.same_as(0); }))
    return false;
  return scale.dtype == DType::kFloat64 ? scaling_keeps_range<double>(weights, scale)
                                        : scaling_keeps_range<float>(weights, scale);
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
          !is_safe_scale(*layer.operands[1], scale)) {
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
