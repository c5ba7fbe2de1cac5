// Variables, and the ops that write them.
#include "ops/rules.h"

namespace headrace::rules {
namespace {

void infer_variable(Inference& op) {
  for (const char* attr : {"container", "shared_name"}) {
    if (!op.attr<std::string>(attr).empty()) fail_value("'{}' is not supported: a variable belongs to its node", attr);
  }
  op.set_output(0, op.attr<PartialShape>("shape"));
}

void lower_is_initialized(Lowering& op) {
  op.set_output(0, op.builder().scalar(DType::kBool, op.is_initialized(0) ? 1 : 0));
}

void infer_assign(Inference& op) {
  op.set_output(0, op.attr<bool>("validate_shape") ? merge_shapes(op.input(0), op.input(1)) : op.input(1));
}

void lower_assign(Lowering& op) {
  const Value value = op.input(1);
  const PartialShape& declared = op.node().inputs()[0].shape();
  if (op.node().attr<bool>("validate_shape")) {
    if (declared.is_fully_defined()) {
      require_shape(value, dims_of(declared.to_shape()));
    } else if (op.is_initialized(0)) {
      require_shape(value, op.input(0).shape());
    }
  }
  op.assign(0, value);
}

// An input that must have the variable's shape.
Value like_variable(Lowering& op, int input) {
  require_shape(op.input(input), op.input(0).shape());
  return op.input(input);
}

void define_update(std::string_view name, MapOp how) {
  define_op(
      fmt::format("{}(ref: ref T, value: T) -> (output_ref: ref T) {{T: numeric; use_locking: bool = false}}", name),
      {kStateful, merged_shape, no_gradient,
       [how](Lowering& op) { op.assign(0, map(how, op.input(0), like_variable(op, 1))); }});
}

// The updates are a scalar, or one row for each index.
void infer_scatter(Inference& op) {
  same_shape(op);
  const PartialShape& table = op.input(0);
  if (table.rank() == 0) fail_value("a scalar variable has no rows");
  if (!table.has_rank() || !op.input(1).has_rank() || op.input(2).rank() == 0) return;
  Ints rows = op.input(1).extents();
  rows.insert(rows.end(), table.extents().begin() + 1, table.extents().end());
  merge_shapes(rows, op.input(2));
}

void lower_scatter(Lowering& op, MapOp how) {
  const Value table = input_of_min_rank(op, 0, 1);
  const Value indices = op.input(1);
  const Value updates = op.input(2);
  Dims rows = indices.shape();
  rows.insert(rows.end(), table.shape().begin() + 1, table.shape().end());
  if (updates.rank() > 0) require_shape(updates, rows);
  op.assign(0, op.builder().scatter(how, table, indices, how == MapOp::kDiv ? divisor(updates) : updates));
}

void define_scatter(std::string_view name, MapOp how) {
  const bool overwrites = how == MapOp::kCopy;
  define_op(fmt::format("{}(ref: ref T, indices: Tindices, updates: T) -> (output_ref: ref T)"
                        "{{T: {}; Tindices: index; use_locking: bool = {}}}",
                        name, overwrites ? "type" : "numeric", overwrites),
            {kStateful, infer_scatter, no_gradient, [how](Lowering& op) { lower_scatter(op, how); }});
}

// An optimizer's op takes its variables, then scalar settings, and last the gradient.
void infer_optimizer_step(Inference& op) {
  PartialShape shape = op.input(op.input_count() - 1);
  for (int i = 0; i < op.input_count() - 1; ++i) {
    if (input_def(op.node(), i).is_ref) {
      shape = merge_shapes(op.input(i), shape);
    } else {
      op.input_of_rank(i, 0);
    }
  }
  op.set_output(0, shape);
}

void lower_gradient_descent(Lowering& op) {
  op.assign(0, op.input(0) - like_variable(op, 2) * input_of_rank(op, 1, 0));
}

void lower_adam(Lowering& op) {
  enum { kVar, kM, kV, kBeta1Power, kBeta2Power, kRate, kBeta1, kBeta2, kEpsilon, kGradient };
  const auto setting = [&](int input) { return widened(input_of_rank(op, input, 0)); };
  const auto tensor = [&](int input) { return widened(like_variable(op, input)); };
  const Value rate = setting(kRate) * map(MapOp::kSqrt, 1 - setting(kBeta2Power)) / (1 - setting(kBeta1Power));
  const Value g = tensor(kGradient);
  const Value old_m = tensor(kM);
  const Value old_v = tensor(kV);
  const Value m = old_m + (g - old_m) * (1 - setting(kBeta1));
  const Value v = old_v + (g * g - old_v) * (1 - setting(kBeta2));
  const Value direction = op.node().attr<bool>("use_nesterov") ? m + (g - m) * (1 - setting(kBeta1)) : m;
  const Value var = tensor(kVar) - direction * rate / (map(MapOp::kSqrt, v) + setting(kEpsilon));
  const DType dtype = op.node().output().dtype();
  op.assign(kM, cast_to(m, dtype));
  op.assign(kV, cast_to(v, dtype));
  op.assign(kVar, cast_to(var, dtype));
}

const OpFamily family([] {
  define_op(
      "VariableV2() -> (ref: ref dtype)"
      "{shape: shape; dtype: type; container: string = ''; shared_name: string = ''}",
      {kVariable | kStateful, infer_variable, no_gradient});
  define_op(
      "IsVariableInitialized(ref: ref dtype) -> (is_initialized: bool) {dtype: type}",
      {kInspectsVariable | kStateful, [](Inference& op) { op.set_output(0, {}); }, no_gradient, lower_is_initialized});
  define_op(
      "Assign(ref: ref T, value: T) -> (output_ref: ref T)"
      "{T: type; validate_shape: bool = true; use_locking: bool = true}",
      {kStateful, infer_assign, no_gradient, lower_assign});
  define_update("AssignAdd", MapOp::kAdd);
  define_update("AssignSub", MapOp::kSub);
  define_scatter("ScatterUpdate", MapOp::kCopy);
  define_scatter("ScatterAdd", MapOp::kAdd);
  define_scatter("ScatterSub", MapOp::kSub);
  define_scatter("ScatterMul", MapOp::kMul);
  define_scatter("ScatterDiv", MapOp::kDiv);
  define_scatter("ScatterMax", MapOp::kMax);
  define_scatter("ScatterMin", MapOp::kMin);
  define_op(
      "ApplyGradientDescent(var: ref T, alpha: T, delta: T) -> (out: ref T)"
      "{T: floating; use_locking: bool = false}",
      {kStateful, infer_optimizer_step, no_gradient, lower_gradient_descent});
  define_op(
      "ApplyAdam(var: ref T, m: ref T, v: ref T, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T,"
      " epsilon: T, grad: T) -> (out: ref T) {T: floating; use_locking: bool = false; use_nesterov: bool = false}",
      {kStateful, infer_optimizer_step, no_gradient, lower_adam});
});

}  // namespace
}  // namespace headrace::rules
