// Convolutions with one channel and one filter in each group. Vectors run across the groups, and nothing is packed.

#include "cpu/conv/sliced_sum.h"

namespace headrace::cpu::conv {
namespace {

template <class T>
Regions regions_of(const Geometry& g) {
  return {g.batch, g.y.output, g.x.output, std::max<Index>(Output<T>::kBlockElements / g.groups, 32)};
}

// Calls visit(image, row) for each row of the region.
template <class Visit>
void for_each_row(const Region& region, const Visit& visit) {
  for (Index image = region.images.begin; image < region.images.end; ++image) {
    for (Index row = region.rows.begin; row < region.rows.end; ++row) visit(image, row);
  }
}

template <class T>
class Depthwise final : public Routine {
 public:
  Depthwise(const Geometry& geometry, const FilterView& filter) : geometry_(geometry), filter_(filter) {}

  void run(const Call& call) const override {
    const Geometry& g = geometry_;
    const Regions regions = regions_of<T>(g);
    const Output<T> output(call, g.groups);
    const auto *x = static_cast<const T*>(call.operands[0]), *weights = static_cast<const T*>(call.operands[1]);
    workers_for(g, call.workers).for_each(regions.count(), [&](Index i) {
      const Region region = regions[i];
      const Index pixel = g.output_pixel(region.images.begin, region.rows.begin, region.columns.begin);
      output.produce({pixel, pixel + region.cells()}, {0, g.groups},
                     [&](T* block, Index /*stride*/) { convolve(region, x, weights, block); });
    });
  }

 private:
  void convolve(const Region& region, const T* x, const T* weights, T* block) const {
    const Geometry& g = geometry_;
    const Buffer<Term> terms(g.y.taps);
    MicroProduct product{.a_row_stride = g.x.stride * g.groups,
                         .a_k_stride = g.x.dilation * g.groups,
                         .b_k_stride = filter_.column_stride,
                         .c_row_stride = g.groups,
                         .terms = terms.data(),
                         .columns = static_cast<int>(g.groups)};
    for_each_row(region, [&](Index image, Index row) {
      const Range rows = g.y.taps_at(row);
      product.term_count = static_cast<int>(rows.size());
      g.x.for_each_span(region.columns, [&](Range span, Range taps) {
        for (Index tap = rows.begin; tap < rows.end; ++tap) {
          terms.data()[tap - rows.begin] = {
              g.input_offset(image, g.y.position(row, tap), g.x.position(span.begin, taps.begin)),
              filter_.offset + tap * filter_.row_stride + taps.begin * filter_.column_stride, taps.size()};
        }
        loops_.multiply_lanes(product, x, weights, block, span.size());
        block += span.size() * g.groups;
      });
    });
  }

  const Loops<T>& loops_ = loops<T>();
  Geometry geometry_;
  FilterView filter_;
};

template <class T>
class DepthwiseFilterGrad final : public Routine {
 public:
  explicit DepthwiseFilterGrad(const Geometry& g) : geometry_(g), regions_(regions_of<T>(g)), sum_(g, regions_, 1) {}

  void run(const Call& call) const override {
    const auto *x = static_cast<const T*>(call.operands[0]), *dy = static_cast<const T*>(call.operands[1]);
    sum_.run(workers_for(geometry_, call.workers), 1, static_cast<T*>(call.operands[2]),
             [&](Range slice, Index /*part*/, T* sums) {
               std::fill_n(sums, geometry_.weight_count(), T{});
               for (Index i = slice.begin; i < slice.end; ++i) add_region(regions_[i], x, dy, sums);
             });
  }

 private:
  void add_region(const Region& region, const T* x, const T* dy, T* sums) const {
    const Geometry& g = geometry_;
    const Buffer<Term> terms(region.images.size() * region.rows.size());
    MicroProduct product{.a_row_stride = g.x.dilation * g.groups,
                         .a_k_stride = g.x.stride * g.groups,
                         .b_k_stride = g.groups,
                         .c_row_stride = g.groups,
                         .terms = terms.data(),
                         .columns = static_cast<int>(g.groups),
                         .accumulate = true};
    g.x.for_each_span(region.columns, [&](Range span, Range taps) {
      for (Index tap = 0; tap < g.y.taps; ++tap) {
        product.term_count = 0;
        for_each_row(region, [&](Index image, Index row) {
          const Index source = g.y.position(row, tap);
          if (source < 0 || source >= g.y.input) return;
          terms.data()[product.term_count++] = {g.input_offset(image, source, g.x.position(span.begin, taps.begin)),
                                                g.output_pixel(image, row, span.begin) * g.groups, span.size()};
        });
        loops_.multiply_lanes(product, x, dy, sums + (tap * g.x.taps + taps.begin) * g.groups, taps.size());
      }
    });
  }

  const Loops<T>& loops_ = loops<T>();
  Geometry geometry_;
  Regions regions_;
  SlicedSum<T> sum_;
};

}  // namespace

template <class T>
RoutinePtr make_depthwise(const Geometry& geometry, const FilterView& filter) {
  return std::make_unique<Depthwise<T>>(geometry, filter);
}

template <class T>
RoutinePtr make_depthwise_filter_grad(const Geometry& geometry) {
  return std::make_unique<DepthwiseFilterGrad<T>>(geometry);
}

template RoutinePtr make_depthwise<float>(const Geometry&, const FilterView&);
template RoutinePtr make_depthwise<double>(const Geometry&, const FilterView&);
template RoutinePtr make_depthwise_filter_grad<float>(const Geometry&);
template RoutinePtr make_depthwise_filter_grad<double>(const Geometry&);

}  // namespace headrace::cpu::conv
