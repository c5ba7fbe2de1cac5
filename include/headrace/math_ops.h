#pragma once

#include <string_view>
#include <vector>

#include "headrace/operand.h"

// Arithmetic. The functions follow TensorFlow's of the same names, and operands broadcast as in NumPy.
namespace headrace {

inline Output negative(const Operand& x, std::string_view name = {}) { return apply_op("Neg", {x}, {}, name); }
inline Output abs(const Operand& x, std::string_view name = {}) { return apply_op("Abs", {x}, {}, name); }
inline Output sign(const Operand& x, std::string_view name = {}) { return apply_op("Sign", {x}, {}, name); }
inline Output square(const Operand& x, std::string_view name = {}) { return apply_op("Square", {x}, {}, name); }
inline Output reciprocal(const Operand& x, std::string_view name = {}) { return apply_op("Reciprocal", {x}, {}, name); }
inline Output sqrt(const Operand& x, std::string_view name = {}) { return apply_op("Sqrt", {x}, {}, name); }
inline Output rsqrt(const Operand& x, std::string_view name = {}) { return apply_op("Rsqrt", {x}, {}, name); }
inline Output exp(const Operand& x, std::string_view name = {}) { return apply_op("Exp", {x}, {}, name); }
inline Output expm1(const Operand& x, std::string_view name = {}) { return apply_op("Expm1", {x}, {}, name); }
inline Output log(const Operand& x, std::string_view name = {}) { return apply_op("Log", {x}, {}, name); }
inline Output log1p(const Operand& x, std::string_view name = {}) { return apply_op("Log1p", {x}, {}, name); }
inline Output tanh(const Operand& x, std::string_view name = {}) { return apply_op("Tanh", {x}, {}, name); }
inline Output sigmoid(const Operand& x, std::string_view name = {}) { return apply_op("Sigmoid", {x}, {}, name); }
inline Output sin(const Operand& x, std::string_view name = {}) { return apply_op("Sin", {x}, {}, name); }
inline Output cos(const Operand& x, std::string_view name = {}) { return apply_op("Cos", {x}, {}, name); }
inline Output erf(const Operand& x, std::string_view name = {}) { return apply_op("Erf", {x}, {}, name); }
inline Output floor(const Operand& x, std::string_view name = {}) { return apply_op("Floor", {x}, {}, name); }
inline Output ceil(const Operand& x, std::string_view name = {}) { return apply_op("Ceil", {x}, {}, name); }
inline Output round(const Operand& x, std::string_view name = {}) { return apply_op("Round", {x}, {}, name); }
inline Output is_nan(const Operand& x, std::string_view name = {}) { return apply_op("IsNan", {x}, {}, name); }
inline Output is_inf(const Operand& x, std::string_view name = {}) { return apply_op("IsInf", {x}, {}, name); }
inline Output is_finite(const Operand& x, std::string_view name = {}) { return apply_op("IsFinite", {x}, {}, name); }
inline Output logical_not(const Operand& x, std::string_view name = {}) {
  return apply_op("LogicalNot", {x}, {}, name);
}

inline Output add(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Add", {x, y}, {}, name);
}
inline Output subtract(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Sub", {x, y}, {}, name);
}
inline Output multiply(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Mul", {x, y}, {}, name);
}
inline Output floordiv(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("FloorDiv", {x, y}, {}, name);
}
inline Output floormod(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("FloorMod", {x, y}, {}, name);
}
inline Output pow(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Pow", {x, y}, {}, name);
}
inline Output maximum(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Maximum", {x, y}, {}, name);
}
inline Output minimum(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Minimum", {x, y}, {}, name);
}
inline Output squared_difference(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("SquaredDifference", {x, y}, {}, name);
}
inline Output equal(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Equal", {x, y}, {}, name);
}
inline Output not_equal(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("NotEqual", {x, y}, {}, name);
}
inline Output less(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Less", {x, y}, {}, name);
}
inline Output less_equal(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("LessEqual", {x, y}, {}, name);
}
inline Output greater(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("Greater", {x, y}, {}, name);
}
inline Output greater_equal(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("GreaterEqual", {x, y}, {}, name);
}
inline Output logical_and(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("LogicalAnd", {x, y}, {}, name);
}
inline Output logical_or(const Operand& x, const Operand& y, std::string_view name = {}) {
  return apply_op("LogicalOr", {x, y}, {}, name);
}
// Python's `/`: integers are converted to floats first.
Output truediv(const Operand& x, const Operand& y, std::string_view name = {});

inline Output operator-(const Operand& x) { return negative(x); }
inline Output operator+(const Operand& x, const Operand& y) { return add(x, y, "add"); }
inline Output operator-(const Operand& x, const Operand& y) { return subtract(x, y, "sub"); }
inline Output operator*(const Operand& x, const Operand& y) { return multiply(x, y, "mul"); }
inline Output operator/(const Operand& x, const Operand& y) { return truediv(x, y); }
inline Output operator%(const Operand& x, const Operand& y) { return floormod(x, y, "mod"); }
// As in Python, == compares the handles: use equal() for the elements.
inline Output operator<(const Operand& x, const Operand& y) { return less(x, y); }
inline Output operator<=(const Operand& x, const Operand& y) { return less_equal(x, y); }
inline Output operator>(const Operand& x, const Operand& y) { return greater(x, y); }
inline Output operator>=(const Operand& x, const Operand& y) { return greater_equal(x, y); }

// Adds nothing if x already has the type.
Output cast(const Operand& x, DType dtype, std::string_view name = {});
// x where the condition holds, else y.
Output select(const Operand& condition, const Operand& x, const Operand& y, std::string_view name = {});
Output clip_by_value(const Operand& x, const Operand& low, const Operand& high, std::string_view name = {});
Output add_n(const std::vector<Output>& values, std::string_view name = {});
// Multiplies the last two axes; the others broadcast.
Output matmul(const Operand& a, const Operand& b, bool transpose_a = false, bool transpose_b = false,
              std::string_view name = {});

// With no axis, these reduce all.
Output reduce_sum(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_mean(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_prod(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_max(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_min(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_all(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});
Output reduce_any(const Operand& x, const Operand& axis = {}, bool keep_dims = false, std::string_view name = {});

Output argmax(const Operand& x, const Operand& axis = 0, DType dtype = DType::kInt64, std::string_view name = {});
Output argmin(const Operand& x, const Operand& axis = 0, DType dtype = DType::kInt64, std::string_view name = {});
Output cumsum(const Operand& x, const Operand& axis = 0, bool exclusive = false, bool reverse = false,
              std::string_view name = {});
Output unsorted_segment_sum(const Operand& data, const Operand& segment_ids, const Operand& segment_count,
                            std::string_view name = {});

}  // namespace headrace
