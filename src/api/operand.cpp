#include "headrace/operand.h"

#include <algorithm>
#include <cstring>

#include "api/op_scope.h"
#include "core/fail.h"
#include "graph/signature.h"
#include "headrace/array_ops.h"

namespace headrace {
namespace {

Graph graph_among(std::span<const Operand> operands) {
  const auto found = std::ranges::find_if(operands, [](const Operand& operand) { return bool(operand.output()); });
  return found == operands.end() ? default_graph() : found->output().node->graph();
}

bool fits(const Tensor& integers, DType dtype) {
  const auto values = integers.values<std::int64_t>();
  if (is_unsigned(dtype) && std::ranges::any_of(values, [](std::int64_t value) { return value < 0; })) return false;
  const Tensor back = integers.cast(dtype).cast(DType::kInt64);
  return std::ranges::equal(values, back.values<std::int64_t>());
}

DType type_among(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.output()) return operand.dtype();
  }
  DType widest = DType::kInvalid;
  for (const Operand& operand : operands) {
    if (!operand.is_plain()) return operand.dtype();
    if (!is_floating(widest) && (widest == DType::kInvalid || operand.dtype() != DType::kInt32))
      widest = operand.dtype();
  }
  return widest;
}

Tensor stack_values(const std::vector<Tensor>& parts) {
  std::vector<std::int64_t> extents = {std::ssize(parts)};
  extents.insert(extents.end(), parts[0].shape().begin(), parts[0].shape().end());
  Tensor all(parts[0].dtype(), extents);
  std::int64_t next = 0;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      fail_value("a list has items of shapes {} and {}", parts[0].shape(), part.shape());
    if (is_host_only(all.dtype())) {
      std::ranges::copy(part.values<std::string>(), all.values<std::string>().begin() + next * part.count());
    } else if (part.count() > 0) {
      std::memcpy(static_cast<char*>(all.data()) + next * part.bytes(), part.data(), part.bytes());
    }
    ++next;
  }
  return all;
}

// The type that an op needs of a value: its argument's, its attribute's or that of the operands that share it.
DType wanted_type(const OpDef& op, const ArgDef& arg, const std::vector<const ArgDef*>& args,
                  const std::vector<Operand>& operands, const Attrs& attrs) {
  if (arg.type_attr.empty()) return arg.dtype;
  if (const auto given = attrs.find(arg.type_attr); given != attrs.end()) {
    const auto* type = std::get_if<DType>(&given->second);
    return type == nullptr ? DType::kInvalid : *type;
  }
  const AttrDef& attr = *find_attr(op, arg.type_attr);
  if (attr_kind_name(attr.kind) != "type") return DType::kInvalid;
  std::vector<Operand> sharing;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (args[i]->type_attr == arg.type_attr) sharing.push_back(operands[i]);
  }
  const DType type = type_among(sharing);
  // An empty list is a shape or a set of axes, if that is what the op takes.
  const auto is_empty_list = [](const Operand& operand) {
    return operand.is_plain() && operand.to_tensor().count() == 0;
  };
  if (is_floating(type) && !attr.allowed_types.empty() && std::ranges::all_of(attr.allowed_types, is_integer) &&
      std::ranges::all_of(sharing, is_empty_list)) {
    return DType::kInt32;
  }
  const bool needs_float = !attr.allowed_types.empty() && std::ranges::all_of(attr.allowed_types, is_floating);
  return needs_float && is_integer(type) && std::ranges::all_of(sharing, &Operand::is_plain) ? DType::kFloat32 : type;
}

}  // namespace

OpScope::OpScope(std::string_view name, std::string_view default_name, const Graph& graph)
    : as_default_(as_default(graph)),
      name_scope_(name_scope(name.empty() ? default_name : name, graph)),
      name_(graph.current_name_scope() + '/') {}

Operand::Operand(Tensor value) : value_(std::make_shared<Tensor>(std::move(value))), is_given_(true) {}

Operand Operand::plain(const Tensor& numbers) {
  const DType dtype = numbers.dtype();
  Operand operand(numbers.cast(is_floating(dtype) ? DType::kFloat64 : is_integer(dtype) ? DType::kInt64 : dtype));
  operand.is_plain_ = true;
  return operand;
}

Operand Operand::literal(bool number) { return plain(number); }
Operand Operand::literal(std::int64_t number) { return plain(number); }
Operand Operand::literal(double number) { return plain(number); }

Operand::Operand(std::initializer_list<Operand> items) {
  if (items.size() == 0) return;
  DType dtype = type_among(items);
  if (std::ranges::any_of(items, [](const Operand& item) { return bool(item.output_); })) {
    *this = apply_op("Pack", items);
    return;
  }
  const bool all_plain = std::ranges::all_of(items, &Operand::is_plain);
  if (all_plain && dtype != DType::kBool) dtype = is_floating(dtype) ? DType::kFloat64 : DType::kInt64;
  std::vector<Tensor> parts;
  for (const Operand& item : items) parts.push_back(item.to_tensor(dtype));
  *this = Operand(stack_values(parts));
  is_plain_ = all_plain;
}

DType Operand::dtype() const {
  if (output_) return output_.dtype();
  if (!is_given_) return DType::kInt32;
  if (!value_ || !value_->has_value()) fail_value("an operand holds no tensor");
  if (is_plain_ && value_->dtype() == DType::kFloat64) return DType::kFloat32;
  return is_plain_ && value_->dtype() == DType::kInt64 && fits(*value_, DType::kInt32) ? DType::kInt32
                                                                                       : value_->dtype();
}

Tensor Operand::to_tensor(DType dtype) const {
  const DType own = this->dtype();
  if (dtype == DType::kInvalid) dtype = own;
  if (output_) fail_type("expected a value, but '{}' has none until a session runs", output_.name());
  if (!is_given_) return Tensor(dtype, Shape{0});
  if (is_plain_ && value_->count() == 0) return Tensor(dtype, value_->shape());
  const DType held = value_->dtype();
  const bool converts =
      is_numeric(held) &&
      (is_floating(dtype) || (is_integer(dtype) && is_integer(held) && fits(value_->cast(DType::kInt64), dtype)));
  if (dtype != held && !converts) fail_type("expected {}, but got {} of type {}", dtype, to_string(*value_, 6), own);
  return value_->cast(dtype);
}

Output Operand::to_output(const Graph& graph, DType dtype, std::string_view name) const {
  if (output_) {
    if (dtype != DType::kInvalid && dtype != output_.dtype()) {
      fail_type("expected {}, but '{}' has type {}", dtype, output_.name(), output_.dtype());
    }
    return output_;
  }
  Tensor value = to_tensor(dtype);
  // The caller may still hold these elements, and write to them.
  if (value_ && value.data() == value_->data()) value = value.clone();
  dtype = value.dtype();
  return graph.add("Const", {}, {{"value", std::move(value)}, {"dtype", dtype}}, name)->output();
}

Graph graph_of(std::initializer_list<Operand> operands) { return graph_among(operands); }

DType common_type(std::initializer_list<Operand> operands) { return type_among(operands); }

Output convert_to_tensor(const Operand& value, DType dtype, std::string_view name) {
  return value.to_output(graph_of({value}), dtype, name);
}

Node* add_op(std::string_view op, const std::vector<Operand>& operands, Attrs attrs, std::string_view name) {
  const Graph graph = graph_among(operands);
  std::vector<Output> inputs;
  for (const Operand& operand : operands) inputs.push_back(operand.output());
  const OpDef* def = find_op(op);
  if (def == nullptr || std::ranges::count(inputs, Output()) == 0) {
    return graph.add(op, std::move(inputs), std::move(attrs), name);
  }
  // Constants are named for their arguments, under the op's name: "add/y".
  const OpScope scope(name, op, graph);
  try {
    const auto args = expand_inputs(*def, attrs, operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (inputs[i]) continue;
      inputs[i] = operands[i].to_output(graph, wanted_type(*def, *args[i], args, operands, attrs), args[i]->name);
    }
  } catch (Error& error) {
    error.attribute_to(op, graph.current_name_scope(), "");
    throw;
  }
  return graph.add(op, std::move(inputs), std::move(attrs), scope.name());
}

Output apply_op(std::string_view op, const std::vector<Operand>& operands, Attrs attrs, std::string_view name) {
  const Node* node = add_op(op, operands, std::move(attrs), name);
  if (node->output_count() == 0) fail_value("{} has no output", op);
  return node->output();
}

}  // namespace headrace
