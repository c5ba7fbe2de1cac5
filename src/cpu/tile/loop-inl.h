// The loop that applies a vector function to a tile. Included once for each Highway target.
#if defined(HEADRACE_CPU_TILE_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_TILE_LOOP_INL_H
#undef HEADRACE_CPU_TILE_LOOP_INL_H
#else
#define HEADRACE_CPU_TILE_LOOP_INL_H
#endif

#include <bit>
#include <tuple>

#include "cpu/simd-inl.h"
#include "cpu/tile/finders.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

// The base of a vector function, which adds a static `apply` from vectors of Ins to a vector of Out. All of them have
// as many lanes as a full vector of Lane.
template <class Lane, class Out, class... Ins>
struct Signature {
  using D = hn::ScalableTag<Lane>;
  using Result = Out;
  static constexpr int kArity = sizeof...(Ins);
  // Vectors in one turn of the main loop: 1 or 4.
  static constexpr int kUnroll = 1;

  template <int kIndex>
  using Operand = std::tuple_element_t<kIndex, std::tuple<Ins...>>;
};

// One row of one input.
template <class F, int kIndex, bool kExists = (kIndex < F::kArity)>
class Input {
 public:
  HWY_INLINE Input(const TileShape& shape, const void* data, unsigned uniform)
      : data_(static_cast<const std::byte*>(data)),
        stride_(shape.row_strides[kIndex + 1]),
        uniform_((uniform >> kIndex & 1U) != 0) {}

  HWY_INLINE bool is_flat(std::int64_t columns) const {
    return stride_ == (uniform_ ? 0 : columns * static_cast<std::int64_t>(sizeof(T)));
  }
  HWY_INLINE void start_row(std::int64_t row) {
    row_ = data_ + row * stride_;
    if (uniform_) value_ = broadcast(D(), row_);
  }
  template <class Lanes>
  HWY_INLINE auto at(std::int64_t column, Lanes lanes) const {
    return uniform_ ? value_ : load(D(), row_ + column * sizeof(T), lanes);
  }

 private:
  using T = typename F::template Operand<kIndex>;
  using D = hn::Rebind<T, typename F::D>;

  const std::byte *data_, *row_ = nullptr;
  std::int64_t stride_;
  bool uniform_;
  hn::Vec<D> value_ = hn::Zero(D());
};

template <class F, int kIndex>
class Input<F, kIndex, false> {
 public:
  HWY_INLINE Input(const TileShape& /*shape*/, const void* /*data*/, unsigned /*uniform*/) {}
  HWY_INLINE bool is_flat(std::int64_t /*columns*/) const { return true; }
  HWY_INLINE void start_row(std::int64_t /*row*/) {}
};

template <class F, class Lanes>
HWY_INLINE auto evaluate(const Input<F, 0>& a, const Input<F, 1>& b, const Input<F, 2>& c, std::int64_t i, Lanes n) {
  if constexpr (F::kArity == 1) return F::apply(a.at(i, n));
  if constexpr (F::kArity == 2) return F::apply(a.at(i, n), b.at(i, n));
  if constexpr (F::kArity == 3) return F::apply(a.at(i, n), b.at(i, n), c.at(i, n));
}

template <class F>
HWY_INLINE void map_tile(const TileShape& shape, void* out, const void* first, const void* second, const void* third,
                         unsigned uniform) {
  using Out = typename F::Result;
  const hn::Rebind<Out, typename F::D> d;
  constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(typename F::D()));
  Input<F, 0> a(shape, first, uniform);
  Input<F, 1> b(shape, second, uniform);
  Input<F, 2> c(shape, third, uniform);
  std::int64_t rows = shape.rows, columns = shape.columns;
  const std::int64_t out_stride = shape.row_strides[0];
  if (rows > 1 && out_stride == columns * static_cast<std::int64_t>(sizeof(Out)) && a.is_flat(columns) &&
      b.is_flat(columns) && c.is_flat(columns)) {
    columns *= rows;
    rows = 1;
  }
  // A masked store delays any later load that overlaps its full width, which is ruinous in place. So rows narrower than
  // a vector are taken in an order that keeps successive ones apart, and wider ones need no masks.
  if (columns < kLanes) {
    const std::int64_t step = rows == 1 ? 1 : 2 * kLanes >> std::bit_width(static_cast<std::uint64_t>(columns));
    for (std::int64_t start = 0; start < step; ++start) {
      for (std::int64_t row = start; row < rows; row += step) {
        a.start_row(row), b.start_row(row), c.start_row(row);
        store(evaluate(a, b, c, 0, columns), d, static_cast<std::byte*>(out) + row * out_stride, columns);
      }
    }
    return;
  }
  const std::int64_t last = columns - kLanes;
  std::int64_t row = 0;
  do {
    a.start_row(row), b.start_row(row), c.start_row(row);
    Out* const to = reinterpret_cast<Out*>(static_cast<std::byte*>(out) + row * out_stride);
    // It may overlap its neighbour, so it is computed before anything is overwritten.
    const auto last_vector = evaluate(a, b, c, last, All());
    std::int64_t i = 0;
    if constexpr (F::kUnroll == 4) {
      for (; i + 3 * kLanes < last; i += 4 * kLanes) {
        const auto v0 = evaluate(a, b, c, i, All()), v1 = evaluate(a, b, c, i + kLanes, All());
        const auto v2 = evaluate(a, b, c, i + 2 * kLanes, All()), v3 = evaluate(a, b, c, i + 3 * kLanes, All());
        store(v0, d, to + i, All());
        store(v1, d, to + i + kLanes, All());
        store(v2, d, to + i + 2 * kLanes, All());
        store(v3, d, to + i + 3 * kLanes, All());
      }
    }
    for (; i < last; i += kLanes) store(evaluate(a, b, c, i, All()), d, to + i, All());
    store(last_vector, d, to + last, All());
  } while (++row < rows);
}

template <class F>
HWY_NOINLINE void map_any_mask(const TileShape& shape, void* out, const void* a, const void* b, const void* c,
                               unsigned uniform) {
  map_tile<F>(shape, out, a, b, c, uniform);
}

// A function that is worth unrolling also gets a loop for each mask; the others share one.
template <class F, unsigned kUniform = 0>
void map(const TileShape& shape, void* out, const void* a, const void* b, const void* c) {
  if constexpr (F::kUnroll > 1 || F::kArity == 1) {
    map_tile<F>(shape, out, a, b, c, kUniform);
  } else {
    map_any_mask<F>(shape, out, a, b, c, kUniform);
  }
}

template <class F>
TileOp loop_of([[maybe_unused]] unsigned uniform) {
  if constexpr (F::kArity == 1) return map<F>;
  if constexpr (F::kArity == 2) return uniform == 0 ? map<F> : uniform == 1 ? map<F, 1> : map<F, 2>;
  if constexpr (F::kArity == 3) return std::array{map<F>, map<F, 2>, map<F, 4>, map<F, 6>}[uniform / 2];
}

// The loop of F<op, T> if `op` is one of kOps.
template <template <ir::MapOp, class> class F, class T, ir::MapOp... kOps>
TileOp find_among(ir::MapOp op, unsigned uniform) {
  TileOp loop = nullptr;
  ((loop = op == kOps ? loop_of<F<kOps, T>>(uniform) : loop), ...);
  return loop;
}

template <ir::MapOp kOp, class T, class Out = T, class Lane = T>
using SignatureOf = std::conditional_t<ir::arity(kOp) == 1, Signature<Lane, Out, T>, Signature<Lane, Out, T, T>>;

// Bools are bytes, 0 or 1.
template <class D>
HWY_INLINE auto bools_from_mask(D /*d*/, hn::Mask<D> mask) {
  const hn::RebindToUnsigned<D> du;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(du, mask), hn::Set(du, 1));
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return ones;
  } else {
    return hn::TruncateTo(hn::Rebind<std::uint8_t, D>(), ones);
  }
}

// Zero-extends bytes to the unsigned lanes of D.
template <class D, class Bytes>
HWY_INLINE hn::Vec<D> widen_bytes([[maybe_unused]] D d, Bytes bytes) {
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return bytes;
  } else if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::PromoteTo(d, hn::PromoteTo(hn::Rebind<std::uint32_t, D>(), bytes));
  } else {
    return hn::PromoteTo(d, bytes);
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
