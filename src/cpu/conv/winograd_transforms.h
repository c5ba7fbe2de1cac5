#pragma once

#include <array>

#include "cpu/conv/loops.h"

// Winograd's minimal filtering. A tile of the image and the filter are both taken to a grid of points, multiplied there
// point by point, and the products are taken to a tile of outputs. Transposing two of these linear maps gives the
// filter's gradient.
namespace headrace::cpu::conv {

// A square filter, and the height and width of the tile of outputs.
struct WinogradShape {
  int taps = 0, height = 0, width = 0;

  constexpr int point_rows() const { return height + taps - 1; }
  constexpr int point_columns() const { return width + taps - 1; }
  constexpr int points() const { return point_rows() * point_columns(); }
};

// Larger tiles than these lose too much of a float's precision.
inline constexpr std::array<WinogradShape, 4> kWinogradShapes{{{3, 2, 2}, {3, 4, 4}, {5, 2, 2}, {5, 4, 2}}};

// A series of tiles, `stride` elements apart. Each of a tile's entries is a run of whole vectors.
template <class T>
struct Tiles {
  Grid<T> first;
  Index stride = 0;
};

template <class T>
struct WinogradTransforms {
  // Maps `count` tiles whose entries are `run` elements long. Those that leave the points return whether every result
  // is finite.
  using Transform = bool (*)(const Tiles<const T>& from, const Tiles<T>& to, Index count, Index run);

  Transform image_to_points, filter_to_points, points_to_output;
  Transform output_to_points, points_to_filter;  // The transposes of the last two.
};

// For each of kWinogradShapes, on the current Highway target. The reference stays valid.
template <class T>
using WinogradTable = std::array<WinogradTransforms<T>, kWinogradShapes.size()>;
template <class T>
const WinogradTable<T>& winograd_transforms();
template <>
const WinogradTable<float>& winograd_transforms<float>();
template <>
const WinogradTable<double>& winograd_transforms<double>();

}  // namespace headrace::cpu::conv
