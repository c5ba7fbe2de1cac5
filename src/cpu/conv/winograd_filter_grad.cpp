#include <atomic>

#include "cpu/conv/panel_routine.h"
#include "cpu/conv/sliced_sum.h"
#include "cpu/conv/winograd_tiling.h"

namespace headrace::cpu::conv {
namespace {

constexpr Index kBlockChannels = 64, kRegionTiles = 32;
constexpr double kTilesPerWeight = 24;  // What taking a point's sum back to the filter costs, in multiply-adds.

// At each point, a block of the gradient is the product of the transposed inputs and dy, summed over all tiles.
template <class T>
class WinogradFilterGrad final : public Routine {
 public:
  WinogradFilterGrad(const Geometry& g, const WinogradTiling<T>& tiling)
      : geometry_(g),
        tiling_(tiling),
        panels_(g.filters, kernels_),
        blocks_(ceil_div(g.channels, kBlockChannels)),
        regions_(g.batch, tiling.height(), tiling.width(), kRegionTiles),
        sum_(g, regions_, parts()) {}

  void run(const Call& call) const override {
    std::atomic<bool> finite = true;
    sum_.run(workers_for(geometry_, call.workers), parts(), static_cast<T*>(call.operands[2]),
             [&](Range slice, Index part, T* gradient) {
               if (finite && !compute_part(call, slice, part, gradient)) finite = false;
             });
    // The transforms spread an infinity or NaN over all taps, and may overflow on their own.
    if (!finite) make_direct_filter_grad<T>(geometry_)->run(call);
  }

 private:
  Index parts() const { return geometry_.groups * blocks_ * panels_.count(); }

  // Returns whether it is finite.
  bool compute_part(const Call& call, Range slice, Index part, T* gradient) const {
    const Geometry& g = geometry_;
    const Index group = part / (blocks_ * panels_.count()), block = part / panels_.count() % blocks_;
    const Range channels{block * kBlockChannels, std::min(g.channels, (block + 1) * kBlockChannels)};
    const Range panel = panels_[part % panels_.count()];
    const Range filters{group * g.filters + panel.begin, group * g.filters + panel.end};
    const Index pitch = round_up(channels.size(), kernels_.lanes), run = round_up(filters.size(), kernels_.lanes);
    const Index points = tiling_.shape().points(), sum_stride = staggered<T>(channels.size() * run);
    const Buffer<T> sums(points * sum_stride);

    for (Index i = slice.begin; i < slice.end; ++i) {
      const Region region = regions_[i];
      const Index x_stride = staggered<T>(region.cells() * pitch), dy_stride = staggered<T>(region.cells() * run);
      const Buffer<T> x(points * x_stride), dy(points * dy_stride);
      tiling_.transform_input(static_cast<const T*>(call.operands[0]), region,
                              {group * g.channels + channels.begin, group * g.channels + channels.end},
                              tiling_.at_points(x.data(), x_stride, pitch));
      tiling_.transform_output(static_cast<const T*>(call.operands[1]), region, filters,
                               tiling_.at_points(dy.data(), dy_stride, run));
      const Term term{0, 0, region.cells()};
      const MicroProduct product{.a_row_stride = 1,
                                 .a_k_stride = pitch,
                                 .b_k_stride = run,
                                 .c_row_stride = run,
                                 .terms = &term,
                                 .term_count = 1,
                                 .columns = static_cast<int>(run),
                                 .accumulate = i > slice.begin};
      for (Index point = 0; point < points; ++point) {
        kernels_.multiply(product, x.data() + point * x_stride, dy.data() + point * dy_stride,
                          sums.data() + point * sum_stride, channels.size());
      }
    }

    const FilterView filter = FilterView::dense(g);
    const Index taps = g.y.taps;
    const Buffer<T> weights(taps * taps * run);
    for (Index c = 0; c < channels.size(); ++c) {
      if (!tiling_.transforms().points_to_filter(
              tiling_.template at_points<const T>(sums.data() + c * run, sum_stride, 0),
              {{weights.data(), taps * run, run}}, 1, run)) {
        return false;
      }
      T* target = gradient + (channels.begin + c) * filter.channel_stride + filters.begin;
      loops<T>().copy({weights.data(), 0, run}, {target, 0, filter.column_stride}, 1, taps * taps, filters.size());
    }
    return true;
  }

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  Geometry geometry_;
  WinogradTiling<T> tiling_;
  Panels panels_;
  Index blocks_;
  Regions regions_;
  SlicedSum<T> sum_;
};

}  // namespace

template <class T>
RoutinePtr make_winograd_filter_grad(const Geometry& geometry) {
  const auto tiling = WinogradTiling<T>::choose(geometry, kTilesPerWeight / static_cast<double>(geometry.batch));
  return tiling ? std::make_unique<WinogradFilterGrad<T>>(geometry, *tiling) : nullptr;
}

template RoutinePtr make_winograd_filter_grad<float>(const Geometry&);
template RoutinePtr make_winograd_filter_grad<double>(const Geometry&);

}  // namespace headrace::cpu::conv
