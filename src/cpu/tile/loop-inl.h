// The loop that applies a vector function to a tile. Included once for each Highway target.
#if defined(HEADRACE_CPU_TILE_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_TILE_LOOP_INL_H
#undef HEADRACE_CPU_TILE_LOOP_INL_H
#else
#define HEADRACE_CPU_TILE_LOOP_INL_H
#endif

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
  HWY_INLINE void start_row() {
    if (uniform_) value_ = broadcast(D(), data_);
  }
  HWY_INLINE void next_row() { data_ += stride_; }
  template <class Lanes>
  HWY_INLINE auto at(std::int64_t column, Lanes lanes) const {
    return uniform_ ? value_ : load(D(), data_ + column * sizeof(T), lanes);
  }

 private:
  using T = typename F::template Operand<kIndex>;
  using D = hn::Rebind<T, typename F::D>;

  const std::byte* data_;
  std::int64_t stride_;
  bool uniform_;
  hn::Vec<D> value_ = hn::Zero(D());
};

template <class F, int kIndex>
class Input<F, kIndex, false> {
 public:
  HWY_INLINE Input(const TileShape& /*shape*/, const void* /*data*/, unsigned /*uniform*/) {}
  HWY_INLINE bool is_flat(std::int64_t /*columns*/) const { return true; }
  HWY_INLINE void start_row() {}
  HWY_INLINE void next_row() {}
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
  const std::int64_t tail = columns & (kLanes - 1), whole = columns - tail;
  while (true) {
    a.start_row(), b.start_row(), c.start_row();
    Out* const to = static_cast<Out*>(out);
    std::int64_t i = 0;
    if constexpr (F::kUnroll == 4) {
      for (; i + 4 * kLanes <= whole; i += 4 * kLanes) {
        const auto v0 = evaluate(a, b, c, i, All()), v1 = evaluate(a, b, c, i + kLanes, All());
        const auto v2 = evaluate(a, b, c, i + 2 * kLanes, All()), v3 = evaluate(a, b, c, i + 3 * kLanes, All());
        store(v0, d, to + i, All());
        store(v1, d, to + i + kLanes, All());
        store(v2, d, to + i + 2 * kLanes, All());
        store(v3, d, to + i + 3 * kLanes, All());
      }
    }
    for (; i < whole; i += kLanes) store(evaluate(a, b, c, i, All()), d, to + i, All());
    if (tail != 0) store(evaluate(a, b, c, whole, tail), d, to + whole, tail);
    if (--rows == 0) return;
    out = static_cast<std::byte*>(out) + out_stride;
    a.next_row(), b.next_row(), c.next_row();
  }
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
