#pragma once

#include <numeric>

#include "cpu/conv/output.h"

namespace headrace::cpu::conv {

// One group's input to a region of output pixels, arranged for the micro-kernel. What a row of the filter sees at a
// pixel is one run of x.taps * channels elements, and in each image the runs of successive pixels are pitch() apart.
// Rows of the filter that pass over the same rows of the image share their runs.
template <class T>
class Patches {
 public:
  Patches(const Geometry& g, const Region& region, const T* input, Index group)
      : pitch_(pitch_of(g)),
        line_(region.columns.size() * pitch_),
        shift_(g.y.dilation / std::gcd(g.y.stride, g.y.dilation)),
        planes_(shift_ > region.rows.size() ? g.y.taps : std::min(g.y.taps, g.y.stride * shift_ / g.y.dilation)),
        plane_((region.rows.size() + (g.y.taps - 1) / planes_ * shift_) * line_),
        buffer_(region.images.size() * planes_ * plane_) {
    for (Index image = 0; image < region.images.size(); ++image) {
      for (Index tap = 0; tap < planes_; ++tap) {
        const Index first = region.rows.begin, lines = region.rows.size() + (g.y.taps - 1 - tap) / planes_ * shift_;
        const Range live = g.y.outputs_of(tap, {first, first + lines});
        T* plane = buffer_.data() + offset(image, tap);
        std::fill(plane, plane + live.begin * line_, T{});
        std::fill(plane + live.end * line_, plane + lines * line_, T{});
        if (live.empty()) continue;
        const Index start = g.input_offset(region.images.begin + image, g.y.position(first + live.begin, tap), 0);
        gather(g, region.columns, input + start + group * g.channels, plane + live.begin * line_, live.size());
      }
    }
  }

  // About how many elements each pixel of a large region takes.
  static Index elements_per_pixel(const Geometry& g) { return pitch_of(g) * std::min(g.y.taps, g.y.stride); }

  const T* data() const { return buffer_.data(); }
  Index pitch() const { return pitch_; }
  // Of the first pixel's run for a row of the filter. Images count from the region's first.
  Index offset(Index image, Index tap) const {
    return (image * planes_ + tap % planes_) * plane_ + tap / planes_ * shift_ * line_;
  }

 private:
  static Index pitch_of(const Geometry& g) {
    const Index run = g.x.taps * g.channels;
    return run * sizeof(T) % (4 * kAlignment) == 0 ? staggered<T>(run) : run;
  }

  void gather(const Geometry& g, Range columns, const T* first_row, T* first_line, Index lines) const {
    const Loops<T>& loop = loops<T>();
    const Index depth = g.input_depth();
    const Grid<const T> from{first_row, g.y.stride * g.x.input * depth, g.x.stride * depth};
    g.x.for_each_span(columns, [&](Range span, Range taps) {
      const Grid<T> to = Grid<T>{first_line, line_, pitch_}.at(0, span.begin - columns.begin);
      if (taps.size() < g.x.taps) loop.clear(to, lines, span.size(), g.x.taps * g.channels);
      const Index adjacent = g.x.dilation == 1 && g.groups == 1 ? taps.size() : 1;
      for (Index tap = taps.begin; tap < taps.end; tap += adjacent) {
        loop.copy(from.at(0, 0, g.x.position(span.begin, tap) * depth), to.at(0, 0, tap * g.channels), lines,
                  span.size(), adjacent * g.channels);
      }
    });
  }

  Index pitch_, line_;
  // Tap t and tap t + planes_ read one plane of lines, the latter from shift_ lines further down.
  Index shift_, planes_, plane_;
  Buffer<T> buffer_;
};

}  // namespace headrace::cpu::conv
