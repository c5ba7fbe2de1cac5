#include <cmath>

#include "cpu/conv/algorithms.h"
#include "cpu/conv/panel_routine.h"
#include "cpu/conv/winograd_tiling.h"

namespace headrace::cpu::conv {
namespace {

constexpr Index kMostSteps = 128;  // Of one micro-kernel call. The transforms magnify the error of a longer sum.
constexpr Index kPointBytes = 448 << 10, kLeastRegionTiles = 28;
constexpr Index kTransformedChannels = 4;
// Weights beyond this size come from memory, which delivers one in the time of several multiply-adds.
constexpr Index kCachedWeightBytes = 1 << 20;
constexpr double kTilesPerCachedWeight = 4, kTilesPerStreamedWeight = 14;

// A packed panel is a matrix [channels, panel width] for each point.
template <class T>
class Winograd final : public PanelRoutine<T> {
  using Base = PanelRoutine<T>;
  using Base::geometry_, Base::panels_, Base::filter_;
  using typename Base::Task;

 public:
  Winograd(const Geometry& g, const FilterView& filter, const WinogradTiling<T>& tiling)
      : Base(g, filter),
        tiling_(tiling),
        pitch_(round_up(g.channels, this->kernels_.lanes)),
        weight_stride_(staggered<T>(g.channels * panels_.width())) {
    const Index points = tiling.shape().points();
    const Index tile = panels_.count() == 1 ? std::max(pitch_, panels_.width()) : pitch_ + panels_.width();
    this->layout_ = {.algorithm = 1 + tiling.index(),
                     .panel_elements = points * weight_stride_,
                     .height = tiling.height(),
                     .width = tiling.width(),
                     .region_cells = std::max(kLeastRegionTiles, kPointBytes / Index{sizeof(T)} / (points * tile))};
  }

 private:
  void pack_panel(const T* weights, Index group, Index panel, Range channels, T* packed) const override {
    const Index width = panels_.width(), taps = geometry_.y.taps, tap = staggered<T>(kTransformedChannels * width);
    const Buffer<T> gathered(taps * taps * tap);
    for (Index first = channels.begin; first < channels.end; first += kTransformedChannels) {
      const Range some{first, std::min(channels.end, first + kTransformedChannels)};
      this->gather_weights(weights, group, panel, some, {gathered.data(), taps * tap, tap});
      tiling_.transforms().filter_to_points({{gathered.data(), taps * tap, tap}, width},
                                            tiling_.at_points(packed + first * width, weight_stride_, width),
                                            some.size(), width);
    }
  }

  void run_task(const Task& task) const override {
    const Index tiles = task.region.cells(), points = tiling_.shape().points(), width = panels_.width();
    // With one panel, each point's products take the place of the inputs of the point before, which are still in cache.
    const bool in_place = task.panels.size() == 1;
    const Index input_stride = staggered<T>(tiles * (in_place ? std::max(pitch_, width) : pitch_));
    const Index product_stride = in_place ? input_stride : staggered<T>(tiles * width);
    const Index product_room = in_place ? product_stride : points * product_stride;
    const Buffer<T> buffer(product_room + points * input_stride);
    T *products = buffer.data(), *inputs = products + product_room;

    const Index channel = task.group * geometry_.channels;
    tiling_.transform_input(task.input, task.region, {channel, channel + geometry_.channels},
                            tiling_.at_points(inputs, input_stride, pitch_));
    this->for_each_panel(task, [&](Index panel, const T* weights) {
      const Index run = round_up(panels_[panel].size(), this->kernels_.lanes);
      for (Index point = 0; point < points; ++point) {
        multiply_point(inputs + point * input_stride, weights + point * weight_stride_,
                       products + point * product_stride, tiles, run);
      }
      write_outputs(task, panels_[panel], tiling_.template at_points<const T>(products, product_stride, run));
    });
  }

  void multiply_point(const T* inputs, const T* weights, T* products, Index tiles, Index run) const {
    Term term{};
    Lookahead lookahead;
    MicroProduct product{.a_row_stride = pitch_,
                         .b_k_stride = panels_.width(),
                         .c_row_stride = run,
                         .terms = &term,
                         .term_count = 1,
                         .columns = static_cast<int>(run),
                         .lookahead = &lookahead};
    for (Index first = 0; first < geometry_.channels; first += kMostSteps) {
      term = {first, first * panels_.width(), std::min(kMostSteps, geometry_.channels - first)};
      product.accumulate = first > 0;
      lookahead = this->weights_ahead(weights + (first + term.k) * panels_.width(), term.k, tiles);
      this->kernels_.multiply(product, inputs, weights, products, tiles);
    }
  }

  void write_outputs(const Task& task, Range filters, Tiles<const T> products) const {
    const Geometry& g = geometry_;
    const Region& region = task.region;
    const WinogradShape& shape = tiling_.shape();
    const Index tiles = region.columns.size(), run = products.stride, line = tiles * shape.width * run;
    const Index left = region.columns.begin * shape.width, width = std::min(tiles * shape.width, g.x.output - left);
    const Range columns{task.group * g.filters + filters.begin, task.group * g.filters + filters.end};
    const Buffer<T> buffer(shape.height * line);
    const Grid<T> outputs{buffer.data(), line, run};
    for (Index image = region.images.begin; image < region.images.end; ++image) {
      for (Index row = region.rows.begin; row < region.rows.end; ++row, products.first.data += tiles * run) {
        const Index top = row * shape.height, height = std::min<Index>(shape.height, g.y.output - top);
        if (!tiling_.transforms().points_to_output(products, {outputs, shape.width * run}, tiles, run)) {
          repair(task, {{image, image + 1}, {top, top + height}, {left, left + width}}, filters, outputs);
        }
        const Index adjacent = line == g.x.output * run && width == g.x.output ? height : 1;
        for (Index i = 0; i < height; i += adjacent) {
          const Index pixel = g.output_pixel(image, top + i, left);
          task.output.write(outputs.at(i, 0).data, run, {pixel, pixel + adjacent * width}, columns);
        }
      }
    }
  }

  // The transforms spread an infinity or NaN over its tile, and may overflow on their own. So each output that is not
  // finite is summed again directly.
  void repair(const Task& task, const Region& pixels, Range filters, const Grid<T>& outputs) const {
    for (Index row = 0; row < pixels.rows.size(); ++row) {
      for (Index column = 0; column < pixels.columns.size(); ++column) {
        T* values = outputs.at(row, column).data;
        for (Index i = 0; i < filters.size(); ++i) {
          if (std::isfinite(values[i])) continue;
          values[i] = direct_sum(task, pixels.images.begin, pixels.rows.begin + row, pixels.columns.begin + column,
                                 filters.begin + i);
        }
      }
    }
  }

  T direct_sum(const Task& task, Index image, Index row, Index column, Index filter) const {
    const Geometry& g = geometry_;
    const Range rows = g.y.taps_at(row), columns = g.x.taps_at(column);
    const T* weights =
        task.weights + filter_.offset + task.group * filter_.group_stride + filter * filter_.filter_stride;
    double sum = 0;
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = columns.begin; j < columns.end; ++j) {
        const T* x = task.input + g.input_offset(image, g.y.position(row, i), g.x.position(column, j));
        const T* w = weights + i * filter_.row_stride + j * filter_.column_stride;
        // Stopping at a NaN keeps a network that has diverged from crawling.
        for (Index c = 0; c < g.channels && !std::isnan(sum); ++c) {
          sum += x[task.group * g.channels + c] * w[c * filter_.channel_stride];
        }
      }
    }
    return static_cast<T>(sum);
  }

  WinogradTiling<T> tiling_;
  Index pitch_, weight_stride_;
};

}  // namespace

template <class T>
RoutinePtr make_winograd(const Geometry& geometry, const FilterView& filter) {
  const bool cached = geometry.weight_count() * Index{sizeof(T)} <= kCachedWeightBytes;
  const auto tiling = WinogradTiling<T>::choose(geometry, cached ? kTilesPerCachedWeight : kTilesPerStreamedWeight);
  return tiling ? std::make_unique<Winograd<T>>(geometry, filter, *tiling) : nullptr;
}

template RoutinePtr make_winograd<float>(const Geometry&, const FilterView&);
template RoutinePtr make_winograd<double>(const Geometry&, const FilterView&);

}  // namespace headrace::cpu::conv
