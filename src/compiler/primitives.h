#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "headrace/dtype.h"
#include "headrace/error.h"

// The vocabulary that lowerings, the compiler and the backends share.
namespace headrace::ir {

// Elementwise operations. Operands and result have one type unless stated. Backends see float16 and bfloat16 only in
// kCopy, kCast, kBitcast and kSelect: the builder computes the rest in float32. Integer arithmetic wraps.
enum class MapOp : std::uint8_t {
  // One operand.
  kCopy,
  kCast,     // As headrace::convert.
  kBitcast,  // Between types of one size.
  kNeg,
  kAbs,
  kSign,  // NaN stays NaN.
  kNot,   // Logical on bool, bitwise on integers.
  // One operand, floats only.
  kFloor,
  kCeil,
  kRound,  // Halves go to even.
  kSqrt,
  kRsqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kSigmoid,
  kSin,
  kCos,
  kErf,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,          // Integers truncate; x / 0 is 0 and MIN / -1 is MIN.
  kRem,          // C's % and fmod; for integers x % 0 and x % -1 are 0.
  kPow,          // For integers, a negative exponent gives 0.
  kMax,          // NaN if either is.
  kMin,          // NaN if either is.
  kAnd,          // Bool and integers.
  kOr,           // Bool and integers.
  kXor,          // Bool and integers.
  kShiftLeft,    // The count is clamped to [0, bits - 1].
  kShiftRight,   // Likewise; arithmetic on signed types.
  kReluGrad,     // (g, x): x > 0 ? g : g * 0. Floats only.
  kTanhGrad,     // (g, y): g * (1 - y * y). Floats only.
  kSigmoidGrad,  // (g, y): g * y * (1 - y). Floats only.
  // Two operands of any numeric or bool type, and a bool result.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  // (bool, a, b).
  kSelect,
};

constexpr int arity(MapOp op) { return op < MapOp::kAdd ? 1 : op < MapOp::kSelect ? 2 : 3; }
constexpr bool is_comparison(MapOp op) { return op >= MapOp::kEqual && op <= MapOp::kLessEqual; }
std::string_view name_of(MapOp op);

// Inside a program a string is a `const std::string*`, which can be moved but not computed on.
constexpr std::int64_t element_bytes(DType dtype) {
  return static_cast<std::int64_t>(is_host_only(dtype) ? sizeof(void*) : size_of(dtype));
}

// How a filter or pooling window moves over the height and width of an NHWC image.
template <class Size>
struct BasicWindow {
  std::array<std::int64_t, 2> size{1, 1};  // Pooling only: a convolution's is its filter's.
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> dilation{1, 1};  // Convolution only.
  // Padding before the first row and column. What follows the last is implied by the output's size.
  std::array<Size, 2> padding{0, 0};
};

// Operands are dense and row-major unless stated. No output is empty, and only the inputs of kGather and
// kScatter can be. Indices are int32 or int64.
enum class KernelKind : std::uint8_t {
  // A Region over strided operands, which all have the region's shape.
  kRegion,
  // Inputs a0, b0, a1, b1, ...: the sum of ai [..., m, ki] times bi [..., ki, n]. float32, float64, int32 or int64.
  // Inputs are strided. Batch strides may be 0; of the last two, one is 1 and the other at least the first's extent.
  kMatMul,
  // x [n,h,w,c], filter [kh,kw,c/groups,k] -> y [n,oh,ow,k]. float32 or float64, as are the next two.
  kConv,
  // dy, filter -> dx.
  kConvInputGrad,
  // x, dy -> dfilter.
  kConvFilterGrad,
  // x [n,h,w,c] -> y [n,oh,ow,c] by `op`: kMax (any numeric type but the halves) or kAdd (floats). Padding is skipped.
  kPool,
  // x, dy -> dx for kMax, where each dy goes to its window's first largest element; dy -> dx for kAdd.
  kPoolGrad,
  // x, values (shaped as x) -> the value at the position of each window's first largest x.
  kPoolSelect,
  // x [outer,n,inner] -> int64 [outer,inner]: the first position of the kMax or kMin. A NaN never wins over a number.
  kArgReduce,
  // table [outer,n,inner], indices [m] -> [outer,m,inner]. Fails on an index outside [0,n).
  kGather,
  // indices [m], updates [m,inner] -> updates table [n,inner] in place by `op`: kCopy (the last one wins), kAdd, kSub,
  // kMul, kDiv, kMax or kMin, in the order of the indices. Fails on an index outside [0,n), before writing anything.
  kScatter,
  // x [outer,n,inner] -> its inclusive running kAdd or kMul along n.
  kScan,
  // x [outer,n] -> int32 [outer,k]: the start of each row's stable order, ascending for kMin, descending for kMax.
  // NaN is larger than any number, and -0 equals 0.
  kSort,
  // uint64 [3] (seed, seed2, offset) -> uint32 [n]: TensorFlow's Philox stream, from its 128-bit sample `offset` on.
  kRandomBits,
  // The same input -> float32 or float64 [n]: TensorFlow's truncated normal samples.
  kTruncatedNormal,
  // bool [1], no output. Fails with `message` if it is false.
  kCheck,
};

std::string_view name_of(KernelKind kind);

}  // namespace headrace::ir
