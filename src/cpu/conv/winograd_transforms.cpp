#include "cpu/conv/winograd_transforms.h"

#include <utility>

#include "cpu/conv/winograd_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

using conv::Index;
using conv::PointMatrix;
using conv::Tiles;

// The nonzero entries of a row or column of a matrix, with a 1 first if there is one, which saves a multiplication.
struct Weights {
  int count = 0;
  std::array<int, PointMatrix::kMostPoints> index{};
  std::array<double, PointMatrix::kMostPoints> value{};

  constexpr void add(int i, double weight) {
    if (weight == 0) return;
    index[count] = i;
    value[count] = weight;
    if (weight == 1) {
      std::swap(index[0], index[count]);
      std::swap(value[0], value[count]);
    }
    ++count;
  }
};

constexpr Weights row_weights(const PointMatrix& matrix, int row, int first = 0, int step = 1) {
  Weights weights;
  for (int i = first; i < matrix.columns; i += step) weights.add(i, matrix.entries[row][i]);
  return weights;
}

// For inputs in which each pair of points is replaced by its sum and its difference.
constexpr Weights column_weights(const PointMatrix& matrix, int column) {
  Weights weights;
  for (const int row : {0, matrix.points - 1}) weights.add(row, matrix.entries[row][column]);
  for (int row = 1; row < matrix.points - 1; row += 2) weights.add(row + column % 2, matrix.entries[row][column]);
  return weights;
}

template <class T, Weights kWeights, int kLast = kWeights.count - 1>
HWY_INLINE Vector<T> combine(const Vector<T>* inputs) {
  constexpr int kIndex = kWeights.index[kLast];
  constexpr T kValue = kWeights.value[kLast];
  const Vector<T> weight = hn::Set(Tag<T>(), kValue);
  if constexpr (kLast > 0) {
    return hn::MulAdd(weight, inputs[kIndex], combine<T, kWeights, kLast - 1>(inputs));
  } else {
    return kValue == 1 ? inputs[kIndex] : hn::Mul(weight, inputs[kIndex]);
  }
}

// Multiplies by the matrix.
template <class T, PointMatrix kMatrix>
struct ToPoints {
  static constexpr int kInputs = kMatrix.columns, kOutputs = kMatrix.points;
  static constexpr bool kChecked = false;

  template <int kRow = 1>
  static HWY_INLINE void apply(Vector<T>* in, Vector<T>* out) {
    if constexpr (kRow == kOutputs - 1) {
      out[0] = combine<T, row_weights(kMatrix, 0)>(in);
      out[kRow] = combine<T, row_weights(kMatrix, kRow)>(in);
    } else {
      const Vector<T> even = combine<T, row_weights(kMatrix, kRow, 0, 2)>(in);
      const Vector<T> odd = combine<T, row_weights(kMatrix, kRow, 1, 2)>(in);
      out[kRow] = hn::Add(even, odd);
      out[kRow + 1] = hn::Sub(even, odd);
      apply<kRow + 2>(in, out);
    }
  }
};

// Multiplies by the matrix's transpose.
template <class T, PointMatrix kMatrix>
struct FromPoints {
  static constexpr int kInputs = kMatrix.points, kOutputs = kMatrix.columns;
  static constexpr bool kChecked = true;

  template <int kColumn = 0>
  static HWY_INLINE void apply(Vector<T>* in, Vector<T>* out) {
    if constexpr (kColumn == 0) {
      HEADRACE_UNROLL for (int i = 1; i < kInputs - 1; i += 2) {
        const Vector<T> sum = hn::Add(in[i], in[i + 1]);
        in[i + 1] = hn::Sub(in[i], in[i + 1]);
        in[i] = sum;
      }
    }
    out[kColumn] = combine<T, column_weights(kMatrix, kColumn)>(in);
    if constexpr (kColumn + 1 < kOutputs) apply<kColumn + 1>(in, out);
  }
};

template <class T, class Down, class Across>
bool transform(const Tiles<const T>& from, const Tiles<T>& to, Index count, Index run) {
  const Tag<T> d;
  const Index from_row = from.first.row_stride, from_column = from.first.column_stride;
  const Index to_row = to.first.row_stride, to_column = to.first.column_stride;
  Vector<T> poison = hn::Zero(d);  // Turns to NaN with the first result that is not finite.
  for (Index tile = 0; tile < count; ++tile) {
    for (Index lane = 0; lane < run; lane += kLanes<T>) {
      Vector<T> half[Down::kOutputs][Across::kInputs];
      const T* source = from.first.data + tile * from.stride + lane;
      for (int j = 0; j < Across::kInputs; ++j, source += from_column) {
        Vector<T> in[Down::kInputs], out[Down::kOutputs];
        HEADRACE_UNROLL for (int i = 0; i < Down::kInputs; ++i) in[i] = hn::LoadU(d, source + i * from_row);
        Down::apply(in, out);
        HEADRACE_UNROLL for (int i = 0; i < Down::kOutputs; ++i) half[i][j] = out[i];
      }
      T* target = to.first.data + tile * to.stride + lane;
      for (int i = 0; i < Down::kOutputs; ++i, target += to_row) {
        Vector<T> in[Across::kInputs], out[Across::kOutputs];
        HEADRACE_UNROLL for (int j = 0; j < Across::kInputs; ++j) in[j] = half[i][j];
        Across::apply(in, out);
        Vector<T> total = out[0];
        HEADRACE_UNROLL for (int j = 0; j < Across::kOutputs; ++j) {
          hn::StoreU(out[j], d, target + j * to_column);
          if (j > 0) total = hn::Add(total, out[j]);
        }
        if constexpr (Across::kChecked) poison = hn::MulAdd(total, hn::Zero(d), poison);
      }
    }
  }
  return hn::AllTrue(d, hn::Eq(poison, hn::Zero(d)));
}

template <class T, conv::WinogradShape kShape>
constexpr conv::WinogradTransforms<T> transforms_of() {
  constexpr int kRows = kShape.point_rows(), kColumns = kShape.point_columns();
  constexpr PointMatrix kFilterDown = conv::filter_matrix(kRows, kShape.taps);
  constexpr PointMatrix kFilterAcross = conv::filter_matrix(kColumns, kShape.taps);
  constexpr PointMatrix kOutputDown = conv::output_matrix(kRows, kShape.height);
  constexpr PointMatrix kOutputAcross = conv::output_matrix(kColumns, kShape.width);
  return {&transform<T, ToPoints<T, conv::image_matrix(kRows)>, ToPoints<T, conv::image_matrix(kColumns)>>,
          &transform<T, ToPoints<T, kFilterDown>, ToPoints<T, kFilterAcross>>,
          &transform<T, FromPoints<T, kOutputDown>, FromPoints<T, kOutputAcross>>,
          &transform<T, ToPoints<T, kOutputDown>, ToPoints<T, kOutputAcross>>,
          &transform<T, FromPoints<T, kFilterDown>, FromPoints<T, kFilterAcross>>};
}

template <class T, std::size_t... kShapes>
constexpr conv::WinogradTable<T> make_table(std::index_sequence<kShapes...> /*shapes*/) {
  return {transforms_of<T, conv::kWinogradShapes[kShapes]>()...};
}

template <class T>
constexpr conv::WinogradTable<T> kTable = make_table<T>(std::make_index_sequence<conv::kWinogradShapes.size()>());

const conv::WinogradTable<float>* float_transforms() { return &kTable<float>; }
const conv::WinogradTable<double>* double_transforms() { return &kTable<double>; }

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_transforms);
HWY_EXPORT(double_transforms);

template <>
const conv::WinogradTable<float>& conv::winograd_transforms<float>() {
  return *HWY_DYNAMIC_DISPATCH(float_transforms)();
}

template <>
const conv::WinogradTable<double>& conv::winograd_transforms<double>() {
  return *HWY_DYNAMIC_DISPATCH(double_transforms)();
}

}  // namespace headrace::cpu
#endif
