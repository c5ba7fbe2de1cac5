#include <map>
#include <mutex>

#include "core/fail.h"
#include "graph/signature.h"

namespace headrace {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, OpDef, std::less<>> ops;
};

Registry& registry() {
  // Never destroyed, since graphs point into it.
  static auto* const instance = new Registry;
  return *instance;
}

void check_arguments(const OpDef& op, const std::vector<ArgDef>& args) {
  const auto has_kind = [&](const std::string& name, std::string_view kind) {
    const AttrDef* attr = find_attr(op, name);
    return attr != nullptr && attr_kind_name(attr->kind) == kind;
  };
  for (const ArgDef& arg : args) {
    const bool typed = arg.type_attr.empty() ? arg.dtype != DType::kInvalid
                                             : has_kind(arg.type_attr, "type") || has_kind(arg.type_attr, "types");
    if (!typed || !(arg.count_attr.empty() || has_kind(arg.count_attr, "int"))) {
      fail_value("argument '{}' of op {} names no attribute that can hold its type or length", arg.name, op.name);
    }
  }
}

}  // namespace

const OpDef& register_op(OpDef op) {
  check_arguments(op, op.inputs);
  check_arguments(op, op.outputs);
  const std::string name = op.name;
  const std::lock_guard lock(registry().mutex);
  const auto [entry, is_new] = registry().ops.try_emplace(name, std::move(op));
  if (!is_new) fail(Code::kAlreadyExists, "an op named {} is already registered", name);
  return entry->second;
}

const OpDef& define_op(std::string_view signature, OpRules rules) {
  OpDef op = parse_signature(signature);
  op.traits = rules.traits;
  op.infer = std::move(rules.infer);
  op.gradient = std::move(rules.gradient);
  op.lower = std::move(rules.lower);
  return register_op(std::move(op));
}

const OpDef* find_op(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : &found->second;
}

std::vector<const OpDef*> registered_ops() {
  const std::lock_guard lock(registry().mutex);
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry().ops) ops.push_back(&op);
  return ops;
}

}  // namespace headrace
