#pragma once

#include <functional>
#include <vector>

#include "headrace/tensor.h"

// Naive float64 arrays, for saying what an op should compute.
namespace headrace::reference {

using Ints = std::vector<std::int64_t>;
using Index = Ints;

struct Array {
  Ints shape;
  std::vector<double> values;

  int rank() const { return static_cast<int>(shape.size()); }
  // The index may have more axes, and any position along an axis of 1, as when broadcasting.
  double& operator[](const Index& index) { return values.at(offset(index)); }
  double operator[](const Index& index) const { return values.at(offset(index)); }
  bool contains(const Index& index) const;
  std::size_t offset(const Index& index) const;
};

using Arrays = std::vector<Array>;

Array array_of(const Tensor& tensor);
// Every index of a shape, in row-major order.
std::vector<Index> indices(const Ints& shape);
Array tabulate(const Ints& shape, const std::function<double(const Index&)>& element);
Ints broadcast_shape(const Arrays& arrays);
Array combine(const Array& x, const Array& y, double (*function)(double, double));
// Folds the axes in the list, each of which is left with an extent of 1.
Array fold(const Array& x, const Ints& axes, double start, double (*function)(double, double));
Array sum(const Array& x, const Ints& axes);
Array log_softmax(const Array& x, std::int64_t axis);
Array transposed(const Array& x, const Ints& order);
Array product(const Array& a, const Array& b);

// How a window moves over an NHWC image. Each list is for the height and the width.
struct Sweep {
  Ints output, stride, before, dilation = {1, 1};
};

// With a filter whose depth is that of one group.
Array convolve(const Array& x, const Array& filter, const Sweep& sweep);
// The positions in x that lie under one output element's window.
std::vector<Index> window(const Array& x, const Index& output, const Ints& size, const Sweep& sweep);
// The transpose of a linear function of arrays of `shape`, applied to dy.
Array adjoint(const Ints& shape, const std::function<Array(const Array&)>& linear, const Array& dy);

}  // namespace headrace::reference
