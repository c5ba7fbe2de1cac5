#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "graph/signature.h"

namespace headrace {
namespace {

// In the order of Attr's alternatives.
constexpr std::array<std::string_view, std::variant_size_v<Attr>> kKindNames = {
    "int",  "float",  "bool",    "string", "type",   "shape", "tensor",
    "ints", "floats", "strings", "types",  "shapes", "block"};

// The dtypes that a word such as "int32" or "floating" stands for.
std::vector<DType> types_named(std::string_view word) {
  std::vector<DType> types;
  for (int number = 1; number <= static_cast<int>(DType::kUInt64); ++number) {
    const auto type = static_cast<DType>(number);
    if ((size_of(type) > 0 && word == name_of(type)) || (word == "floating" && is_floating(type)) ||
        (word == "integer" && is_integer(type)) || (word == "numeric" && is_numeric(type)) ||
        (word == "index" && (type == DType::kInt32 || type == DType::kInt64))) {
      types.push_back(type);
    }
  }
  return types;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  OpDef parse() {
    OpDef op;
    op.name = word();
    op.inputs = arguments();
    if (accept("->")) op.outputs = arguments();
    if (accept("{")) {
      do op.attrs.push_back(attribute());
      while (accept(";"));
      expect("}");
    }
    skip_spaces();
    if (!rest_.empty()) reject("the end");
    return op;
  }

 private:
  [[noreturn]] void reject(std::string_view wanted) const {
    fail_value("in the signature \"{}\", expected {} at \"{}\"", text_, wanted, rest_);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(token);
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view word() {
    skip_spaces();
    const auto end = std::ranges::find_if(rest_, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    if (end == rest_.begin()) reject("a name");
    return take(end - rest_.begin());
  }

  template <class T>
  T number() {
    skip_spaces();
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) reject("a number");
    take(end - rest_.data());
    return value;
  }

  std::string quoted() {
    expect("'");
    std::string text(take(rest_.find('\'')));
    expect("'");
    return text;
  }

  DType dtype() {
    const auto types = types_named(word());
    if (types.size() != 1) reject("a dtype");
    return types[0];
  }

  template <class T>
  std::vector<T> list(T (Parser::*item)(), std::string_view open = "[", std::string_view close = "]") {
    std::vector<T> items;
    expect(open);
    while (!accept(close)) {
      if (!items.empty()) expect(",");
      items.push_back((this->*item)());
    }
    return items;
  }

  PartialShape shape() {
    return accept("unknown") ? PartialShape::unknown() : PartialShape(list(&Parser::number<std::int64_t>));
  }

  std::vector<ArgDef> arguments() { return list(&Parser::argument, "(", ")"); }

  ArgDef argument() {
    ArgDef arg;
    arg.name = word();
    expect(":");
    arg.is_ref = accept("ref ");
    arg.is_static = accept("static ");
    std::string_view type = word();
    if (accept("*")) arg.count_attr = std::exchange(type, word());
    if (const auto types = types_named(type); types.size() == 1) {
      arg.dtype = types[0];
    } else {
      arg.type_attr = type;
    }
    return arg;
  }

  AttrDef attribute() {
    AttrDef attr;
    attr.name = word();
    expect(":");
    std::string_view kind = word();
    if (std::ranges::find(kKindNames, kind) == kKindNames.end() || rest_.starts_with('|')) {
      for (;; kind = word()) {
        const auto types = types_named(kind);
        if (types.empty()) reject("a kind of attribute");
        attr.allowed_types.insert(attr.allowed_types.end(), types.begin(), types.end());
        if (!accept("|")) break;
      }
      kind = "type";
    }
    attr.kind = std::ranges::find(kKindNames, kind) - kKindNames.begin();
    if (accept("=")) attr.default_value = value(kind);
    return attr;
  }

  Attr value(std::string_view kind) {
    if (kind == "int") return number<std::int64_t>();
    if (kind == "float") return number<double>();
    if (kind == "bool" && accept("true")) return true;
    if (kind == "bool" && accept("false")) return false;
    if (kind == "string") return quoted();
    if (kind == "type") return dtype();
    if (kind == "shape") return shape();
    if (kind == "ints") return list(&Parser::number<std::int64_t>);
    if (kind == "floats") return list(&Parser::number<double>);
    if (kind == "strings") return list(&Parser::quoted);
    if (kind == "types") return list(&Parser::dtype);
    if (kind == "shapes") return list(&Parser::shape);
    reject("a default of the attribute's kind");
  }

  std::string_view text_, rest_;
};

}  // namespace

OpDef parse_signature(std::string_view signature) { return Parser(signature).parse(); }

std::string_view attr_kind_name(std::size_t kind) { return kKindNames.at(kind); }

}  // namespace headrace
