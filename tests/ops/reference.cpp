#include "reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace headrace::reference {

bool Array::contains(const Index& index) const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) return false;
  }
  return true;
}

std::size_t Array::offset(const Index& index) const {
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    offset = offset * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - rank() + axis]);
  }
  return offset;
}

Array array_of(const Tensor& tensor) {
  return {{tensor.shape().begin(), tensor.shape().end()}, tensor.cast(DType::kFloat64).to_vector<double>()};
}

std::vector<Index> indices(const Ints& shape) {
  std::vector<Index> all(Shape(shape).count(), shape);
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    for (std::int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--]) {
      all[i][axis] = rest % shape[axis];
    }
  }
  return all;
}

Array tabulate(const Ints& shape, const std::function<double(const Index&)>& element) {
  Array result{shape};
  for (const Index& index : indices(shape)) result.values.push_back(element(index));
  return result;
}

Ints broadcast_shape(const Arrays& arrays) {
  Ints shape;
  for (const Array& array : arrays) {
    while (shape.size() < array.shape.size()) shape.insert(shape.begin(), 1);
    for (int axis = 0; axis < array.rank(); ++axis) {
      if (array.shape[axis] != 1) shape[shape.size() - array.rank() + axis] = array.shape[axis];
    }
  }
  return shape;
}

Array combine(const Array& x, const Array& y, double (*function)(double, double)) {
  return tabulate(broadcast_shape({x, y}), [&](const Index& i) { return function(x[i], y[i]); });
}

Array fold(const Array& x, const Ints& axes, double start, double (*function)(double, double)) {
  Ints shape = x.shape;
  for (const std::int64_t axis : axes) shape[(axis + x.rank()) % x.rank()] = 1;
  Array result{shape, std::vector<double>(Shape(shape).count(), start)};
  for (const Index& i : indices(x.shape)) result[i] = function(result[i], x[i]);
  return result;
}

Array sum(const Array& x, const Ints& axes) {
  return fold(x, axes, 0, [](double a, double b) { return a + b; });
}

Array log_softmax(const Array& x, std::int64_t axis) {
  const Array totals = fold(x, {axis}, 0, [](double total, double logit) { return total + std::exp(logit); });
  return combine(x, totals, [](double logit, double total) { return logit - std::log(total); });
}

Array transposed(const Array& x, const Ints& order) {
  Ints shape;
  for (const std::int64_t axis : order) shape.push_back(x.shape[axis]);
  return tabulate(shape, [&](const Index& i) {
    Index from(i.size());
    for (std::size_t axis = 0; axis < i.size(); ++axis) from[order[axis]] = i[axis];
    return x[from];
  });
}

Array product(const Array& a, const Array& b) {
  Ints shape = broadcast_shape({{{a.shape.begin(), a.shape.end() - 2}}, {{b.shape.begin(), b.shape.end() - 2}}});
  shape.insert(shape.end(), {a.shape[a.rank() - 2], b.shape.back()});
  return tabulate(shape, [&](const Index& i) {
    Index left = i;
    Index right = i;
    double total = 0;
    for (std::int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right[i.size() - 2] = k;
      total += a[left] * b[right];
    }
    return total;
  });
}

Array convolve(const Array& x, const Array& filter, const Sweep& sweep) {
  const std::int64_t depth = filter.shape[2];
  const std::int64_t per_group = filter.shape[3] / (x.shape[3] / depth);
  const auto taps = indices({filter.shape[0], filter.shape[1], depth});
  Index from(4);
  Index weight(4);
  return tabulate({x.shape[0], sweep.output[0], sweep.output[1], filter.shape[3]}, [&](const Index& i) {
    double total = 0;
    for (const Index& tap : taps) {
      from = {i[0], i[1] * sweep.stride[0] + tap[0] * sweep.dilation[0] - sweep.before[0],
              i[2] * sweep.stride[1] + tap[1] * sweep.dilation[1] - sweep.before[1], i[3] / per_group * depth + tap[2]};
      weight = {tap[0], tap[1], tap[2], i[3]};
      if (x.contains(from)) total += x[from] * filter[weight];
    }
    return total;
  });
}

std::vector<Index> window(const Array& x, const Index& output, const Ints& size, const Sweep& sweep) {
  std::vector<Index> positions;
  for (const Index& tap : indices(size)) {
    const Index from = {output[0], output[1] * sweep.stride[0] + tap[0] - sweep.before[0],
                        output[2] * sweep.stride[1] + tap[1] - sweep.before[1], output[3]};
    if (x.contains(from)) positions.push_back(from);
  }
  return positions;
}

Array adjoint(const Ints& shape, const std::function<Array(const Array&)>& linear, const Array& dy) {
  return tabulate(shape, [&](const Index& i) {
    Array unit{shape, std::vector<double>(Shape(shape).count())};
    unit[i] = 1;
    return std::inner_product(dy.values.begin(), dy.values.end(), linear(unit).values.data(), 0.0);
  });
}

}  // namespace headrace::reference
