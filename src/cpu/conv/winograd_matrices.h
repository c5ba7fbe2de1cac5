#pragma once

#include <array>

// The matrices of Winograd's transforms along one axis, derived from the points. Those are 0, then pairs p and -p, and
// last infinity. So a pair's two rows differ only in the signs of their odd columns.
namespace headrace::cpu::conv {

struct PointMatrix {
  static constexpr int kMostPoints = 8;

  int points = 0, columns = 0;
  std::array<std::array<double, kMostPoints>, kMostPoints> entries{};
};

// They are exact in binary, and gave the smallest errors in a search. With six points, the usual 1 and 2 give errors
// four times as large.
constexpr double finite_point(int points, int index) {
  constexpr std::array<std::array<double, 3>, 3> kPairs{{{1}, {0.6875, 1.4375}, {0.5625, 1, 1.75}}};
  return index == 0 ? 0 : kPairs[points / 2 - 2][(index - 1) / 2] * (index % 2 == 1 ? 1 : -1);
}

// Each row holds the coefficients of the monic polynomial that vanishes at all the other finite points.
constexpr PointMatrix image_matrix(int points) {
  PointMatrix matrix{points, points};
  for (int row = 0; row < points; ++row) {
    auto& polynomial = matrix.entries[row];
    polynomial[0] = 1;
    for (int other = 0; other < points - 1; ++other) {
      if (other == row) continue;
      for (int i = points - 1; i >= 0; --i) {
        polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - finite_point(points, other) * polynomial[i];
      }
    }
  }
  return matrix;
}

// Evaluates a polynomial of `columns` coefficients at each point.
constexpr PointMatrix output_matrix(int points, int columns) {
  PointMatrix matrix{points, columns};
  for (int row = 0; row < points - 1; ++row) {
    double power = 1;
    for (int i = 0; i < columns; ++i, power *= finite_point(points, row)) matrix.entries[row][i] = power;
  }
  matrix.entries[points - 1][columns - 1] = 1;
  return matrix;
}

// The same, divided by the value that image_matrix()'s polynomial has at the point.
constexpr PointMatrix filter_matrix(int points, int columns) {
  PointMatrix matrix = output_matrix(points, columns);
  for (int row = 0; row < points - 1; ++row) {
    double value = 1;
    for (int other = 0; other < points - 1; ++other) {
      if (other != row) value *= finite_point(points, row) - finite_point(points, other);
    }
    for (double& entry : matrix.entries[row]) entry /= value;
  }
  return matrix;
}

}  // namespace headrace::cpu::conv
