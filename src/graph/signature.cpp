#include "graph/signature.h"

#include <algorithm>

#include "core/fail.h"

namespace headrace {
namespace {

using Types = std::vector<DType>;

constexpr std::int64_t kMaxListLength = 1 << 24;

bool is_type_list(const OpDef& op, const ArgDef& arg) {
  return !arg.type_attr.empty() && attr_kind_name(find_attr(op, arg.type_attr)->kind) == "types";
}

// How many tensors an argument stands for, if the attributes say.
std::optional<std::int64_t> length_of(const OpDef& op, const ArgDef& arg, const Attrs& attrs) {
  if (arg.count_attr.empty() && !is_type_list(op, arg)) return 1;
  const auto found = attrs.find(arg.count_attr.empty() ? arg.type_attr : arg.count_attr);
  if (found == attrs.end()) return std::nullopt;
  if (const auto* types = std::get_if<Types>(&found->second)) return std::ssize(*types);
  const auto* count = std::get_if<std::int64_t>(&found->second);
  if (count == nullptr) return std::nullopt;
  if (*count < 0 || *count > kMaxListLength) fail_value("attribute '{}' cannot be {}", found->first, *count);
  return *count;
}

// Accepts the spellings that lose nothing: an int for a float, ints for a shape, an empty list for any list.
void coerce(const AttrDef& def, Attr& value) {
  if (value.index() == def.kind) return;
  const std::string_view kind = attr_kind_name(def.kind);
  if (const auto* number = std::get_if<std::int64_t>(&value); number != nullptr && kind == "float") {
    value = static_cast<double>(*number);
  } else if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
    if (kind == "floats") {
      value = std::vector<double>(list->begin(), list->end());
    } else if (kind == "shape") {
      value = PartialShape(*list);
    } else if (list->empty() && kind == "strings") {
      value = std::vector<std::string>();
    } else if (list->empty() && kind == "types") {
      value = Types();
    } else if (list->empty() && kind == "shapes") {
      value = std::vector<PartialShape>();
    }
  }
  if (value.index() != def.kind) {
    fail_type("attribute '{}' takes {}, not {}", def.name, kind, attr_kind_name(value.index()));
  }
}

void check_allowed(const AttrDef& def, DType type) {
  if (size_of(type) == 0) fail_type("attribute '{}' needs an element type", def.name);
  if (def.allowed_types.empty() || std::ranges::find(def.allowed_types, type) != def.allowed_types.end()) return;
  std::string allowed;
  for (const DType each : def.allowed_types) allowed += fmt::format("{}{}", allowed.empty() ? "" : ", ", each);
  fail_type("'{}' cannot be {}; the choices are {}", def.name, type, allowed);
}

void bind_argument(const OpDef& op, const ArgDef& arg, std::span<const Output> inputs, Attrs& attrs) {
  if (!arg.count_attr.empty()) attrs.try_emplace(arg.count_attr, std::int64_t{std::ssize(inputs)});
  const Types* listed = nullptr;
  if (is_type_list(op, arg)) {
    Types types;
    for (const Output& input : inputs) types.push_back(input.dtype());
    listed = &std::get<Types>(attrs.try_emplace(arg.type_attr, std::move(types)).first->second);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Output& input = inputs[i];
    DType wanted = arg.dtype;
    if (listed != nullptr) {
      wanted = listed->at(i);
    } else if (!arg.type_attr.empty()) {
      wanted = std::get<DType>(attrs.try_emplace(arg.type_attr, input.dtype()).first->second);
    }
    if (input.dtype() != wanted) {
      fail_type("input '{}' ({}) has type {}, which does not match {}", arg.name, input.name(), input.dtype(), wanted);
    }
    if (arg.is_ref && !input.is_ref()) fail_type("input '{}' ({}) must be a variable", arg.name, input.name());
  }
}

}  // namespace

const AttrDef* find_attr(const OpDef& op, std::string_view name) {
  const auto found = std::ranges::find(op.attrs, name, &AttrDef::name);
  return found == op.attrs.end() ? nullptr : &*found;
}

std::vector<const ArgDef*> expand_inputs(const OpDef& op, const Attrs& attrs, std::size_t count) {
  std::int64_t fixed = 0;
  std::int64_t open_lists = 0;
  for (const ArgDef& arg : op.inputs) {
    const auto length = length_of(op, arg, attrs);
    fixed += length.value_or(0);
    open_lists += length ? 0 : 1;
  }
  // Lists whose length is not given share the remaining inputs equally.
  const std::int64_t spare = static_cast<std::int64_t>(count) - fixed;
  if (spare < 0 || (open_lists == 0 ? spare : spare % open_lists) != 0) {
    fail_type("it takes {}{} inputs, not {}", open_lists > 0 ? "lists and " : "", fixed, count);
  }
  std::vector<const ArgDef*> defs;
  defs.reserve(count);
  for (const ArgDef& arg : op.inputs) {
    const auto length = length_of(op, arg, attrs);
    defs.insert(defs.end(), length ? *length : spare / open_lists, &arg);
  }
  return defs;
}

const ArgDef& input_def(const Node& node, int index) {
  std::int64_t end = 0;
  for (const ArgDef& arg : node.op().inputs) {
    end += *length_of(node.op(), arg, node.attrs());
    if (index >= 0 && index < end) return arg;
  }
  fail(Code::kOutOfRange, "'{}' has no input {}", node.name(), index);
}

void complete_attrs(const OpDef& op, const std::vector<Output>& inputs, Attrs& attrs) {
  for (auto& [name, value] : attrs) {
    if (const AttrDef* def = find_attr(op, name)) {
      coerce(*def, value);
    } else if (!name.starts_with('_')) {
      fail_type("it has no attribute '{}'", name);
    }
  }
  const auto defs = expand_inputs(op, attrs, inputs.size());
  std::size_t first = 0;
  for (const ArgDef& arg : op.inputs) {
    const auto length = static_cast<std::size_t>(std::ranges::count(defs, &arg));
    bind_argument(op, arg, std::span(inputs).subspan(first, length), attrs);
    first += length;
  }
  for (const AttrDef& def : op.attrs) {
    auto found = attrs.find(def.name);
    if (found == attrs.end()) {
      if (!def.default_value) fail_type("attribute '{}' is missing", def.name);
      found = attrs.emplace(def.name, *def.default_value).first;
    }
    if (const auto* type = std::get_if<DType>(&found->second)) check_allowed(def, *type);
    if (const auto* types = std::get_if<Types>(&found->second)) {
      for (const DType type : *types) check_allowed(def, type);
    }
  }
}

std::vector<OutputType> declared_outputs(const OpDef& op, const Attrs& attrs) {
  std::vector<OutputType> outputs;
  for (const ArgDef& arg : op.outputs) {
    const Attr* type = arg.type_attr.empty() ? nullptr : &attrs.find(arg.type_attr)->second;
    const Types* listed = std::get_if<Types>(type);
    for (std::int64_t i = 0, length = *length_of(op, arg, attrs); i < length; ++i) {
      const DType dtype = listed != nullptr ? listed->at(i) : type != nullptr ? std::get<DType>(*type) : arg.dtype;
      outputs.push_back({.dtype = dtype, .is_ref = arg.is_ref});
    }
  }
  return outputs;
}

}  // namespace headrace
