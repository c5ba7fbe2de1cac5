#include <array>

#include "cpu/conv/algorithms.h"
#include "cpu/conv/panel_routine.h"
#include "cpu/conv/patches.h"

namespace headrace::cpu::conv {
namespace {

constexpr Index kMostSteps = 160;  // Of one micro-kernel call, whose weights should stay in the first-level cache.
constexpr Index kMostTerms = 16;
constexpr Index kPatchBytes = 384 << 10, kBlockBytes = 48 << 10;

// A packed panel is the matrix [y.taps * x.taps * channels, panel width].
template <class T>
class Direct final : public PanelRoutine<T> {
  using Base = PanelRoutine<T>;
  using Base::geometry_, Base::panels_;

 public:
  Direct(const Geometry& g, const FilterView& filter) : Base(g, filter), run_(g.x.taps * g.channels) {
    const Index fitting = kPatchBytes / Index{sizeof(T)} / Patches<T>::elements_per_pixel(g);
    this->layout_ = {
        .panel_elements = g.y.taps * run_ * panels_.width(),
        .height = g.y.output,
        .width = g.x.output,
        .region_cells = std::min(std::max<Index>(fitting, 64), kBlockBytes / Index{sizeof(T)} / panels_.width())};
  }

 private:
  void pack_panel(const T* weights, Index group, Index panel, Range channels, T* packed) const override {
    const Index width = panels_.width();
    this->gather_weights(weights, group, panel, channels,
                         {packed + channels.begin * width, run_ * width, geometry_.channels * width});
  }

  void run_task(const typename Base::Task& task) const override {
    const Region& region = task.region;
    const Patches<T> patches(geometry_, region, task.input, task.group);
    const Index pixel = geometry_.output_pixel(region.images.begin, region.rows.begin, region.columns.begin);
    this->for_each_panel(task, [&](Index panel, const T* weights) {
      const Range filters = panels_[panel];
      const Index column = task.group * geometry_.filters + filters.begin;
      task.output.produce(
          {pixel, pixel + region.cells()}, {column, column + filters.size()}, [&](T* sums, Index stride) {
            const MicroProduct product{
                .a_row_stride = patches.pitch(),
                .b_k_stride = panels_.width(),
                .c_row_stride = stride,
                .columns = static_cast<int>(filters.size()),
                .prefetches_c = 2 * run_ <= kMostSteps && task.output.is_distant(geometry_.output_pixels())};
            2 * run_ <= kMostSteps ? sum_short_runs(product, region, patches, weights, sums)
                                   : sum_long_runs(product, region, patches, weights, sums);
          });
    });
  }

  // Several rows of the filter in each call.
  void sum_short_runs(MicroProduct product, const Region& region, const Patches<T>& patches, const T* weights,
                      T* sums) const {
    const Index rows = geometry_.y.taps, calls = ceil_div(rows, std::min(kMostTerms, kMostSteps / run_));
    std::array<Term, kMostTerms> terms;
    product.terms = terms.data();
    for (Index call = 0; call < calls; ++call) {
      const Range taps = part_of(rows, calls, call);
      for (Index tap = taps.begin; tap < taps.end; ++tap) {
        terms[tap - taps.begin] = {patches.tap_offset(tap), tap * run_ * panels_.width(), run_};
      }
      product.term_count = static_cast<int>(taps.size());
      product.accumulate = call > 0;
      patches.for_each_stretch({0, region.cells()}, [&](Range pixels, Index offset) {
        this->kernels_.multiply(product, patches.data() + offset, weights, sums + pixels.begin * product.c_row_stride,
                                pixels.size());
      });
    }
  }

  // Part of one row of the filter in each call, which skips the pixels where that row lies in the padding.
  void sum_long_runs(MicroProduct product, const Region& region, const Patches<T>& patches, const T* weights,
                     T* sums) const {
    const Index calls = ceil_div(run_, kMostSteps), width = panels_.width(), columns = region.columns.size();
    Term term{};
    Lookahead lookahead;
    product.lookahead = &lookahead;
    product.terms = &term;
    product.term_count = 1;
    product.accumulate = true;
    loops<T>().clear({sums, 0, product.c_row_stride}, 1, region.cells(), product.columns);
    for (Index tap = 0; tap < geometry_.y.taps; ++tap) {
      const Range rows = geometry_.y.outputs_of(tap, region.rows);
      for (Index call = 0; call < calls && !rows.empty(); ++call) {
        const Range steps = part_of(run_, calls, call);
        term = {patches.tap_offset(tap) + steps.begin, (tap * run_ + steps.begin) * width, steps.size()};
        lookahead = this->weights_ahead(weights + term.b_offset + term.k * width, term.k,
                                        region.images.size() * rows.size() * columns);
        for (Index first = 0; first < region.cells(); first += region.image_cells()) {
          patches.for_each_stretch({first + rows.begin * columns, first + rows.end * columns},
                                   [&](Range pixels, Index offset) {
                                     this->kernels_.multiply(product, patches.data() + offset, weights,
                                                             sums + pixels.begin * product.c_row_stride, pixels.size());
                                   });
        }
      }
    }
  }

  Index run_;
};

}  // namespace

template <class T>
RoutinePtr make_direct(const Geometry& geometry, const FilterView& filter) {
  return std::make_unique<Direct<T>>(geometry, filter);
}

template RoutinePtr make_direct<float>(const Geometry&, const FilterView&);
template RoutinePtr make_direct<double>(const Geometry&, const FilterView&);

}  // namespace headrace::cpu::conv
