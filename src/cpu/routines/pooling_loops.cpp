// Max and sum pooling and their gradients, a vector of channels at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/routines/pooling_loops.cpp"
#include <hwy/foreach_target.h>

#include "core/dispatch.h"
#include "cpu/routines/pooling.h"
#include "cpu/scalar_ops.h"
#include "cpu/tile/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using ir::MapOp;
using pooling::Geometry;
using pooling::Task;

// The part of one window that lies on the image, for one vector of channels. Unless kSide is 0 it is a square of
// that side, and its loops are unrolled.
template <int kSide>
struct Patch {
  HWY_INLINE std::int64_t rows() const { return kSide > 0 ? kSide : height; }
  HWY_INLINE std::int64_t columns() const { return kSide > 0 ? kSide : width; }
  HWY_INLINE std::int64_t at(std::int64_t row, std::int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }

  std::int64_t first, height, width, row_stride, column_stride;
};

// Calls visitor.visit(offset) for each pixel, in row-major order.
template <int kSide, class Visitor>
HWY_INLINE void walk(const Patch<kSide>& patch, Visitor& visitor) {
  if constexpr (kSide > 0) {
#pragma GCC unroll 9
    for (int i = 0; i < kSide * kSide; ++i) visitor.visit(patch.at(i / kSide, i % kSide));
  } else {
    for (std::int64_t row = 0; row < patch.rows(); ++row) {
      for (std::int64_t column = 0; column < patch.columns(); ++column) visitor.visit(patch.at(row, column));
    }
  }
}

template <class T>
struct Operands {
  const T *x, *other;  // The other is dy, or the values to select from.
  T* out;
  bool tiles_image;
};

template <MapOp kOp, class D, class Lanes>
struct Combine {
  HWY_INLINE void visit(std::int64_t at) { total = compute<kOp>(total, load(D(), x + at, lanes)); }

  const hn::TFromD<D>* x;
  Lanes lanes;
  hn::Vec<D> total;
};

// Finds the element of `values` at the first largest x.
template <class D, class Lanes>
struct FirstLargest {
  HWY_INLINE void visit(std::int64_t at) {
    const auto candidate = load(D(), x + at, lanes);
    value = hn::IfThenElse(hn::Gt(candidate, largest), load(D(), values + at, lanes), value);
    largest = greater_or_second(candidate, largest);
  }

  const hn::TFromD<D>*x, *values;
  Lanes lanes;
  hn::Vec<D> largest, value;
};

// Adds dy to all of dx, or with kToLargest only where x is first `largest`. That is NaN only if the first x is.
template <bool kToLargest, class D, class Lanes>
struct Spread {
  HWY_INLINE void visit(std::int64_t at) {
    const D d;
    auto share = dy;
    if constexpr (kToLargest) {
      const auto hit = hn::Or(hn::Eq(load(d, x + at, lanes), largest), hn::Not(hn::Eq(largest, largest)));
      share = hn::IfThenElseZero(hit, dy);
      dy = hn::IfThenZeroElse(hit, dy);
    }
    store(overwrites ? share : hn::Add(load(d, dx + at, lanes), share), d, dx + at, lanes);
  }

  const hn::TFromD<D>* x;
  hn::TFromD<D>* dx;
  bool overwrites;
  Lanes lanes;
  hn::Vec<D> dy, largest;
};

// `pooled` is the window's offset in y or dy.
template <Task kTask, class D, class T, int kSide, class Lanes>
HWY_INLINE void pool_vector(D d, const Operands<T>& operands, const Patch<kSide>& patch, std::int64_t pooled, Lanes n) {
  const auto [x, other, out, tiles_image] = operands;
  if constexpr (kTask == Task::kMax || kTask == Task::kSum) {
    constexpr MapOp kOp = kTask == Task::kMax ? MapOp::kMax : MapOp::kAdd;
    Combine<kOp, D, Lanes> combine{x, n, hn::Set(d, identity_of<kOp, T>())};
    walk(patch, combine);
    store(combine.total, d, out + pooled, n);
  } else if constexpr (kTask == Task::kSumGrad) {
    Spread<false, D, Lanes> spread{x, out, tiles_image, n, load(d, other + pooled, n), hn::Zero(d)};
    walk(patch, spread);
  } else {
    const T* values = kTask == Task::kSelect ? other : x;
    FirstLargest<D, Lanes> search{x, values, n, hn::Zero(d), hn::Zero(d)};
    if (patch.rows() > 0 && patch.columns() > 0) {
      search.largest = load(d, x + patch.first, n);
      search.value = load(d, values + patch.first, n);
      walk(patch, search);
    }
    if constexpr (kTask == Task::kSelect) {
      store(search.value, d, out + pooled, n);
    } else {
      Spread<true, D, Lanes> spread{x, out, tiles_image, n, load(d, other + pooled, n), search.largest};
      walk(patch, spread);
    }
  }
}

// Does output row `line`, counted over all images.
template <Task kTask, class D>
void pool_line(const Geometry& shared_geometry, void* const* addresses, std::int64_t line) {
  using T = hn::TFromD<D>;
  constexpr std::int64_t kLanes = hn::MaxLanes(D());
  constexpr bool kUnrolls = HWY_NATIVE_FMA && kLanes > 1 && kTask != Task::kSelect;
  constexpr int kInputs = kTask == Task::kMaxGrad || kTask == Task::kSelect ? 2 : 1;
  const Geometry g = shared_geometry;
  const Operands<T> operands{static_cast<const T*>(addresses[0]), static_cast<const T*>(addresses[kInputs - 1]),
                             static_cast<T*>(addresses[kInputs]), g.tiles_image()};
  const std::int64_t image = line / g.pooled[0], row_stride = g.image[1] * g.channels;
  const auto [top, bottom] = g.span(0, line % g.pooled[0]);
  for (std::int64_t column = 0; column < g.pooled[1]; ++column) {
    const auto [left, right] = g.span(1, column);
    const std::int64_t first = (image * g.image[0] + top) * row_stride + left * g.channels;
    const std::int64_t pooled = (line * g.pooled[1] + column) * g.channels, height = bottom - top, width = right - left;
    std::int64_t c = 0;
    if constexpr (kUnrolls) {
      for (; height == 2 && width == 2 && c + kLanes <= g.channels; c += kLanes) {
        pool_vector<kTask>(D(), operands, Patch<2>{first + c, 2, 2, row_stride, g.channels}, pooled + c, All());
      }
      for (; height == 3 && width == 3 && c + kLanes <= g.channels; c += kLanes) {
        pool_vector<kTask>(D(), operands, Patch<3>{first + c, 3, 3, row_stride, g.channels}, pooled + c, All());
      }
    }
    Patch<0> patch{first + c, height, width, row_stride, g.channels};
    for (; c + kLanes <= g.channels; c += kLanes, patch.first += kLanes) {
      pool_vector<kTask>(D(), operands, patch, pooled + c, All());
    }
    if constexpr (kLanes > 1) {
      if (c < g.channels) pool_vector<kTask>(D(), operands, patch, pooled + c, g.channels - c);
    }
  }
}

template <class D>
pooling::LineLoop loop_for(Task task) {
  if (task == Task::kMax) return pool_line<Task::kMax, D>;
  if (task == Task::kMaxGrad) return pool_line<Task::kMaxGrad, D>;
  if (task == Task::kSelect) return pool_line<Task::kSelect, D>;
  if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    return task == Task::kSum ? pool_line<Task::kSum, D> : pool_line<Task::kSumGrad, D>;
  }
  return nullptr;
}

}  // namespace

pooling::LineLoop pooling_loop(Task task, bool is_double) {
  return is_double ? loop_for<hn::ScalableTag<double>>(task) : loop_for<hn::ScalableTag<float>>(task);
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

HWY_EXPORT(pooling_loop);

pooling::LineLoop pooling::find_line_loop(Task task, DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    return HWY_DYNAMIC_DISPATCH(pooling_loop)(task, dtype == DType::kFloat64);
  }
  // Integers are rare here, so they go one lane at a time and are compiled once.
  return dispatch(dtype, [&]<class T>(T) -> LineLoop {
    if constexpr (is_integer(dtype_of<T>)) return HWY_NAMESPACE::loop_for<hwy::HWY_NAMESPACE::CappedTag<T, 1>>(task);
    return nullptr;
  });
}

}  // namespace headrace::cpu
#endif
