#include "placement/data_flow.h"

#include <algorithm>

#include "headrace/op_def.h"

namespace headrace::placement {
namespace {

bool is_integral(DType dtype) { return is_integer(dtype) || dtype == DType::kBool; }

bool has_integral_outputs(const Node& node) {
  return std::ranges::all_of(node.output_types(), is_integral, &OutputType::dtype);
}

template <class Visit>
void for_each_block(const Node& node, const Visit& visit) {
  if (!node.op().has(kControlFlow)) return;
  for (const auto& [name, value] : node.attrs()) {
    if (const auto* block = std::get_if<const Block*>(&value)) visit(name, **block);
  }
}

}  // namespace

void DataFlow::extend(std::span<Node* const> nodes) {
  for (const Node* node : nodes) {
    facts_.push_back(classify(*node));
    for_each_block(*node, [&](const std::string&, const Block& block) {
      for (const Output parameter : block.parameters) facts_[parameter.node->id()] = {Role::kLoopState, node};
    });
  }
}

DataFlow::Facts DataFlow::classify(const Node& node) const {
  const OpDef& op = node.op();
  if (op.has(kPlaceholder) || (node.output_count() == 1 && fed_.contains(node.output()))) return {Role::kFed, nullptr};
  if (op.has(kConstant)) return {Role::kConstant, nullptr};
  if (op.has(kVariable)) return {Role::kVariable, &node};
  if (op.has(kAlias) && facts_[node.inputs()[0].node->id()].role == Role::kVariable) {
    return {Role::kVariableAlias, node.inputs()[0].node};
  }
  const auto is_known = [&](Output input) { return is_integral(input.dtype()) && is_recomputed(input); };
  const bool is_arithmetic = (op.has(kShapeArithmetic) || op.has(kAlias)) && has_integral_outputs(node) &&
                             std::ranges::all_of(node.inputs(), is_known);
  if (op.has(kStateful) || !(is_arithmetic || op.has(kReadsShapeOnly))) return {Role::kWork, &node};
  return {Role::kFromShapes, has_integral_outputs(node) ? nullptr : &node};
}

bool DataFlow::is_recomputed(Output output) const {
  const Role role = facts_[output.node->id()].role;
  return (role == Role::kConstant || role == Role::kFromShapes) && !fed_.contains(output);
}

bool DataFlow::does_work(const Node& node) const {
  return facts_[node.id()].role == Role::kWork && node.output_count() > 0 && !node.op().has(kAlias);
}

Flow DataFlow::flow(Output tensor, const Node* to, bool is_compiled) const {
  if (is_host_only(tensor.dtype())) return {tensor};
  if (fed_.contains(tensor)) return {tensor, nullptr, to};
  const auto [role, holder] = facts_[tensor.node->id()];
  if (role == Role::kFromShapes && is_compiled) return {tensor, to, to};
  return {role == Role::kVariableAlias ? holder->output() : tensor, holder, to, role == Role::kConstant && is_compiled};
}

std::vector<Flow> DataFlow::flows_into(const Node& node) const {
  std::vector<Flow> flows;
  if (facts_[node.id()].role != Role::kWork) return flows;
  const OpDef& op = node.op();
  const bool is_compiled = op.lower || op.has(kAlias);
  // The host decides which branch runs, and whether a loop goes on.
  const bool is_branch = op.has(kControlFlow) && !node.attrs().contains("cond");
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Output input = node.inputs()[i];
    const bool on_host = is_branch || (is_integral(input.dtype()) && input_def(node, i).is_static);
    flows.push_back(flow(input, on_host ? nullptr : &node, is_compiled));
  }
  for_each_block(node, [&](const std::string& name, const Block& block) {
    for (const Output result : block.results) flows.push_back(flow(result, name == "cond" ? nullptr : &node, false));
  });
  return flows;
}

}  // namespace headrace::placement
