// Evaluates shape arithmetic on symbolic integers.
#include <algorithm>

#include "compiler/builder_state.h"

namespace headrace::ir {
namespace {

constexpr std::int64_t kMostKnownElements = 1 << 24;
// Limits on what is evaluated only to save a kernel.
constexpr std::int64_t kFewElements = 64;
constexpr int kFewInstructions = 256;

// Calls visit(i, j) for each position in `shape`: i counts them, and j is offset + sum(position * strides).
template <class Visit>
void walk(const Dims& shape, const Dims& strides, std::int64_t offset, const Visit& visit) {
  const std::int64_t count = product(shape).pin();
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t j = offset, rest = i;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      j += rest % shape[axis].pin() * strides[axis].pin();
      rest /= shape[axis].pin();
    }
    visit(i, j);
  }
}

Dim truth(bool value) { return value ? 1 : 0; }

Dim truncated_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  return (a < 0) == (b < 0) ? a / b : -(-a / b);
}

Dim power(Dim base, std::int64_t exponent) {
  Dim result = truth(exponent >= 0);
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    if (exponent > 1) base *= base;
  }
  return result;
}

std::optional<Dim> apply(MapOp op, DType dtype, const Dim& a, const Dim& b = 0, const Dim& c = 0) {
  // clang-format off
  switch (op) {
    case MapOp::kCopy: return a;
    case MapOp::kCast: return dtype == DType::kBool ? truth(a != 0) : a;
    case MapOp::kNeg: return -a;
    case MapOp::kAbs: return a < 0 ? -a : a;
    case MapOp::kSign: return a < 0 ? -1 : truth(a != 0);
    case MapOp::kNot: return dtype == DType::kBool ? truth(a == 0) : -a - 1;
    case MapOp::kAdd: return a + b;
    case MapOp::kSub: return a - b;
    case MapOp::kMul: return a * b;
    case MapOp::kDiv: return truncated_quotient(a, b);
    case MapOp::kRem: return b == 0 ? 0 : a - truncated_quotient(a, b) * b;
    case MapOp::kPow: return power(a, b.pin());
    case MapOp::kMax: return a < b ? b : a;
    case MapOp::kMin: return b < a ? b : a;
    case MapOp::kAnd: return a.pin() & b.pin();
    case MapOp::kOr: return a.pin() | b.pin();
    case MapOp::kXor: return a.pin() ^ b.pin();
    case MapOp::kEqual: return truth(a == b);
    case MapOp::kNotEqual: return truth(a != b);
    case MapOp::kLess: return truth(a < b);
    case MapOp::kLessEqual: return truth(a <= b);
    case MapOp::kSelect: return a != 0 ? b : c;
    default: return std::nullopt;
  }
  // clang-format on
}

// As integers of the type wrap.
Dim wrapped(const Dim& value, DType dtype) {
  if (size_of(dtype) == 8 || dtype == DType::kBool) return value;
  const std::int64_t span = std::int64_t{1} << (8 * size_of(dtype)), low = is_unsigned(dtype) ? 0 : -span / 2;
  return value >= low && value < low + span ? value : (value - low) % span + low;
}

std::optional<Dims> evaluate_kernel(const Instruction& it, const std::vector<Dims>& in) {
  const auto row = [&](const Dim& index, const Dim& rows) {
    if (index < 0 || index >= rows) fail_value("index {} is not in [0, {})", index, rows);
    return index.pin();
  };
  const std::int64_t inner = it.shape.back().pin();
  Dims out = in[0];
  if (it.kind == KernelKind::kGather) {
    const std::int64_t rows = it.operands[0]->shape[1].pin();
    out.clear();
    for (std::int64_t outer = 0; outer < it.shape[0].pin(); ++outer) {
      for (const Dim& index : in[1]) {
        const auto first = in[0].begin() + (outer * rows + row(index, rows)) * inner;
        out.insert(out.end(), first, first + inner);
      }
    }
  } else if (it.kind == KernelKind::kScatter) {
    for (std::int64_t i = 0; i < std::ssize(in[2]); ++i) {
      Dim& element = out[row(in[1][i / inner], it.shape[0]) * inner + i % inner];
      element = it.op == MapOp::kCopy ? in[2][i] : apply(it.op, it.dtype, element, in[2][i]).value();
    }
  } else if (it.kind == KernelKind::kScan) {
    for (std::int64_t i = 0; i < std::ssize(out); ++i) {
      if (i / inner % it.shape[1].pin() > 0) out[i] = apply(it.op, it.dtype, out[i - inner], out[i]).value();
    }
  } else {
    return std::nullopt;
  }
  return out;
}

std::optional<Dims> evaluate(const Instruction& it, const std::vector<Dims>& in) {
  if (it.prim == Prim::kSizes) return it.params;
  if (it.prim == Prim::kArgument || product(it.shape) > kMostKnownElements) return std::nullopt;
  if (it.prim == Prim::kKernel) return evaluate_kernel(it, in);
  Dims out(product(it.shape).pin());
  if (it.prim == Prim::kConstant) {
    const Tensor values = it.constant->cast(DType::kInt64);
    std::copy_n(values.values<std::int64_t>().begin(), out.size(), out.begin());
  } else if (it.prim == Prim::kIota) {
    for (std::int64_t i = 0; i < std::ssize(out); ++i) out[i] = i;
  } else if (it.prim == Prim::kView) {
    walk(it.shape, it.params, it.offset().pin(), [&](std::int64_t i, std::int64_t j) { out[i] = in[0][j]; });
  } else if (it.prim == Prim::kMap) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      const auto element = apply(it.op, it.dtype, in[0][i], in[1 % in.size()][i], in.back()[i]);
      if (!element) return std::nullopt;
      out[i] = *element;
    }
  } else if (it.prim == Prim::kReduce) {
    std::vector<bool> started(out.size());
    walk(it.operands[0]->shape, it.strides(), 0, [&](std::int64_t i, std::int64_t j) {
      out[j] = started[j] ? apply(it.op, it.dtype, out[j], in[0][i]).value() : in[0][i];
      started[j] = true;
    });
  } else {
    const Dims strides = it.strides();
    for (std::size_t part = 0; part < in.size(); ++part) {
      walk(it.operands[part]->shape, strides, it.corner_offset(part).pin(),
           [&](std::int64_t i, std::int64_t j) { out[j] = in[part][i]; });
    }
  }
  return out;
}

// Evaluating a tensor of symbolic size would pin that size, products of symbols grow without bound, and a Dim does
// not hold every uint64.
bool is_cheap_to_know(const Instruction& it, int& budget) {
  const Dim count = product(it.shape);
  if (--budget < 0 || it.prim == Prim::kArgument || it.dtype == DType::kUInt64 || !count.is_constant() ||
      count > kFewElements) {
    return false;
  }
  const auto is_symbolic = [](const Instruction* operand) { return operand->base()->prim != Prim::kConstant; };
  if ((it.op == MapOp::kMul || it.op == MapOp::kPow) && std::ranges::all_of(it.operands, is_symbolic)) return false;
  return std::ranges::all_of(it.operands,
                             [&](const Instruction* operand) { return is_cheap_to_know(*operand, budget); });
}

}  // namespace

std::optional<Dims> known_cheaply(Value value) {
  int budget = kFewInstructions;
  if (!is_cheap_to_know(*value.instruction(), budget)) return std::nullopt;
  try {
    return value.builder().known(value);
  } catch (const Error&) {
    // The step itself wraps an overflow, and reports a bad index.
    return std::nullopt;
  }
}

std::optional<Dims> Builder::known(Value value) {
  auto& known = state_->known;
  std::vector<const Instruction*> pending{value.instruction()};
  while (!pending.empty()) {
    const Instruction* it = pending.back();
    if (!is_integer(it->dtype) && it->dtype != DType::kBool) known[it] = std::nullopt;
    if (!known.contains(it) && is_empty(it->shape)) known[it] = Dims{};
    if (known.contains(it)) {
      pending.pop_back();
      continue;
    }
    std::vector<Dims> inputs;
    for (const Instruction* operand : it->operands) {
      const auto found = known.find(operand);
      if (found == known.end()) {
        pending.push_back(operand);
      } else if (found->second) {
        inputs.push_back(*found->second);
      }
    }
    if (pending.back() != it) continue;
    std::optional<Dims> elements = inputs.size() == it->operands.size() ? evaluate(*it, inputs) : std::nullopt;
    if (elements && it->prim != Prim::kView) {
      for (Dim& element : *elements) element = wrapped(element, it->dtype);
    }
    known[it] = std::move(elements);
  }
  return known[value.instruction()];
}

}  // namespace headrace::ir
