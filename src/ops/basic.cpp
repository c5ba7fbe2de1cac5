// Constants, placeholders, and ops that hand on, convert, add up or choose between whole tensors.
#include "ops/rules.h"

namespace headrace::rules {
namespace {

void infer_const(Inference& op) {
  const auto& value = op.attr<Tensor>("value");
  if (value.dtype() != op.attr<DType>("dtype")) {
    fail_type("its value has type {}, not {}", value.dtype(), op.attr<DType>("dtype"));
  }
  op.set_output(0, value.shape());
}

void lower_const(Lowering& op) { op.set_output(0, op.builder().constant(op.node().attr<Tensor>("value"))); }

void infer_placeholder(Inference& op) {
  if (op.input_count() > 0) merge_shapes(op.input(0), op.attr<PartialShape>("shape"));
  op.set_output(0, op.attr<PartialShape>("shape"));
}

void infer_identity(Inference& op) {
  same_shape(op);
  same_elements(op);
}

void cast_gradient(Backprop& op) { op.set(0, cast(op.grad(), op.input(0).dtype())); }

void lower_cast(Lowering& op) { op.set_output(0, cast_to(op.input(0), op.node().attr<DType>("DstT"))); }

void infer_cast(Inference& op) {
  if (op.attr<bool>("Truncate")) fail_value("Truncate=true is not supported");
  infer_identity(op);
}

void add_n_gradient(Backprop& op) {
  for (int i = 0; i < op.input_count(); ++i) op.set(i, op.sparse_grad());
}

void lower_add_n(Lowering& op) {
  Value sum = widened(op.input(0));
  for (int i = 1; i < std::ssize(op.node().inputs()); ++i) {
    require_shape(op.input(i), sum.shape());
    sum = sum + widened(op.input(i));
  }
  op.set_output(0, cast_to(sum, op.node().output().dtype()));
}

// Select's condition is a scalar, has the others' shape, or is a vector that chooses whole rows.
void infer_select(Inference& op) {
  PartialShape shape = merge_shapes(op.input(1), op.input(2));
  const PartialShape& condition = op.input(0);
  if (condition.rank() == 1 && shape.rank() > 1) {
    Ints rows(shape.rank(), kUnknown);
    rows[0] = condition[0];
    shape = merge_shapes(shape, rows);
  } else if (condition.rank() > 1 || (condition.rank() == 1 && shape.has_rank())) {
    shape = merge_shapes(shape, condition);
  }
  op.set_output(0, shape);
}

void select_gradient(Backprop& op) {
  const Output none = zeros_like(op.grad());
  if (op.wants(1)) op.set(1, apply_op("Select", {op.input(0), op.grad(), none}));
  if (op.wants(2)) op.set(2, apply_op("Select", {op.input(0), none, op.grad()}));
}

void lower_select(Lowering& op) {
  Value condition = op.input(0);
  const Value x = op.input(1);
  require_shape(op.input(2), x.shape());
  if (condition.rank() == 1 && x.rank() > 1) {
    require_shape(condition, {x.dim(0)});
    while (condition.rank() < x.rank()) condition = insert_axis(condition, 1);
  } else if (condition.rank() > 0) {
    require_shape(condition, x.shape());
  }
  op.set_output(0, map(MapOp::kSelect, condition, x, op.input(2)));
}

void infer_select_v2(Inference& op) {
  op.set_output(0, broadcast_static_shape(op.input(0), broadcast_static_shape(op.input(1), op.input(2))));
}

void select_v2_gradient(Backprop& op) {
  const Output condition = op.input(0);
  for (const int side : {1, 2}) {
    if (!op.wants(side)) continue;
    const Output chosen = side == 1 ? select(condition, op.grad(), 0) : select(condition, 0, op.grad());
    const PartialShape others = broadcast_static_shape(condition.shape(), op.input(3 - side).shape());
    op.set(side, unbroadcast(chosen, op.input(side), others));
  }
}

void lower_select_v2(Lowering& op) { op.set_output(0, map(MapOp::kSelect, op.input(0), op.input(1), op.input(2))); }

const OpFamily family([] {
  define_op("Const() -> (output: dtype) {value: tensor; dtype: type}",
            {kConstant | kShapeArithmetic, infer_const, no_gradient, lower_const});
  define_op("Placeholder() -> (output: dtype) {dtype: type; shape: shape = unknown}",
            {kPlaceholder, infer_placeholder, no_gradient});
  define_op("PlaceholderWithDefault(input: dtype) -> (output: dtype) {dtype: type; shape: shape}",
            {kShapeArithmetic, infer_placeholder, pass_gradient, pass_through});
  define_op("Identity(input: T) -> (output: T) {T: type}",
            {kAlias | kShapeArithmetic, infer_identity, pass_gradient, pass_through});
  define_op("StopGradient(input: T) -> (output: T) {T: type}",
            {kShapeArithmetic, infer_identity, no_gradient, pass_through});
  define_op("NoOp()", {.lower = [](Lowering&) {}});
  define_op("Cast(x: SrcT) -> (y: DstT) {SrcT: numeric|bool; DstT: numeric|bool; Truncate: bool = false}",
            {kShapeArithmetic, infer_cast, cast_gradient, lower_cast});
  define_op("AddN(inputs: N * T) -> (sum: T) {N: int; T: numeric}",
            {kShapeArithmetic, merged_shape, add_n_gradient, lower_add_n});
  define_op("Select(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {kShapeArithmetic, infer_select, select_gradient, lower_select});
  define_op("SelectV2(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {kShapeArithmetic, infer_select_v2, select_v2_gradient, lower_select_v2});
});

}  // namespace
}  // namespace headrace::rules
