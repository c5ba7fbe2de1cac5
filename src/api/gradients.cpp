#include "headrace/gradients.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "api/op_scope.h"
#include "core/fail.h"
#include "headrace/inference.h"
#include "headrace/op_def.h"
#include "headrace/ops.h"

namespace headrace {
namespace {

// The inputs that a gradient can pass through.
std::vector<Output> sources_of(const Node& node) {
  std::vector<Output> sources = node.inputs();
  std::erase_if(sources, [](Output source) { return !is_floating(source.dtype()); });
  return sources;
}

Gradient sum_of(const std::vector<Gradient>& terms) {
  if (terms.size() == 1) return terms[0];
  std::vector<Output> values, indices;
  if (!std::ranges::all_of(terms, &Gradient::is_sparse)) {
    for (const Gradient& term : terms) values.push_back(term.dense());
    return {add_n(values)};
  }
  const bool is_wide =
      std::ranges::any_of(terms, [](const Gradient& term) { return term.indices.dtype() == DType::kInt64; });
  for (const Gradient& term : terms) {
    values.push_back(term.values);
    indices.push_back(cast(term.indices, is_wide ? DType::kInt64 : DType::kInt32));
  }
  return {concat(values, 0), concat(indices, 0), terms[0].dense_shape};
}

// One pass of reverse-mode differentiation.
class Differentiation {
 public:
  Differentiation(const std::vector<Output>& ys, const std::vector<Output>& xs, const GradientOptions& options)
      : options_(options),
        varying_(xs.begin(), xs.end()),
        stops_(options.stop_gradients.begin(), options.stop_gradients.end()) {
    find_path(ys, std::ranges::min(xs, {}, [](Output x) { return x.node->id(); }).node->id());
    for (std::size_t i = 0; i < ys.size(); ++i)
      seed(ys[i], i < options.grad_ys.size() ? options.grad_ys[i] : Output(), i);
    for (auto node = path_.rbegin(); node != path_.rend(); ++node) propagate(**node);
  }

  // The sum of all that has reached a tensor.
  Gradient total(Output tensor) {
    const auto found = terms_.find(tensor);
    if (found == terms_.end()) return {};
    found->second = {sum_of(found->second)};
    return found->second[0];
  }

 private:
  // Finds the nodes that depend on some x and that some y depends on. None can be older than `first_id`.
  void find_path(const std::vector<Output>& ys, int first_id) {
    std::unordered_set<const Node*> seen;
    std::vector<Output> pending = ys;
    while (!pending.empty()) {
      const Output tensor = pending.back();
      pending.pop_back();
      if (tensor.node->id() <= first_id || !seen.insert(tensor.node).second) continue;
      path_.push_back(tensor.node);
      std::ranges::copy(sources_of(*tensor.node), std::back_inserter(pending));
    }
    std::ranges::sort(path_, {}, &Node::id);
    std::vector<const Node*> reached;
    for (const Node* node : path_) {
      if (std::ranges::none_of(sources_of(*node), [&](Output source) { return varying_.contains(source); })) continue;
      reached.push_back(node);
      for (int i = 0; i < node->output_count(); ++i) {
        if (!stops_.contains(node->output(i))) varying_.insert(node->output(i));
      }
    }
    path_ = std::move(reached);
  }

  bool is_wanted(Output tensor) const { return is_floating(tensor.dtype()) && varying_.contains(tensor); }

  std::optional<Scope> placed_like(const Node& node) const {
    return options_.colocate_gradients_with_ops ? std::optional(colocate_with(node)) : std::nullopt;
  }

  void seed(Output y, Output weight, std::size_t index) {
    if (!is_wanted(y)) return;
    const auto placed = placed_like(*y.node);
    const std::string name = fmt::format("grad_ys_{}", index);
    if (weight) {
      weight = identity(convert_to_tensor(weight, y.dtype()), name);
      // A weight with fewer axes, such as a scalar, applies to every element.
      if (weight.shape().rank() < y.shape().rank() || weight.shape().rank() == 0)
        weight = broadcast_to(weight, shape(y));
    } else {
      const Output extents = shape(y);
      weight = fill(extents, constant(1, y.dtype(), name));
    }
    contribute(y, {weight});
  }

  void contribute(Output tensor, const Gradient& gradient) {
    if (gradient.values.dtype() != tensor.dtype()) {
      fail_type("the gradient of '{}' has type {}, not {}", tensor.name(), gradient.values.dtype(), tensor.dtype());
    }
    if (!gradient.is_sparse()) gradient.values.node->refine_shape(gradient.values.index, tensor.shape());
    terms_[tensor].push_back(gradient);
  }

  void propagate(const Node& node) {
    const auto placed = placed_like(node);
    std::vector<Gradient> outputs;
    for (int i = 0; i < node.output_count(); ++i) {
      outputs.push_back(stops_.contains(node.output(i)) ? Gradient() : total(node.output(i)));
    }
    if (std::ranges::none_of(outputs, [](const Gradient& gradient) { return bool(gradient); })) return;
    if (!node.op().gradient) {
      fail(Code::kNotFound, "No gradient defined for operation '{}' (op type: {})", node.name(), node.op().name);
    }
    std::vector<bool> wanted;
    for (const Output& input : node.inputs()) wanted.push_back(is_wanted(input));
    const Scope scope = name_scope(node.name() + "_grad");
    Backprop backprop(node, std::move(outputs), std::move(wanted));
    node.op().gradient(backprop);
    for (int i = 0; i < backprop.input_count(); ++i) {
      const Gradient& gradient = backprop.input_gradients()[i];
      if (gradient && backprop.wants(i)) contribute(node.inputs()[i], gradient);
    }
  }

  const GradientOptions& options_;
  std::unordered_set<Output> varying_, stops_;
  std::vector<const Node*> path_;  // In creation order.
  std::unordered_map<Output, std::vector<Gradient>> terms_;
};

std::vector<Gradient> differentiate(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                    const GradientOptions& options, bool as_dense) {
  if (xs.empty()) return {};
  for (const auto* tensors : {&xs, &ys}) {
    for (const Output& tensor : *tensors) {
      if (!tensor) fail_value("gradients was given a null tensor");
      if (tensor.node->graph() != xs[0].node->graph()) fail_value("'{}' belongs to another graph", tensor.name());
    }
  }
  if (options.grad_ys.size() > ys.size())
    fail_value("there are {} grad_ys for {} ys", options.grad_ys.size(), ys.size());
  const OpScope scope(options.name, "gradients", xs[0].node->graph());
  Differentiation pass(ys, xs, options);
  std::vector<Gradient> results;
  for (const Output& x : xs) results.push_back(as_dense ? Gradient{pass.total(x).dense()} : pass.total(x));
  return results;
}

}  // namespace

Output Gradient::dense() const {
  if (!is_sparse()) return values;
  if (!dense_shape) fail_value("the slices of '{}' need a dense shape to become a tensor", values.name());
  return unsorted_segment_sum(values, indices, gather(dense_shape, 0));
}

Output Backprop::grad(int output) {
  Gradient& gradient = outputs_.at(output);
  gradient = {gradient ? gradient.dense() : zeros_like(node_.output(output))};
  return gradient.values;
}

std::vector<Gradient> sparse_gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                       const GradientOptions& options) {
  return differentiate(ys, xs, options, false);
}

std::vector<Output> gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                              const GradientOptions& options) {
  std::vector<Output> results;
  for (const Gradient& gradient : differentiate(ys, xs, options, true)) results.push_back(gradient.values);
  return results;
}

}  // namespace headrace
