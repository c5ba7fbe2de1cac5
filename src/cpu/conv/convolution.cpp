// Chooses an algorithm for a convolution, from its shapes alone.

#include <array>
#include <numeric>

#include "cpu/conv/algorithms.h"
#include "cpu/conv/output.h"

namespace headrace::cpu {
namespace conv {

template <class T>
RoutinePtr make_forward(const Geometry& geometry, const FilterView& filter) {
  if (geometry.is_depthwise()) return make_depthwise<T>(geometry, filter);
  if (RoutinePtr winograd = make_winograd<T>(geometry, filter)) return winograd;
  return make_direct<T>(geometry, filter);
}

template RoutinePtr make_forward<float>(const Geometry&, const FilterView&);
template RoutinePtr make_forward<double>(const Geometry&, const FilterView&);

namespace {

using ir::KernelKind;

Geometry geometry_of(const ir::Kernel& kernel) {
  const ir::Extents &first = kernel.inputs[0].shape, &second = kernel.inputs[1].shape, &out = kernel.outputs[0].shape;
  const KernelKind kind = kernel.kind();
  const ir::Extents& x = kind == KernelKind::kConvInputGrad ? out : first;
  const ir::Extents& filter = kind == KernelKind::kConvFilterGrad ? out : second;
  const ir::Extents& y = kind == KernelKind::kConv ? out : kind == KernelKind::kConvInputGrad ? first : second;
  const ir::Window& window = kernel.window;
  const auto axis = [&](int i) {
    return Axis{x[i + 1], y[i + 1], filter[i], window.stride[i], window.dilation[i], window.padding[i]};
  };
  const Index groups = x[3] / filter[2];
  return {x[0], axis(0), axis(1), groups, filter[2], filter[3] / groups};
}

// Null unless the convolution is a plain product: its filter is one pixel, or covers the image once.
RoutinePtr make_product(const Geometry& g, KernelKind kind, DType dtype, const RoutineOptions& options) {
  const auto pointwise = [](const Axis& a) {
    return a.taps == 1 && a.stride == 1 && a.padding == 0 && a.output == a.input;
  };
  const auto covering = [](const Axis& a) {
    return a.taps == a.input && a.dilation == 1 && a.padding == 0 && a.output == 1;
  };
  // The latter's input gradient would give an epilogue whole images for rows.
  const bool plain =
      (pointwise(g.y) && pointwise(g.x)) || (covering(g.y) && covering(g.x) && kind != KernelKind::kConvInputGrad);
  if (!plain || g.groups != 1) return nullptr;

  const auto matrix = [&](Index rows, Index columns) {
    return ir::Access{.dtype = dtype, .shape = {rows, columns}, .strides = {columns, 1}};
  };
  const auto transposed = [&](Index rows, Index columns) {
    return ir::Access{.dtype = dtype, .shape = {columns, rows}, .strides = {1, columns}};
  };
  static const auto info = std::make_shared<const ir::KernelInfo>(ir::KernelInfo{.kind = KernelKind::kMatMul});
  const Index m = g.output_pixels(), k = g.y.taps * g.x.taps * g.channels, n = g.filters;
  switch (kind) {
    case KernelKind::kConv:
      return make_matmul({info, {matrix(m, k), matrix(k, n)}, {matrix(m, n)}}, options);
    case KernelKind::kConvInputGrad:
      return make_matmul({info, {matrix(m, n), transposed(k, n)}, {matrix(m, k)}}, options);
    default:
      return make_matmul({info, {transposed(m, k), matrix(m, n)}, {matrix(k, n)}}, options);
  }
}

// A depthwise convolution with a few filters for each channel, done as one with a copy of the channel for each filter.
template <class T>
class ChannelMultiplier final : public Routine {
 public:
  ChannelMultiplier(const Geometry& geometry, KernelKind kind, RoutinePtr depthwise)
      : geometry_(geometry), kind_(kind), depthwise_(std::move(depthwise)) {}

  void run(const Call& call) const override {
    const Index pixels = geometry_.input_pixels(), depth = geometry_.groups, copies = geometry_.filters;
    const Buffer<T> wide(pixels * depth * copies);
    const std::array<void*, 3> widening{nullptr, nullptr, wide.data()};
    std::array<void*, 3> operands{call.operands[0], call.operands[1], call.operands[2]};
    if (kind_ == KernelKind::kConvInputGrad) {
      operands[2] = wide.data();
      depthwise_->run({operands.data(), call.workers});
      Output<T>(call, depth).produce_rows(pixels, call.workers, [&](Range part, T* dx) {
        const T* copy = wide.data() + part.begin * depth * copies;
        for (Index i = 0; i < part.size() * depth; ++i, copy += copies)
          dx[i] = std::accumulate(copy, copy + copies, T{});
      });
      return;
    }
    Output<T>({widening.data()}, depth * copies).produce_rows(pixels, call.workers, [&](Range part, T* copy) {
      const T* x = static_cast<const T*>(call.operands[0]) + part.begin * depth;
      for (Index i = 0; i < part.size() * depth; ++i) std::fill_n(copy + i * copies, copies, x[i]);
    });
    operands[0] = wide.data();
    depthwise_->run({operands.data(), call.workers, nullptr, call.epilogue});
  }

 private:
  Geometry geometry_;
  KernelKind kind_;
  RoutinePtr depthwise_;
};

template <class T>
RoutinePtr make_routine(const Geometry& g, KernelKind kind) {
  if (g.groups > 1 && g.channels == 1 && g.filters > 1 && g.filters < micro_kernels<T>().lanes) {
    return std::make_unique<ChannelMultiplier<T>>(g, kind,
                                                  make_routine<T>({g.batch, g.y, g.x, g.output_depth()}, kind));
  }
  if (kind == KernelKind::kConv) return make_forward<T>(g, FilterView::dense(g));
  if (kind == KernelKind::kConvInputGrad) return make_input_grad<T>(g);
  if (g.is_depthwise()) return make_depthwise_filter_grad<T>(g);
  if (RoutinePtr winograd = make_winograd_filter_grad<T>(g)) return winograd;
  return make_direct_filter_grad<T>(g);
}

}  // namespace
}  // namespace conv

RoutinePtr make_convolution(const ir::Kernel& kernel, const RoutineOptions& options) {
  const conv::Geometry geometry = conv::geometry_of(kernel);
  const DType dtype = kernel.inputs[0].dtype;
  if (RoutinePtr product = conv::make_product(geometry, kernel.kind(), dtype, options)) return product;
  return dtype == DType::kFloat32 ? conv::make_routine<float>(geometry, kernel.kind())
                                  : conv::make_routine<double>(geometry, kernel.kind());
}

}  // namespace headrace::cpu
