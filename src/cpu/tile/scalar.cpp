// One element at a time: for rare types and ops, and for machines without vectors.
#include <cstring>

#include "core/dispatch.h"
#include "cpu/scalar_ops.h"
#include "cpu/tile/finders.h"

namespace headrace::cpu::tile {
namespace {

using enum ir::MapOp;

// Bits are moved as unsigned integers, whatever type they have.
template <class T>
T read(const T* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void write(T* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// Computes one row. An input's step is 1, or 0 if it is uniform.
struct Row {
  std::int64_t columns, a_step, b_step, c_step;
  void* out;
  const void *a, *b, *c;
};
using RowLoop = void (*)(const Row& row);

[[gnu::noinline]] void for_each_row(const TileShape& shape, void* out, const void* a, const void* b, const void* c,
                                    RowLoop loop, unsigned uniform_and_arity) {
  const unsigned dense = ~uniform_and_arity, arity = uniform_and_arity >> 3U;
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    const void* first = row_of<void>(a, shape, 1, row);
    loop({shape.columns, dense & 1U, dense >> 1U & 1U, dense >> 2U & 1U, row_of<void>(out, shape, 0, row), first,
          arity > 1 ? row_of<void>(b, shape, 2, row) : first, arity > 2 ? row_of<void>(c, shape, 3, row) : first});
  }
}

template <RowLoop kLoop, unsigned kArity, unsigned kUniform = 0>
void tile_of(const TileShape& shape, void* out, const void* a, const void* b, const void* c) {
  for_each_row(shape, out, a, b, c, kLoop, kUniform | kArity << 3U);
}

template <ir::MapOp kOp, class T>
void map_row(const Row& row) {
  const auto [columns, a_step, b_step, c_step, out, a, b, c] = row;
  for (std::int64_t i = 0; i < columns; ++i) {
    if constexpr (kOp == kSelect) {
      const T *yes = static_cast<const T*>(b) + i * b_step, *no = static_cast<const T*>(c) + i * c_step;
      write(static_cast<T*>(out) + i, read(static_cast<const bool*>(a)[i] ? yes : no));
    } else if constexpr (kOp == kCopy) {
      write(static_cast<T*>(out) + i, read(static_cast<const T*>(a) + i * a_step));
    } else {
      auto value =
          apply_scalar<kOp>(read(static_cast<const T*>(a) + i * a_step), read(static_cast<const T*>(b) + i * b_step));
      write(static_cast<decltype(value)*>(out) + i, value);
    }
  }
}

template <class To, class From>
void cast_row(const Row& row) {
  const auto [columns, a_step, b_step, c_step, out, a, b, c] = row;
  for (std::int64_t i = 0; i < columns; ++i) {
    write(static_cast<To*>(out) + i, convert<To>(read(static_cast<const From*>(a) + i)));
  }
}

template <ir::MapOp kOp, class T>
TileOp map_loop(unsigned uniform) {
  constexpr RowLoop kRow = map_row<kOp, T>;
  if constexpr (kOp == kSelect) {
    return std::array{tile_of<kRow, 3, 0>, tile_of<kRow, 3, 2>, tile_of<kRow, 3, 4>, tile_of<kRow, 3, 6>}[uniform / 2];
  } else if constexpr (ir::arity(kOp) == 2) {
    return uniform == 0 ? tile_of<kRow, 2> : uniform == 1 ? tile_of<kRow, 2, 1> : tile_of<kRow, 2, 2>;
  } else if constexpr (kOp == kCopy) {
    return uniform == 0 ? tile_of<kRow, 1> : tile_of<kRow, 1, 1>;
  } else {
    return tile_of<kRow, 1>;
  }
}

template <class T, ir::MapOp... kOps>
TileOp find_among(ir::MapOp op, unsigned uniform) {
  TileOp loop = nullptr;
  ((loop = op == kOps ? map_loop<kOps, T>(uniform) : loop), ...);
  return loop;
}

template <class T>
TileOp find_typed_map(ir::MapOp op, unsigned uniform) {
  if constexpr (std::is_floating_point_v<T>) {
    return find_among<T, kNeg, kAbs, kSign, kFloor, kCeil, kRound, kSqrt, kRsqrt, kExp, kExpm1, kLog, kLog1p, kTanh,
                      kSigmoid, kSin, kCos, kErf, kAdd, kSub, kMul, kDiv, kRem, kPow, kMax, kMin, kReluGrad, kTanhGrad,
                      kSigmoidGrad, kEqual, kNotEqual, kLess, kLessEqual>(op, uniform);
  } else if constexpr (is_integer(dtype_of<T>)) {
    if constexpr (std::is_unsigned_v<T>) {
      if (ignores_sign(op)) {
        return find_among<T, kCopy, kSelect, kNeg, kNot, kAdd, kSub, kMul, kAnd, kOr, kXor, kEqual, kNotEqual>(op,
                                                                                                               uniform);
      }
    }
    return find_among<T, kAbs, kSign, kDiv, kRem, kPow, kMax, kMin, kShiftLeft, kShiftRight, kLess, kLessEqual>(
        op, uniform);
  } else {
    return nullptr;
  }
}

// Reduces `count` elements that lie `stride` bytes apart into *out.
using LineLoop = void (*)(void* out, const std::byte* in, std::int64_t count, std::int64_t stride, bool accumulate);

template <ir::MapOp kOp, class T>
void reduce_line(void* out, const std::byte* in, std::int64_t count, std::int64_t stride, bool accumulate) {
  T total = identity_of<kOp, T>();
  for (std::int64_t i = 0; i < count; ++i) {
    total = apply_scalar<kOp>(total, read(reinterpret_cast<const T*>(in + i * stride)));
  }
  write(static_cast<T*>(out), accumulate ? apply_scalar<kOp>(read(static_cast<T*>(out)), total) : total);
}

[[gnu::noinline]] void for_each_line(const TileShape& shape, void* out, const void* in, LineLoop loop, Axis axis,
                                     std::int64_t size, bool accumulate) {
  const auto* first = static_cast<const std::byte*>(in);
  const std::int64_t stride = shape.row_strides[1];
  if (axis == Axis::kRow) {
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      loop(row_of<void>(out, shape, 0, row), first + row * stride, shape.columns, size, accumulate);
    }
  } else {
    for (std::int64_t at = 0; at < shape.columns * size; at += size) {
      loop(static_cast<std::byte*>(out) + at, first + at, shape.rows, stride, accumulate);
    }
  }
}

template <ir::MapOp kOp, class T, Axis kAxis, bool kAccumulate>
void reduce(const TileShape& shape, void* out, const void* in, const void* /*b*/, const void* /*c*/) {
  for_each_line(shape, out, in, reduce_line<kOp, T>, kAxis, sizeof(T), kAccumulate);
}

template <ir::MapOp kOp, class T>
TileOp reduction_loop(Axis axis, bool accumulate) {
  if constexpr (!is_canonical<T>(kOp) || (std::is_floating_point_v<T> && (kOp == kAnd || kOp == kOr))) {
    return nullptr;
  } else if (axis == Axis::kRow) {
    return accumulate ? reduce<kOp, T, Axis::kRow, true> : reduce<kOp, T, Axis::kRow, false>;
  } else {
    return accumulate ? reduce<kOp, T, Axis::kColumn, true> : reduce<kOp, T, Axis::kColumn, false>;
  }
}

template <class T, ir::MapOp... kOps>
TileOp find_reduction_among(Axis axis, ir::MapOp op, bool accumulate) {
  TileOp loop = nullptr;
  ((loop = op == kOps ? reduction_loop<kOps, T>(axis, accumulate) : loop), ...);
  return loop;
}

}  // namespace

TileOp find_scalar_map(ir::MapOp op, DType dtype, unsigned uniform) {
  return dispatch(dtype, [&]<class T>(T) { return find_typed_map<T>(op, uniform); });
}

TileOp find_scalar_cast(DType to, DType from) {
  return dispatch(to, [&]<class To>(To) {
    return dispatch(from, []<class From>(From) -> TileOp {
      constexpr bool kToSigned = is_integer(dtype_of<To>) && std::is_signed_v<To> && std::is_integral_v<From>;
      if constexpr (std::is_same_v<To, From> || std::is_same_v<From, bool> || kToSigned) {
        return nullptr;  // Not canonical.
      } else {
        return tile_of<cast_row<To, From>, 1>;
      }
    });
  });
}

TileOp find_scalar_reduction(Axis axis, ir::MapOp op, DType dtype, bool accumulate) {
  return dispatch(dtype, [&]<class T>(T) -> TileOp {
    if constexpr (is_half(dtype_of<T>) || std::is_same_v<T, bool>) {
      return nullptr;
    } else {
      return find_reduction_among<T, kAdd, kMul, kMax, kMin, kAnd, kOr>(axis, op, accumulate);
    }
  });
}

}  // namespace headrace::cpu::tile
