#pragma once

#include "cpu/conv/algorithms.h"
#include "cpu/conv/output.h"

namespace headrace::cpu::conv {

// A filter gradient as the pairwise sum of those of slices of the pixels. The number of slices follows from the
// shapes alone, so threads can share them without changing a bit.
template <class T>
class SlicedSum {
 public:
  // `parts` is the number of pieces of one slice's gradient that can be made independently.
  SlicedSum(const Geometry& g, const Regions& regions, Index parts) : regions_(regions), size_(g.weight_count()) {
    constexpr Index kWantedTasks = 16, kMostRegionsInSlice = 256, kLeastPixelsInSlice = 1024;
    const Index wanted = std::max(ceil_div(kWantedTasks, parts), regions.count() / kMostRegionsInSlice);
    const Index most = std::min(regions.count(), g.output_pixels() / kLeastPixelsInSlice);
    while (slices_ < wanted && 2 * slices_ <= most) slices_ *= 2;
  }

  Index slices() const { return slices_; }

  // Calls compute(indices of regions, part, gradient), which overwrites its part of a slice's gradient.
  template <class Compute>
  void run(Workers workers, Index parts, T* result, const Compute& compute) const {
    const Index stride = staggered<T>(size_);
    const Buffer<T> others((slices_ - 1) * stride);
    const auto gradient = [&](Index slice) { return slice == 0 ? result : others.data() + (slice - 1) * stride; };
    workers.for_each(slices_ * parts, [&](Index i) {
      compute(part_of(regions_.count(), slices_, i / parts), i % parts, gradient(i / parts));
    });
    if (slices_ == 1) return;
    constexpr Index kBlock = 2048;
    workers.for_each(ceil_div(size_, kBlock), [&](Index block) {
      const Index start = block * kBlock, count = std::min(kBlock, size_ - start);
      for (Index step = 1; step < slices_; step *= 2) {
        for (Index slice = 0; slice < slices_; slice += 2 * step) {
          loops<T>().add(gradient(slice) + start, gradient(slice + step) + start, gradient(slice) + start, count);
        }
      }
    });
  }

 private:
  Regions regions_;
  Index size_, slices_ = 1;
};

}  // namespace headrace::cpu::conv
