#include <array>

#include "cpu/conv/panel_routine.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/sliced_sum.h"

namespace headrace::cpu::conv {
namespace {

constexpr Index kMostSteps = 128;  // Of one micro-kernel call, whose dy should stay in the first-level cache.
constexpr Index kPatchBytes = 256 << 10;

// Each row of the filter's gradient is the product of that row's transposed patches and dy.
template <class T>
class DirectFilterGrad final : public Routine {
 public:
  explicit DirectFilterGrad(const Geometry& g)
      : geometry_(g),
        panels_(g.filters, kernels_),
        regions_(
            g.batch, g.y.output, g.x.output,
            std::clamp(kPatchBytes / Index{sizeof(T)} / Patches<T>::elements_per_pixel(g), kMostSteps, 8 * kMostSteps)),
        sum_(g, regions_, g.groups * panels_.count()) {}

  void run(const Call& call) const override {
    const Geometry& g = geometry_;
    const Workers workers = workers_for(g, call.workers);
    const Index panel_parts = std::min(panels_.count(), ceil_div(workers.count(), sum_.slices() * g.groups));
    const auto *x = static_cast<const T*>(call.operands[0]), *dy = static_cast<const T*>(call.operands[1]);
    sum_.run(workers, g.groups * panel_parts, static_cast<T*>(call.operands[2]), [&](Range slice, Index part, T* sums) {
      const Index group = part / panel_parts;
      const Range panels = part_of(panels_.count(), panel_parts, part % panel_parts);
      for (Index i = slice.begin; i < slice.end; ++i) {
        const Region region = regions_[i];
        const Patches<T> patches(g, region, x, group);
        const Index pixel = g.output_pixel(region.images.begin, region.rows.begin, region.columns.begin);
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
          const Index column = group * g.filters + panels_[panel].begin;
          add_region(region, patches, dy + pixel * g.output_depth() + column, panels_[panel].size(), sums + column,
                     i > slice.begin);
        }
      }
    });
  }

 private:
  void add_region(const Region& region, const Patches<T>& patches, const T* dy, Index columns, T* sums,
                  bool accumulate) const {
    const Index run = geometry_.x.taps * geometry_.channels, depth = geometry_.output_depth();
    const Index calls = ceil_div(region.cells(), kMostSteps);
    // Rows of dy that are far apart would evict each other.
    const bool packs = depth > panels_.width();
    const Buffer<T> packed(packs ? kMostSteps * panels_.width() : 0);
    std::array<Term, kMostSteps> terms;
    MicroProduct product{.a_row_stride = 1,
                         .a_k_stride = patches.pitch(),
                         .b_k_stride = packs ? panels_.width() : depth,
                         .c_row_stride = depth,
                         .terms = terms.data(),
                         .columns = static_cast<int>(columns)};
    for (Index call = 0; call < calls; ++call) {
      const Range pixels = part_of(region.cells(), calls, call);
      product.accumulate = accumulate || call > 0;
      product.term_count = 0;
      patches.for_each_stretch(pixels, [&](Range stretch, Index offset) {
        terms[product.term_count++] = {offset, (stretch.begin - pixels.begin) * product.b_k_stride, stretch.size()};
      });
      const T* first = dy + pixels.begin * depth;
      if (packs) loops<T>().copy({first, 0, depth}, {packed.data(), 0, panels_.width()}, 1, pixels.size(), columns);
      Lookahead next = lookahead<T>(first + pixels.size() * depth, pixels.size(), columns, depth,
                                    geometry_.y.taps * ceil_div(run, kernels_.kMostRows), pixels.size());
      product.lookahead = &next;
      for (Index tap = 0; tap < geometry_.y.taps; ++tap) {
        kernels_.multiply(product, patches.data() + patches.tap_offset(tap), packs ? packed.data() : first,
                          sums + tap * run * depth, run);
      }
    }
  }

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  Geometry geometry_;
  Panels panels_;
  Regions regions_;
  SlicedSum<T> sum_;
};

}  // namespace

template <class T>
RoutinePtr make_direct_filter_grad(const Geometry& geometry) {
  return std::make_unique<DirectFilterGrad<T>>(geometry);
}

template RoutinePtr make_direct_filter_grad<float>(const Geometry&);
template RoutinePtr make_direct_filter_grad<double>(const Geometry&);

}  // namespace headrace::cpu::conv
