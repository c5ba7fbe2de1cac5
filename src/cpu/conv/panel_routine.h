#pragma once

#include "cpu/conv/output.h"

namespace headrace::cpu::conv {

// Cuts a group's filters into panels as wide as the micro-kernel, or as near as keeps them alike.
class Panels {
 public:
  template <class T>
  Panels(Index filters, const MicroKernels<T>& kernels)
      : filters_(filters),
        count_(ceil_div(filters, kernels.max_columns())),
        width_(round_up(ceil_div(filters, count_), kernels.lanes)) {}

  Index count() const { return count_; }
  // Whole vectors, and enough for any panel.
  Index width() const { return width_; }
  Range operator[](Index panel) const { return {panel * width_, std::min(filters_, (panel + 1) * width_)}; }

 private:
  Index filters_, count_, width_;
};

// A forward convolution that multiplies regions of the image by packed panels of the filter. It shares out that work
// and packs the panels, ahead or as they are needed.
template <class T>
class PanelRoutine : public Routine {
 public:
  void run(const Call& call) const final;
  Packing packing() const final;
  void pack(const void* weights, void* packed, Workers workers) const final;

 protected:
  struct Layout {
    Index algorithm = 0;       // Tells packed forms apart.
    Index panel_elements = 0;  // Packed.
    // The grid of cells that covers one output image, and how many of them a region should have at most.
    Index height = 0, width = 0, region_cells = 0;
  };

  struct Task {
    const T *input, *weights;
    const T* packed;  // The group's first panel, or null.
    Output<T> output;
    Region region;
    Index group;
    Range panels;
  };

  PanelRoutine(const Geometry& geometry, const FilterView& filter)
      : geometry_(geometry), filter_(filter), panels_(geometry.filters, kernels_) {}

  virtual void run_task(const Task& task) const = 0;
  // Writes the part of a packed panel that stems from `channels`.
  virtual void pack_panel(const T* weights, Index group, Index panel, Range channels, T* packed) const = 0;

  // Calls use(panel, packed panel) for each of the task's.
  template <class Use>
  void for_each_panel(const Task& task, const Use& use) const {
    const Buffer<T> own(task.packed == nullptr ? layout_.panel_elements : 0);
    for (Index panel = task.panels.begin; panel < task.panels.end; ++panel) {
      if (task.packed == nullptr) pack_panel(task.weights, task.group, panel, {0, geometry_.channels}, own.data());
      use(panel, task.packed == nullptr ? own.data() : task.packed + panel * layout_.panel_elements);
    }
  }

  // Copies weights to a grid of taps, each [channels, panels_.width()], with zeros after the panel's last filter.
  void gather_weights(const T* weights, Index group, Index panel, Range channels, const Grid<T>& taps) const;

  // Fetches `steps` rows of a packed panel in the course of a product of as many steps and `rows` rows.
  Lookahead weights_ahead(const T* upcoming, Index steps, Index rows) const;

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  const Geometry geometry_;
  const FilterView filter_;
  const Panels panels_;
  Layout layout_;  // For the derived class's constructor to set.

 private:
  Index packed_elements() const { return geometry_.groups * panels_.count() * layout_.panel_elements; }
};

}  // namespace headrace::cpu::conv
