// Vector loops that reduce a tile's rows or columns.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile/reduction.cpp"
#include <hwy/foreach_target.h>

#include "cpu/scalar_ops.h"
#include "cpu/tile/arithmetic-inl.h"
#include "cpu/tile/finders.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

#if HEADRACE_HAS_VECTORS
using enum ir::MapOp;
using tile::Axis;

template <ir::MapOp kOp, class V>
HWY_INLINE auto across_lanes(V v) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) == 1) {
    return v;
  } else {
    return across_lanes<kOp>(compute<kOp>(hn::LowerHalf(hn::Half<D>(), v), hn::UpperHalf(hn::Half<D>(), v)));
  }
}

// Combines `count` vectors, at least one, that lie `stride` bytes apart. Four running totals hide the op's latency.
template <ir::MapOp kOp, class D, class Lanes>
HWY_INLINE hn::Vec<D> across_vectors(D d, const std::byte* in, std::int64_t count, std::int64_t stride, Lanes lanes) {
  auto total = load(d, in, lanes);
  std::int64_t i = 1;
  if (count >= 4) {
    auto second = load(d, in + stride, lanes), third = load(d, in + 2 * stride, lanes);
    auto fourth = load(d, in + 3 * stride, lanes);
    for (i = 4; i + 4 <= count; i += 4) {
      total = compute<kOp>(total, load(d, in + i * stride, lanes));
      second = compute<kOp>(second, load(d, in + (i + 1) * stride, lanes));
      third = compute<kOp>(third, load(d, in + (i + 2) * stride, lanes));
      fourth = compute<kOp>(fourth, load(d, in + (i + 3) * stride, lanes));
    }
    total = compute<kOp>(compute<kOp>(total, second), compute<kOp>(third, fourth));
  }
  for (; i < count; ++i) total = compute<kOp>(total, load(d, in + i * stride, lanes));
  return total;
}

template <ir::MapOp kOp, class T>
HWY_NOINLINE void reduce_rows(const TileShape& tile_shape, void* out, const void* in, bool accumulate) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> single;
  constexpr std::int64_t kLanes = hn::MaxLanes(d), kBytes = kLanes * sizeof(T);
  const TileShape shape = tile_shape;
  const std::int64_t vectors = shape.columns / kLanes, tail = shape.columns % kLanes;
  const auto identity = hn::Set(d, identity_of<kOp, T>());
  const auto in_tail = hn::FirstN(d, tail);
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    const std::byte* from = tile::row_of<std::byte>(in, shape, 1, row);
    auto total = tail == 0 ? identity : hn::IfThenElse(in_tail, load(d, from + vectors * kBytes, tail), identity);
    if (vectors > 0) total = compute<kOp>(across_vectors<kOp>(d, from, vectors, kBytes, All()), total);
    void* to = tile::row_of<void>(out, shape, 0, row);
    auto result = across_lanes<kOp>(total);
    if (accumulate) result = compute<kOp>(load(single, to, All()), result);
    store(result, single, to, All());
  }
}

template <ir::MapOp kOp, class T, class Lanes>
HWY_INLINE void reduce_strip(T* out, const T* in, std::int64_t rows, std::int64_t stride, bool accumulate, Lanes n) {
  const hn::ScalableTag<T> d;
  const auto total = across_vectors<kOp>(d, reinterpret_cast<const std::byte*>(in), rows, stride, n);
  store(accumulate ? compute<kOp>(load(d, out, n), total) : total, d, out, n);
}

template <ir::MapOp kOp, class T>
HWY_NOINLINE void reduce_columns(const TileShape& shape, void* out, const void* in, bool accumulate) {
  constexpr std::int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const std::int64_t rows = shape.rows, columns = shape.columns, stride = shape.row_strides[1];
  T* const to = static_cast<T*>(out);
  const T* const from = static_cast<const T*>(in);
  std::int64_t i = 0;
  for (; i + kLanes <= columns; i += kLanes) reduce_strip<kOp>(to + i, from + i, rows, stride, accumulate, All());
  if (i < columns) reduce_strip<kOp>(to + i, from + i, rows, stride, accumulate, columns - i);
}

template <auto kLoop, bool kAccumulate>
void reduce(const TileShape& shape, void* out, const void* in, const void* /*b*/, const void* /*c*/) {
  kLoop(shape, out, in, kAccumulate);
}

template <ir::MapOp kOp, class T>
TileOp loop_along(Axis axis, bool accumulate) {
  if (axis == Axis::kRow) return accumulate ? reduce<reduce_rows<kOp, T>, true> : reduce<reduce_rows<kOp, T>, false>;
  return accumulate ? reduce<reduce_columns<kOp, T>, true> : reduce<reduce_columns<kOp, T>, false>;
}

template <class T, ir::MapOp... kOps>
TileOp reduction_among(Axis axis, ir::MapOp op, bool accumulate) {
  TileOp loop = nullptr;
  ((loop = op == kOps ? loop_along<kOps, T>(axis, accumulate) : loop), ...);
  return loop;
}
#endif

}  // namespace

TileOp reduction_loop([[maybe_unused]] tile::Axis axis, [[maybe_unused]] ir::MapOp op, [[maybe_unused]] DType dtype,
                      [[maybe_unused]] bool accumulate) {
#if HEADRACE_HAS_VECTORS
  if (dtype == DType::kFloat32) return reduction_among<float, kAdd, kMul, kMax, kMin>(axis, op, accumulate);
  if (dtype == DType::kFloat64) return reduction_among<double, kAdd, kMul, kMax, kMin>(axis, op, accumulate);
  if (dtype == DType::kInt32) return reduction_among<std::int32_t, kMax, kMin>(axis, op, accumulate);
  if (dtype == DType::kUInt8) return reduction_among<std::uint8_t, kAnd, kOr>(axis, op, accumulate);
  if (dtype == DType::kUInt32) return reduction_among<std::uint32_t, kAdd>(axis, op, accumulate);
  if (dtype == DType::kUInt64) return reduction_among<std::uint64_t, kAdd>(axis, op, accumulate);
#endif
  return nullptr;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

HWY_EXPORT(reduction_loop);

TileOp tile::find_vector_reduction(Axis axis, ir::MapOp op, DType dtype, bool accumulate) {
  return HWY_DYNAMIC_DISPATCH(reduction_loop)(axis, op, dtype, accumulate);
}

}  // namespace headrace::cpu
#endif
