#include "core/dim.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace headrace {
namespace {

using Monomial = std::vector<int>;                    // Sorted terms, each an input or a quotient.
using Polynomial = std::map<Monomial, std::int64_t>;  // No coefficient is 0.

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail_value("a size overflows: {} + {}", a, b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail_value("a size overflows: {} * {}", a, b);
  return result;
}

bool can_divide(std::int64_t a, std::int64_t b) { return b != 0 && (b != -1 || a != INT64_MIN); }
std::int64_t floor_divide(std::int64_t a, std::int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

void accumulate(Polynomial& sum, const Monomial& monomial, std::int64_t coefficient) {
  std::int64_t& entry = sum[monomial];
  entry = checked_add(entry, coefficient);
  if (entry == 0) sum.erase(monomial);
}

std::optional<Polynomial> exact_quotient(const Polynomial& a, const Polynomial& b) {
  if (b.size() != 1) return std::nullopt;
  const auto& [divisor, scale] = *b.begin();
  Polynomial quotient;
  for (const auto& [monomial, coefficient] : a) {
    if (!can_divide(coefficient, scale) || coefficient % scale != 0 ||
        !std::includes(monomial.begin(), monomial.end(), divisor.begin(), divisor.end())) {
      return std::nullopt;
    }
    Monomial rest;
    std::set_difference(monomial.begin(), monomial.end(), divisor.begin(), divisor.end(), std::back_inserter(rest));
    quotient[rest] = coefficient / scale;
  }
  return quotient;
}

// The signs that a term may have.
enum Sign : unsigned { kNegative = 1, kZero = 2, kPositive = 4, kAnySign = 7 };
unsigned sign_of(std::int64_t value) { return value < 0 ? kNegative : value == 0 ? kZero : kPositive; }

}  // namespace

// Terms refer only to earlier ones, and equal polynomials are one term.
struct Symbols::Table {
  struct Term {
    Polynomial polynomial;  // An input or a quotient is its own only monomial.
    int input = -1;
    std::optional<std::pair<Dim, Dim>> quotient;
    unsigned signs = kAnySign;
  };

  Polynomial expand(const Dim& dim) const {
    if (!dim.is_constant()) return terms[dim.term_].polynomial;
    return dim.hint_ == 0 ? Polynomial{} : Polynomial{{{}, dim.hint_}};
  }

  Dim intern(Polynomial polynomial, std::int64_t hint) {
    Dim dim(hint);
    if (polynomial.empty() || polynomial.rbegin()->first.empty()) return dim;
    const auto [entry, added] = index.try_emplace(polynomial, static_cast<int>(terms.size()));
    if (added) terms.push_back({std::move(polynomial)});
    dim.symbols_ = owner;
    dim.term_ = entry->second;
    return dim;
  }

  Dim add_atom(std::int64_t hint) { return intern({{{static_cast<int>(terms.size())}, 1}}, hint); }

  // Whether `dim` has one of the signs, with a guard that the answer stays.
  bool has_sign(const Dim& dim, unsigned signs) {
    const bool answer = (sign_of(dim.hint_) & signs) != 0;
    if (!dim.is_constant()) terms[dim.term_].signs &= answer ? signs : ~signs;
    return answer;
  }

  Symbols* owner = nullptr;
  std::vector<Term> terms;
  std::map<Polynomial, int> index;
  std::map<std::pair<Polynomial, Polynomial>, Dim> quotients;
  std::unordered_map<std::int64_t, Dim> extents;
  int inputs = 0;
};

Symbols::Symbols() : table_(std::make_unique<Table>()) { table_->owner = this; }
Symbols::~Symbols() = default;

Symbols::Table& Symbols::table_of(const Dim& a, const Dim& b) { return *(a.is_constant() ? b : a).symbols_->table_; }

Dim Symbols::integer(std::int64_t value) {
  const Dim dim = table_->add_atom(value);
  table_->terms.back().input = table_->inputs++;
  return dim;
}

Dim Symbols::extent(std::int64_t value) {
  const Dim dim = integer(value);
  if (dim < 2) return dim.pin();
  const Dim& first = table_->extents.try_emplace(value, dim).first->second;
  table_->has_sign(dim - first, kZero);
  return first;
}

std::optional<std::vector<std::int64_t>> Symbols::evaluate(std::span<const std::int64_t> inputs) const {
  if (std::ssize(inputs) != table_->inputs) return std::nullopt;
  std::vector<std::int64_t> values;
  values.reserve(table_->terms.size());
  for (const Table::Term& term : table_->terms) {
    std::int64_t value = 0;
    if (term.input >= 0) {
      value = inputs[term.input];
    } else if (term.quotient) {
      const std::int64_t a = term.quotient->first.in(values), b = term.quotient->second.in(values);
      if (!can_divide(a, b)) return std::nullopt;
      value = floor_divide(a, b);
    } else {
      for (const auto& [monomial, coefficient] : term.polynomial) {
        std::int64_t part = coefficient;
        for (const int factor : monomial) {
          if (__builtin_mul_overflow(part, values[factor], &part)) return std::nullopt;
        }
        if (__builtin_add_overflow(value, part, &value)) return std::nullopt;
      }
    }
    if ((sign_of(value) & term.signs) == 0) return std::nullopt;
    values.push_back(value);
  }
  return values;
}

std::int64_t Dim::pin() const {
  [[maybe_unused]] const bool guarded = *this == hint_;
  return hint_;
}

Dim operator+(const Dim& a, const Dim& b) {
  const std::int64_t hint = checked_add(a.hint(), b.hint());
  if (a.is_constant() && b.is_constant()) return hint;
  if (a.same_as(0)) return b;
  if (b.same_as(0)) return a;
  auto& table = Symbols::table_of(a, b);
  Polynomial sum = table.expand(a);
  for (const auto& [monomial, coefficient] : table.expand(b)) accumulate(sum, monomial, coefficient);
  return table.intern(std::move(sum), hint);
}

Dim operator*(const Dim& a, const Dim& b) {
  const std::int64_t hint = checked_multiply(a.hint(), b.hint());
  if (a.is_constant() && b.is_constant()) return hint;
  if (a.same_as(1)) return b;
  if (b.same_as(1)) return a;
  auto& table = Symbols::table_of(a, b);
  const Polynomial right = table.expand(b);
  Polynomial result;
  for (const auto& [x, x_scale] : table.expand(a)) {
    for (const auto& [y, y_scale] : right) {
      Monomial both;
      std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(both));
      accumulate(result, both, checked_multiply(x_scale, y_scale));
    }
  }
  return table.intern(std::move(result), hint);
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 0 || !can_divide(a.hint(), b.hint())) fail_value("cannot divide the size {} by {}", a, b);
  const std::int64_t hint = floor_divide(a.hint(), b.hint());
  if ((a.is_constant() && b.is_constant()) || a.same_as(b)) return hint;
  auto& table = Symbols::table_of(a, b);
  const std::pair key(table.expand(a), table.expand(b));
  if (auto exact = exact_quotient(key.first, key.second)) return table.intern(std::move(*exact), hint);
  const auto [entry, added] = table.quotients.try_emplace(key);
  if (added) {
    entry->second = table.add_atom(hint);
    table.terms.back().quotient = {a, b};
  }
  return entry->second;
}

bool operator==(const Dim& a, const Dim& b) {
  if ((a.is_constant() && b.is_constant()) || a.same_as(b)) return a.hint() == b.hint();
  return Symbols::table_of(a, b).has_sign(a - b, kZero);
}

bool operator<(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.hint() < b.hint();
  auto& table = Symbols::table_of(a, b);
  // Subtracting the constant side could overflow for a bound such as INT64_MAX, so far bounds are brought near.
  constexpr std::int64_t kFar = std::int64_t{1} << 61;
  const auto is_far = [](const Dim& d) { return d.is_constant() && (d.hint() > kFar || d.hint() < -kFar); };
  if (is_far(a) || is_far(b)) {
    const Dim& symbolic = a.is_constant() ? b : a;
    if (symbolic >= kFar || symbolic <= -kFar) symbolic.pin();
    return a.hint() < b.hint();
  }
  return table.has_sign(a - b, kNegative);
}

Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result *= dim;
  return result;
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (const Dim& dim : dims) text += (text.size() > 1 ? "," : "") + to_string(dim);
  return text + "]";
}

}  // namespace headrace
