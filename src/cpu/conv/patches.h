#pragma once

#include <numeric>

#include "cpu/conv/output.h"

namespace headrace::cpu::conv {

// One group's input to a region of output pixels, arranged for the micro-kernel. What a row of the filter sees at a
// pixel is one run of x.taps * channels elements, and the runs of successive pixels are pitch() apart. Rows of the
// filter that pass over the same rows of the image share their runs.
//
// Short runs in a wide image overlap, as they do in the image. Others lie end to end, so that the pitch holds from one
// row of pixels to the next and narrow images fill the micro-kernel's tiles too.
template <class T>
class Patches {
 public:
  Patches(const Geometry& g, const Region& region, const T* input, Index group)
      : overlaps_(overlaps(g)),
        pitch_(pitch_of(g)),
        line_(overlaps_ ? (region.columns.size() - 1) * pitch_ + g.x.taps * g.channels
                        : region.columns.size() * pitch_),
        shift_(g.y.dilation / std::gcd(g.y.stride, g.y.dilation)),
        planes_(shift_ > region.rows.size() ? g.y.taps : std::min(g.y.taps, g.y.stride * shift_ / g.y.dilation)),
        plane_((region.rows.size() + (g.y.taps - 1) / planes_ * shift_) * line_),
        region_(region),
        buffer_(region.images.size() * planes_ * plane_) {
    for (Index image = 0; image < region.images.size(); ++image) {
      for (Index tap = 0; tap < planes_; ++tap) {
        const Index first = region.rows.begin, lines = region.rows.size() + (g.y.taps - 1 - tap) / planes_ * shift_;
        const Range live = g.y.outputs_of(tap, {first, first + lines});
        T* plane = buffer_.data() + image * planes_ * plane_ + tap_offset(tap);
        std::fill(plane, plane + live.begin * line_, T{});
        std::fill(plane + live.end * line_, plane + lines * line_, T{});
        if (live.empty()) continue;
        const Index start = g.input_offset(region.images.begin + image, g.y.position(first + live.begin, tap), 0);
        const Grid<const T> rows{input + start + group * g.channels, g.y.stride * g.x.input * g.input_depth(),
                                 g.input_depth()};
        overlaps_ ? copy_pixels(g, rows, plane + live.begin * line_, live.size())
                  : copy_runs(g, rows, plane + live.begin * line_, live.size());
      }
    }
  }

  // About how many elements each pixel of a large region takes.
  static Index elements_per_pixel(const Geometry& g) { return pitch_of(g) * std::min(g.y.taps, g.y.stride); }

  const T* data() const { return buffer_.data(); }
  Index pitch() const { return pitch_; }
  // From the first row of the filter to this one.
  Index tap_offset(Index tap) const { return tap % planes_ * plane_ + tap / planes_ * shift_ * line_; }

  // Cuts pixels, numbered within the region, where the pitch does not hold. Calls visit(stretch, its first offset).
  template <class Visit>
  void for_each_stretch(Range pixels, const Visit& visit) const {
    const Index length = overlaps_ ? region_.columns.size() : region_.image_cells();
    const Index per_image = overlaps_ ? region_.rows.size() : 1, first = pixels.begin / length;
    Index image = first / per_image, row = first % per_image;
    for (Index start = first * length; start < pixels.end; start += length) {
      const Range stretch{std::max(start, pixels.begin), std::min(start + length, pixels.end)};
      visit(stretch, image * planes_ * plane_ + row * line_ + (stretch.begin - start) * pitch_);
      if (++row < per_image) continue;
      row = 0;
      ++image;
    }
  }

 private:
  static bool overlaps(const Geometry& g) {
    constexpr Index kLongestRun = 64, kLeastWidth = 16;
    return g.x.dilation == 1 && g.x.stride < g.x.taps && g.x.taps * g.channels <= kLongestRun &&
           g.x.output >= kLeastWidth;
  }

  static Index pitch_of(const Geometry& g) {
    if (overlaps(g)) return g.x.stride * g.channels;
    const Index run = g.x.taps * g.channels;
    return run * sizeof(T) % (4 * kAlignment) == 0 ? staggered<T>(run) : run;
  }

  void copy_pixels(const Geometry& g, const Grid<const T>& rows, T* first_line, Index lines) const {
    const Index left = g.x.position(region_.columns.begin, 0), width = line_ / g.channels;
    const Range live = inside(left, 1, width, g.x.input);
    if (live.size() < width) std::fill_n(first_line, lines * line_, T{});
    loops<T>().copy(rows.at(0, left + live.begin), {first_line + live.begin * g.channels, line_, g.channels}, lines,
                    live.size(), g.channels);
  }

  void copy_runs(const Geometry& g, const Grid<const T>& rows, T* first_line, Index lines) const {
    const Loops<T>& loop = loops<T>();
    g.x.for_each_span(region_.columns, [&](Range span, Range taps) {
      const Grid<T> to = Grid<T>{first_line, line_, pitch_}.at(0, span.begin - region_.columns.begin);
      if (taps.size() < g.x.taps) loop.clear(to, lines, span.size(), g.x.taps * g.channels);
      const Index adjacent = g.x.dilation == 1 && g.groups == 1 ? taps.size() : 1;
      for (Index tap = taps.begin; tap < taps.end; tap += adjacent) {
        loop.copy({rows.at(0, g.x.position(span.begin, tap)).data, rows.row_stride, g.x.stride * rows.column_stride},
                  to.at(0, 0, tap * g.channels), lines, span.size(), adjacent * g.channels);
      }
    });
  }

  bool overlaps_;
  Index pitch_, line_;
  // Tap t and tap t + planes_ read one plane of lines, the latter from shift_ lines further down.
  Index shift_, planes_, plane_;
  Region region_;
  Buffer<T> buffer_;
};

}  // namespace headrace::cpu::conv
