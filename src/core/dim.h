#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fail.h"
#include "headrace/shape.h"

namespace headrace {

class Symbols;

// An integer that may stand for a size that changes between runs.
//
// It always has a value: the one in the run being compiled. Comparisons answer for that value and record a guard,
// so code is written as if sizes were plain numbers, and its outcome is reused for all sizes that pass the guards.
class Dim {
 public:
  Dim(std::int64_t constant = 0) : hint_(constant) {}

  bool is_constant() const { return symbols_ == nullptr; }
  // The value, with a guard that it stays the same. For axes, permutations and the like.
  std::int64_t pin() const;
  // The value, with no guard. For messages only: a decision taken from it would be wrong for other sizes.
  std::int64_t hint() const { return hint_; }
  // True if the two are equal whatever the symbols are. Records nothing.
  bool same_as(const Dim& other) const { return hint_ == other.hint_ && term_ == other.term_; }
  std::size_t hash() const { return static_cast<std::size_t>(hint_) * 31 + static_cast<std::size_t>(term_); }
  // Its value under `values`, which came from Symbols::evaluate.
  std::int64_t in(std::span<const std::int64_t> values) const { return is_constant() ? hint_ : values[term_]; }

  // Arithmetic throws InvalidArgument on overflow. Division rounds down, and % has the divisor's sign.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }
  Dim operator-() const { return *this * -1; }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);
  friend bool operator>(const Dim& a, const Dim& b) { return b < a; }
  friend bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
  friend bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

 private:
  friend class Symbols;

  std::int64_t hint_;
  Symbols* symbols_ = nullptr;
  int term_ = -1;
};

using Dims = std::vector<Dim>;

Dims dims_of(const Shape& shape);
Dim product(std::span<const Dim> dims);
// The present values, as "[2,3]".
std::string to_string(const Dims& dims);
inline std::string to_string(const Dim& dim) { return std::to_string(dim.hint()); }

// The symbols, expressions and guards of one compilation. It must outlive its Dims.
class Symbols {
 public:
  Symbols();
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  // Declares the next input of evaluate(). Values 0 and 1 become constants, since they change how shapes broadcast,
  // and equal extents share a symbol; both are guarded.
  Dim extent(std::int64_t value);
  // Declares the next input of evaluate(): any integer, such as a fed offset.
  Dim integer(std::int64_t value);

  // The value of every expression for these inputs, or nothing if a guard fails. Thread-safe once compilation ends.
  std::optional<std::vector<std::int64_t>> evaluate(std::span<const std::int64_t> inputs) const;

 private:
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);

  struct Table;
  static Table& table_of(const Dim& a, const Dim& b);

  std::unique_ptr<Table> table_;
};

}  // namespace headrace

template <>
struct fmt::formatter<headrace::Dim> : headrace::FormatAsString {};
template <>
struct fmt::formatter<headrace::Dims> : headrace::FormatAsString {};
