#pragma once

#include <optional>

#include "cpu/conv/output.h"
#include "cpu/conv/winograd_transforms.h"

namespace headrace::cpu::conv {

// A convolution's output, covered with the tiles of one of kWinogradShapes. Regions count tiles.
template <class T>
class WinogradTiling {
 public:
  // The cheapest, if it beats the direct algorithm. Each transformed weight is paid for as if it took part in at least
  // `least_tiles` products for each image, which stands for the time to make or fetch it.
  static std::optional<WinogradTiling> choose(const Geometry& g, double least_tiles) {
    // What a point of one channel or filter costs to transform, store and load, in multiply-adds.
    constexpr double kTransformCost = 8;
    const auto dense = [](const Axis& axis) { return axis.stride == 1 && axis.dilation == 1; };
    if (!dense(g.y) || !dense(g.x) || g.y.taps != g.x.taps) return std::nullopt;
    const Index lanes = micro_kernels<T>().lanes;
    const auto filters = static_cast<double>(round_up(g.filters, lanes));
    const double weights = static_cast<double>(g.channels) * filters;
    const double transforms = kTransformCost * (static_cast<double>(round_up(g.channels, lanes)) + filters);
    double least = static_cast<double>(g.y.output * g.x.output * g.y.taps * g.x.taps) * weights;
    std::optional<WinogradTiling> best;
    for (std::size_t i = 0; i < kWinogradShapes.size(); ++i) {
      if (kWinogradShapes[i].taps != g.y.taps) continue;
      const WinogradTiling tiling(g, i);
      const auto tiles = static_cast<double>(tiling.height() * tiling.width());
      const double cost = tiling.shape().points() * (std::max(tiles, least_tiles) * weights + tiles * transforms);
      if (cost >= least) continue;
      least = cost;
      best = tiling;
    }
    return best;
  }

  Index index() const { return static_cast<Index>(index_); }
  const WinogradShape& shape() const { return kWinogradShapes[index_]; }
  const WinogradTransforms<T>& transforms() const { return *transforms_; }
  Index height() const { return ceil_div(geometry_.y.output, shape().height); }
  Index width() const { return ceil_div(geometry_.x.output, shape().width); }

  // The tiles of an array [points, tiles, pitch] whose points are `point_stride` apart.
  template <class Element>
  Tiles<Element> at_points(Element* data, Index point_stride, Index pitch) const {
    return {{data, shape().point_columns() * point_stride, point_stride}, pitch};
  }

  // Takes some channels of the region's input to the points. The pitch must be whole vectors.
  void transform_input(const T* x, const Region& region, Range channels, const Tiles<T>& points) const {
    const Geometry& g = geometry_;
    transform({x, g.y.input, g.x.input, g.input_depth(), g.y.padding, g.x.padding, shape().taps - 1}, region, channels,
              transforms_->image_to_points, points);
  }

  // Likewise for the gradient of its output.
  void transform_output(const T* dy, const Region& region, Range filters, const Tiles<T>& points) const {
    const Geometry& g = geometry_;
    transform({dy, g.y.output, g.x.output, g.output_depth()}, region, filters, transforms_->output_to_points, points);
  }

 private:
  struct Images {
    const T* data;
    Index height, width, depth;
    Index top = 0, left = 0, overlap = 0;  // The padding, and the pixels that neighbouring tiles share.
  };

  WinogradTiling(const Geometry& geometry, std::size_t index)
      : geometry_(geometry), index_(index), transforms_(&winograd_transforms<T>()[index]) {}

  // Goes through a copy that is padded with zeros to whole tiles and vectors.
  void transform(const Images& images, const Region& region, Range channels,
                 typename WinogradTransforms<T>::Transform to_points, Tiles<T> points) const {
    const Index run = round_up(channels.size(), micro_kernels<T>().lanes), tiles = region.columns.size();
    const Index top = region.rows.begin * shape().height - images.top;
    const Index left = region.columns.begin * shape().width - images.left;
    const Index height = region.rows.size() * shape().height + images.overlap;
    const Index width = tiles * shape().width + images.overlap, line = staggered<T>(width * run);
    const Range rows = inside(top, 1, height, images.height), columns = inside(left, 1, width, images.width);
    const Buffer<T> buffer(height * line);
    const Grid<T> padded{buffer.data(), line, run};
    const Loops<T>& loop = loops<T>();
    if (run > channels.size()) {
      loop.clear(padded, height, 1, width * run);
    } else {
      loop.clear(padded, rows.begin, 1, width * run);
      loop.clear(padded.at(rows.end, 0), height - rows.end, 1, width * run);
      loop.clear(padded.at(rows.begin, 0), rows.size(), 1, columns.begin * run);
      loop.clear(padded.at(rows.begin, columns.end), rows.size(), 1, (width - columns.end) * run);
    }
    const Grid<const T> source{images.data + channels.begin, images.width * images.depth, images.depth};
    for (Index image = region.images.begin; image < region.images.end; ++image) {
      loop.copy(source.at(image * images.height + top + rows.begin, left + columns.begin),
                padded.at(rows.begin, columns.begin), rows.size(), columns.size(), channels.size());
      for (Index row = 0; row < region.rows.size(); ++row, points.first.data += tiles * points.stride) {
        to_points({{padded.at(row * shape().height, 0).data, line, run}, shape().width * run}, points, tiles, run);
      }
    }
  }

  Geometry geometry_;
  std::size_t index_;
  const WinogradTransforms<T>* transforms_;
};

}  // namespace headrace::cpu::conv
