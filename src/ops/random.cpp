// Random ops. Each turns Philox words into numbers the way TensorFlow does, so equal seeds give equal tensors.
#include <numbers>

#include "ops/rules.h"

namespace headrace::rules {
namespace {

// TensorFlow moves the counter on by this much for each element, however few samples it uses.
constexpr std::int64_t kSamplesPerElement = 256;

Value state_for(Lowering& op, const Dim& count) { return op.random_state(count * kSamplesPerElement); }

// The first and the second elements of each pair in a vector.
std::pair<Value, Value> deinterleave(Value x, const Dim& pairs) {
  const Value by_pair = x.builder().reshape(x, {pairs, 2});
  return {remove_axis(x.builder().slice(by_pair, 1, 0, 1), 1), remove_axis(x.builder().slice(by_pair, 1, 1, 1), 1)};
}

Value join_words(Value high, Value low) {
  const Value wide = cast_to(high, DType::kUInt64);
  return map(MapOp::kOr, map(MapOp::kShiftLeft, wide, scalar_like(wide, 32)), cast_to(low, DType::kUInt64));
}

// In [0, 1): random bits as the fraction of a number in [1, 2), less one.
Value unit_uniform(Value state, DType dtype, const Dim& count) {
  ir::Builder& builder = state.builder();
  const auto with_exponent = [](Value words, std::uint32_t fraction, std::uint32_t one) {
    return map(MapOp::kOr, map(MapOp::kAnd, words, scalar_like(words, fraction)), scalar_like(words, one));
  };
  Value bits = builder.random_bits(state, dtype == DType::kFloat64 ? count * 2 : count);
  if (dtype == DType::kFloat64) {
    const auto [high, low] = deinterleave(bits, count);
    bits = join_words(with_exponent(high, 0xfffff, 0x3ff00000), low);
  } else if (dtype == DType::kFloat32) {
    bits = with_exponent(bits, 0x7fffff, 0x3f800000);
  } else {
    bits = dtype == DType::kFloat16 ? with_exponent(bits, 0x3ff, 0x3c00) : with_exponent(bits, 0x7f, 0x3f80);
    bits = cast_to(bits, DType::kUInt16);
  }
  return builder.bitcast(bits, dtype) - 1;
}

DType computed_in(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

// The Box-Muller transform.
Value standard_normal(Value state, DType dtype, const Dim& count) {
  ir::Builder& builder = state.builder();
  const Dim pairs = (count + 1) / 2;
  const auto [first, second] = deinterleave(unit_uniform(state, computed_in(dtype), pairs * 2), pairs);
  const Value radius = map(MapOp::kSqrt, -2 * map(MapOp::kLog, map(MapOp::kMax, first, scalar_like(first, 1e-7))));
  const Value angle = cast_to(cast_to(second, DType::kFloat64) * (2 * std::numbers::pi), second.dtype());
  const Value both = builder.concat(
      {insert_axis(map(MapOp::kSin, angle) * radius, 1), insert_axis(map(MapOp::kCos, angle) * radius, 1)}, 1);
  return cast_to(builder.slice(builder.reshape(both, {pairs * 2}), 0, 0, count), dtype);
}

Value truncated(Value state, DType dtype, const Dim& count) {
  return cast_to(state.builder().truncated_normal(state, computed_in(dtype), count), dtype);
}

void infer_random(Inference& op) {
  for (int bound = 1; bound < op.input_count(); ++bound) op.input_of_rank(bound, 0);
  op.set_output(0, op.input_as_shape(0));
}

void lower_uniform_int(Lowering& op) {
  ir::Builder& builder = op.builder();
  const Dims shape = static_shape(op, 0);
  const Dim count = product(shape);
  const Value low = input_of_rank(op, 1, 0);
  const Value high = input_of_rank(op, 2, 0);
  if (count > 0) builder.check(map(MapOp::kLess, low, high), Code::kInvalidArgument, "minval must be less than maxval");
  const bool is_wide = low.dtype() == DType::kInt64;
  Value bits = builder.random_bits(state_for(op, count), is_wide ? count * 2 : count);
  if (is_wide) {
    const auto [first, second] = deinterleave(bits, count);
    bits = join_words(second, first);
  }
  const Value offsets = map(MapOp::kRem, bits, cast_to(high - low, bits.dtype()));
  op.set_output(0, builder.reshape(cast_to(offsets, low.dtype()) + low, shape));
}

void define_distribution(std::string_view name, Value (*draw)(Value, DType, const Dim&)) {
  const auto lower = [draw](Lowering& op) {
    const Dims shape = static_shape(op, 0);
    const Dim count = product(shape);
    op.set_output(0, op.builder().reshape(draw(state_for(op, count), op.node().output().dtype(), count), shape));
  };
  define_op(fmt::format("{}(shape: static T) -> (output: dtype)"
                        "{{seed: int = 0; seed2: int = 0; dtype: floating; T: index}}",
                        name),
            {kRandom | kStateful, infer_random, no_gradient, lower});
}

const OpFamily family([] {
  define_distribution("RandomUniform", unit_uniform);
  define_distribution("RandomStandardNormal", standard_normal);
  define_distribution("TruncatedNormal", truncated);
  define_op(
      "RandomUniformInt(shape: static T, minval: Tout, maxval: Tout) -> (output: Tout)"
      "{seed: int = 0; seed2: int = 0; Tout: index; T: index}",
      {kRandom | kStateful, infer_random, no_gradient, lower_uniform_int});
});

}  // namespace
}  // namespace headrace::rules
