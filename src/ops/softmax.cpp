// Softmax and its cross-entropies, along the last axis.
#include "headrace/nn_ops.h"
#include "ops/rules.h"

namespace headrace::rules {
namespace {

Value reduce_last(MapOp how, Value x, bool keep_dims) { return x.builder().reduce(how, x, {x.rank() - 1}, keep_dims); }

// The steps that all these ops share. The largest logit is taken off, so that no exponential overflows.
class Softmax {
 public:
  explicit Softmax(Value logits)
      : shifted_(logits - reduce_last(MapOp::kMax, logits, true)),
        powers_(map(MapOp::kExp, shifted_)),
        total_(reduce_last(MapOp::kAdd, powers_, true)) {}

  Value probabilities() const { return powers_ * (1 / total_); }
  Value logarithms() const { return shifted_ - map(MapOp::kLog, total_); }
  Value surprises() const { return map(MapOp::kLog, total_) - shifted_; }

 private:
  Value shifted_, powers_, total_;
};

void set_result(Lowering& op, int index, Value wide) {
  op.set_output(index, cast_to(wide, op.node().output().dtype()));
}

void infer_softmax(Inference& op) {
  if (op.input(0).rank() == 0) fail_value("'logits' cannot be a scalar");
  same_shape(op);
}

Softmax softmax_of(Lowering& op) { return Softmax(widened(input_of_min_rank(op, 0, 1))); }

Output through_softmax(Output gradient, Output probabilities) {
  return (gradient - reduce_sum(gradient * probabilities, -1, true)) * probabilities;
}

void log_softmax_gradient(Backprop& op) { op.set(0, op.grad() - reduce_sum(op.grad(), -1, true) * exp(op.output())); }

void infer_cross_entropy(Inference& op, const PartialShape& labels) {
  const auto shape = op.input_of_rank(0, 2).merged_with(labels);
  if (!shape) fail_value("logits of shape {} do not fit labels of shape {}", op.input(0), op.input(1));
  op.set_output(0, {(*shape)[0]});
  op.set_output(1, *shape);
}

// Output 1 is the loss's derivative by the logits, for labels that sum to 1.
void cross_entropy_gradient(Backprop& op) {
  const Output logits = op.input(0);
  std::vector<Output> by_logits, by_labels;
  if (op.has_grad(0)) {
    const Output weights = expand_dims(op.grad(0), -1);
    if (op.wants(0)) by_logits.push_back(weights * op.output(1));
    if (op.wants(1)) by_labels.push_back(-(weights * nn::log_softmax(logits)));
  }
  if (op.has_grad(1)) {
    if (op.wants(0)) by_logits.push_back(through_softmax(op.grad(1), nn::softmax(logits)));
    if (op.wants(1)) by_labels.push_back(-op.grad(1));
  }
  if (op.wants(0)) op.set(0, add_n(by_logits));
  if (op.wants(1)) op.set(1, add_n(by_labels));
}

void lower_cross_entropy(Lowering& op) {
  const Value logits = widened(input_of_rank(op, 0, 2));
  const Value labels = widened(op.input(1));
  require_shape(labels, logits.shape());
  const Softmax softmax(logits);
  set_result(op, 0, reduce_last(MapOp::kAdd, labels * softmax.surprises(), false));
  set_result(op, 1, softmax.probabilities() - labels);
}

void lower_sparse_cross_entropy(Lowering& op) {
  ir::Builder& builder = op.builder();
  const Value logits = widened(input_of_rank(op, 0, 2));
  const Value labels = op.input(1);
  require_shape(labels, {logits.dim(0)});
  builder.check(map(MapOp::kAnd, map(MapOp::kLessEqual, scalar_like(labels, 0), labels),
                    map(MapOp::kLess, labels, builder.size(labels.dtype(), logits.dim(1)))),
                Code::kInvalidArgument, "a label is outside the valid range: from 0 up to the number of classes");
  const Value is_label = map(MapOp::kEqual, insert_axis(labels, 1), builder.iota(labels.dtype(), logits.dim(1)));
  const Softmax softmax(logits);
  const Value picked = map(MapOp::kSelect, is_label, softmax.surprises(), scalar_like(logits, 0));
  set_result(op, 0, reduce_last(MapOp::kAdd, picked, false));
  set_result(op, 1, softmax.probabilities() - cast_to(is_label, logits.dtype()));
}

const OpFamily family([] {
  define_op("Softmax(logits: T) -> (softmax: T) {T: floating}",
            {kNoTraits, infer_softmax, [](Backprop& op) { op.set(0, through_softmax(op.grad(), op.output())); },
             [](Lowering& op) { set_result(op, 0, softmax_of(op).probabilities()); }});
  define_op("LogSoftmax(logits: T) -> (logsoftmax: T) {T: floating}",
            {kNoTraits, infer_softmax, log_softmax_gradient,
             [](Lowering& op) { set_result(op, 0, softmax_of(op).logarithms()); }});
  define_op("SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T) {T: floating}",
            {kNoTraits, [](Inference& op) { infer_cross_entropy(op, op.input_of_rank(1, 2)); }, cross_entropy_gradient,
             lower_cross_entropy});
  define_op(
      "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> (loss: T, backprop: T)"
      "{T: floating; Tlabels: index = int64}",
      {kNoTraits,
       [](Inference& op) {
         infer_cross_entropy(op, {op.input_of_rank(1, 1)[0], kUnknown});
       },
       cross_entropy_gradient, lower_sparse_cross_entropy});
});

}  // namespace
}  // namespace headrace::rules
