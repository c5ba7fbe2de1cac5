#pragma once

#include <algorithm>
#include <cstdint>

#include "core/memory.h"

namespace headrace::cpu::conv {

using Index = std::int64_t;

struct Range {
  Index begin = 0, end = 0;

  Index size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;
};

// One of `parts` nearly equal pieces of [0, total).
inline Range part_of(Index total, Index parts, Index part) {
  return {total * part / parts, total * (part + 1) / parts};
}

// The i in [0, count) for which start + i * step lies in [0, limit).
inline Range inside(Index start, Index step, Index count, Index limit) {
  const Index begin = start >= 0 ? 0 : std::min(count, ceil_div(-start, step));
  return {begin, start >= limit ? begin : std::clamp(ceil_div(limit - start, step), begin, count)};
}

// How a filter moves along the height or the width. The padding may be negative.
struct Axis {
  Index input = 1, output = 1, taps = 1, stride = 1, dilation = 1, padding = 0;

  Index position(Index out, Index tap) const { return out * stride + tap * dilation - padding; }
  // The taps that miss the padding.
  Range taps_at(Index out) const { return inside(position(out, 0), dilation, taps, input); }
  // Those of `outputs`, counted from the first, at which the tap misses the padding.
  Range outputs_of(Index tap, Range outputs) const {
    return inside(position(outputs.begin, tap), stride, outputs.size(), input);
  }

  // Calls visit(span, taps) for successive spans of `outputs` whose members have the same taps_at().
  template <class Visit>
  void for_each_span(Range outputs, const Visit& visit) const {
    for (Index begin = outputs.begin; begin < outputs.end;) {
      const Range live = taps_at(begin), rest{begin, outputs.end};
      const Index end = begin + (live.size() == taps ? outputs_of(taps - 1, rest).end : 1);
      visit(Range{begin, end}, live);
      begin = end;
    }
  }
};

// A convolution of NHWC images. `channels` and `filters` count the inputs and outputs of one group.
struct Geometry {
  Index batch = 1;
  Axis y, x;
  Index groups = 1, channels = 1, filters = 1;

  Index input_depth() const { return groups * channels; }
  Index output_depth() const { return groups * filters; }
  Index input_pixels() const { return batch * y.input * x.input; }
  Index output_pixels() const { return batch * y.output * x.output; }
  Index weight_count() const { return y.taps * x.taps * channels * output_depth(); }
  Index input_offset(Index image, Index row, Index column) const {
    return ((image * y.input + row) * x.input + column) * input_depth();
  }
  Index output_pixel(Index image, Index row, Index column) const {
    return (image * y.output + row) * x.output + column;
  }
  bool is_depthwise() const { return channels == 1 && filters == 1; }
};

// Where the weights lie in the filter tensor, which lets an input gradient see it flipped and transposed.
struct FilterView {
  Index offset = 0, row_stride = 0, column_stride = 0, channel_stride = 0, filter_stride = 0, group_stride = 0;

  static FilterView dense(const Geometry& g) {
    const Index tap = g.channels * g.output_depth();
    return {0, g.x.taps * tap, tap, g.output_depth(), 1, g.filters};
  }
};

// Some whole images, some whole rows of one image or part of one row, and therefore consecutive cells.
struct Region {
  Range images, rows, columns;

  Index image_cells() const { return rows.size() * columns.size(); }
  Index cells() const { return images.size() * image_cells(); }
};

// Cuts a [batch, height, width] grid into regions of nearly equal sizes, of about `most_cells` at most. Where the grid
// allows, their number is a multiple of `multiple`.
class Regions {
 public:
  Regions(Index batch, Index height, Index width, Index most_cells, Index multiple = 1)
      : batch_(batch), height_(height), width_(width), image_parts_(batch) {
    if (height * width <= most_cells && batch >= multiple) {
      image_parts_ = std::min(batch, round_up(ceil_div(batch, most_cells / (height * width)), multiple));
    } else if (width <= most_cells) {
      const Index parts = ceil_div(height, most_cells / width);
      row_parts_ = std::min(height, batch >= multiple ? parts : round_up(parts, multiple));
    } else {
      row_parts_ = height;
      column_parts_ = ceil_div(width, most_cells);
    }
  }

  Index count() const { return image_parts_ * row_parts_ * column_parts_; }

  Region operator[](Index i) const {
    return {part_of(batch_, image_parts_, i / (column_parts_ * row_parts_)),
            part_of(height_, row_parts_, i / column_parts_ % row_parts_),
            part_of(width_, column_parts_, i % column_parts_)};
  }

 private:
  Index batch_, height_, width_, image_parts_, row_parts_ = 1, column_parts_ = 1;
};

// The next odd number of cache lines, in elements. Rows so far apart fall in different sets of a cache.
template <class T>
constexpr Index staggered(Index count) {
  constexpr Index kLine = kAlignment / sizeof(T);
  return (ceil_div(count, kLine) | 1) * kLine;
}

}  // namespace headrace::cpu::conv
