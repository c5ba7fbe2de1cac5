#include "headrace/math_ops.h"

#include <numeric>

#include "api/op_scope.h"
#include "core/fail.h"
#include "headrace/array_ops.h"

namespace headrace {
namespace {

Output reduce(std::string_view op, const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  if (axis.is_given()) return apply_op(op, {x, axis}, {{"keep_dims", keep_dims}}, name);
  const Scope in_graph = as_default(graph_of({x}));
  const Output input = convert_to_tensor(x);
  if (input.shape().has_rank()) {
    std::vector<std::int64_t> all(input.shape().rank());
    std::iota(all.begin(), all.end(), 0);
    return reduce(op, input, constant(all), keep_dims, name);
  }
  const Output result = reduce(op, input, range(rank(input)), keep_dims, name);
  if (!keep_dims) result.node->refine_shape(0, {});
  return result;
}

}  // namespace

Output truediv(const Operand& x, const Operand& y, std::string_view name) {
  const DType dtype = common_type({x, y});
  if (!is_integer(dtype)) return apply_op("RealDiv", {x, y}, {}, name.empty() ? "truediv" : name);
  const OpScope scope(name, "truediv", graph_of({x, y}));
  const Output dividend = convert_to_tensor(x, dtype, "x");
  const Output divisor = convert_to_tensor(y, dtype, "y");
  const DType exact = size_of(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
  return apply_op("RealDiv", {cast(dividend, exact), cast(divisor, exact)}, {}, scope.name());
}

Output cast(const Operand& x, DType dtype, std::string_view name) {
  if (x.dtype() == dtype) return convert_to_tensor(x, dtype, name);
  return apply_op("Cast", {x}, {{"DstT", dtype}}, name);
}

Output select(const Operand& condition, const Operand& x, const Operand& y, std::string_view name) {
  return apply_op("SelectV2", {condition, x, y}, {}, name);
}

Output clip_by_value(const Operand& x, const Operand& low, const Operand& high, std::string_view name) {
  const OpScope scope(name, "clip_by_value", graph_of({x, low, high}));
  return maximum(minimum(x, high), low, scope.name());
}

Output add_n(const std::vector<Output>& values, std::string_view name) {
  if (values.empty()) fail_value("add_n needs at least one tensor");
  if (values.size() == 1) return name.empty() ? values[0] : identity(values[0], name);
  return apply_op("AddN", {values.begin(), values.end()}, {}, name);
}

Output matmul(const Operand& a, const Operand& b, bool transpose_a, bool transpose_b, std::string_view name) {
  const auto may_be_batched = [](const Operand& x) {
    const int rank = x.output() ? x.output().shape().rank() : x.to_tensor().rank();
    return rank < 0 || rank > 2;
  };
  if (may_be_batched(a) || may_be_batched(b)) {
    return apply_op("BatchMatMulV2", {a, b}, {{"adj_x", transpose_a}, {"adj_y", transpose_b}},
                    name.empty() ? "MatMul" : name);
  }
  return apply_op("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}}, name);
}

Output reduce_sum(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Sum", x, axis, keep_dims, name);
}

Output reduce_mean(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Mean", x, axis, keep_dims, name);
}

Output reduce_prod(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Prod", x, axis, keep_dims, name);
}

Output reduce_max(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Max", x, axis, keep_dims, name);
}

Output reduce_min(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Min", x, axis, keep_dims, name);
}

Output reduce_all(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("All", x, axis, keep_dims, name);
}

Output reduce_any(const Operand& x, const Operand& axis, bool keep_dims, std::string_view name) {
  return reduce("Any", x, axis, keep_dims, name);
}

Output argmax(const Operand& x, const Operand& axis, DType dtype, std::string_view name) {
  return apply_op("ArgMax", {x, axis}, {{"output_type", dtype}}, name);
}

Output argmin(const Operand& x, const Operand& axis, DType dtype, std::string_view name) {
  return apply_op("ArgMin", {x, axis}, {{"output_type", dtype}}, name);
}

Output cumsum(const Operand& x, const Operand& axis, bool exclusive, bool reverse, std::string_view name) {
  return apply_op("Cumsum", {x, axis}, {{"exclusive", exclusive}, {"reverse", reverse}}, name);
}

Output unsorted_segment_sum(const Operand& data, const Operand& segment_ids, const Operand& segment_count,
                            std::string_view name) {
  return apply_op("UnsortedSegmentSum", {data, segment_ids, segment_count}, {}, name);
}

}  // namespace headrace
