// The tile loops whose results are exact.
#include <cmath>
#include <functional>

#include "core/dispatch.h"
#include "cpu/tile_ops.h"
#include "support.h"

namespace headrace::cpu {
namespace {

using enum ir::MapOp;
using Wide = __int128;
using Reference = std::function<Number(Number, Number, Number)>;

HEADRACE_TARGET_SUITE(Tile);

struct Layout {
  std::int64_t rows, columns, gap;

  std::int64_t pitch() const { return columns + gap; }
  std::int64_t count() const { return rows * pitch() - gap; }
};
constexpr Layout kLayouts[] = {{1, 1, 0}, {9, 10, 0}, {5, 10, 3}, {2, 16, 1}, {2, 85, 2}, {1, 333, 0}};

std::int64_t bytes(DType dtype, std::int64_t count) { return count * ir::element_bytes(dtype); }

Number wrapped(DType dtype, Wide value) {
  return dispatch(dtype, [&]<class T>(T) -> Number {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(value);
    return NAN;
  });
}

Wide times(Wide a, Wide b) { return static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b); }

Wide integer_reference(ir::MapOp op, DType dtype, Wide a, Wide b) {
  const int shift = static_cast<int>(std::clamp<Wide>(b, 0, bytes(dtype, 8) - 1));
  // clang-format off
  switch (op) {
    case kNeg: return -a;
    case kAbs: return a < 0 ? -a : a;
    case kSign: return a < 0 ? -1 : a > 0 ? 1 : 0;
    case kNot: return dtype == DType::kBool ? 1 - a : ~a;
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return times(a, b);
    case kDiv: return b == 0 ? 0 : a / b;
    case kRem: return b == 0 ? 0 : a % b;
    case kPow: return b <= 0 ? (b == 0 ? 1 : 0) : times(b % 2 == 0 ? 1 : a, integer_reference(op, dtype, times(a, a), b / 2));
    case kMax: return std::max(a, b);
    case kMin: return std::min(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return times(a, Wide{1} << shift);
    default: return a >> shift;
  }
  // clang-format on
}

template <class T>
T float_reference(ir::MapOp op, T a, T b) {
  // clang-format off
  switch (op) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kSign: return a == 0 || std::isnan(a) ? a : std::copysign(T{1}, a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::rint(a);
    case kSqrt: return std::sqrt(a);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kMax: return std::isunordered(a, b) ? NAN : std::max(a, b);
    case kMin: return std::isunordered(a, b) ? NAN : std::min(a, b);
    case kReluGrad: return b > 0 ? a : a * 0;
    case kTanhGrad: return a * (1 - b * b);
    default: return a * b * (1 - b);
  }
  // clang-format on
}

Number reference(ir::MapOp op, DType dtype, Number a, Number b) {
  if (ir::is_comparison(op)) return op == kEqual ? a == b : op == kNotEqual ? a != b : op == kLess ? a < b : a <= b;
  if (dtype == DType::kFloat32) return float_reference(op, static_cast<float>(a), static_cast<float>(b));
  if (dtype == DType::kFloat64) return float_reference(op, static_cast<double>(a), static_cast<double>(b));
  return wrapped(dtype, integer_reference(op, dtype, static_cast<Wide>(a), static_cast<Wide>(b)));
}

// Also checks that the gaps between output rows are left alone.
void check_map(ir::MapOp op, DType result, DType operand, unsigned uniform, const Reference& expect) {
  const TileOp loop = find_map(op, result, operand, uniform);
  ASSERT_NE(loop, nullptr) << "op " << static_cast<int>(op) << " of " << name_of(operand);
  for (const Layout& layout : kLayouts) {
    const Array out = Array::small(result, layout.count(), 9);
    TileShape shape{layout.rows, layout.columns, {bytes(result, layout.pitch())}};
    std::vector<Array> inputs;
    std::array<const void*, 3> addresses{};
    for (int i = 0; i < ir::arity(op); ++i) {
      const bool is_uniform = (uniform >> i & 1U) != 0;
      const DType dtype = op == kSelect && i == 0 ? DType::kBool : operand;
      inputs.push_back(Array::awkward(dtype, is_uniform ? layout.rows : layout.count(), i + layout.columns));
      shape.row_strides[i + 1] = bytes(dtype, is_uniform ? 1 : layout.pitch());
      addresses[i] = inputs[i].at(0);
    }
    std::vector<Number> expected = out.values();
    for (std::int64_t at = 0; at < layout.count(); ++at) {
      if (at % layout.pitch() >= layout.columns) continue;
      Number values[3] = {};
      for (int i = 0; i < ir::arity(op); ++i)
        values[i] = inputs[i][(uniform >> i & 1U) != 0 ? at / layout.pitch() : at];
      expected[at] = expect(values[0], values[1], values[2]);
    }
    loop(shape, out.at(0), addresses[0], addresses[1], addresses[2]);
    ASSERT_TRUE(same(out, expected)) << "op " << static_cast<int>(op) << " of " << name_of(operand) << ", mask "
                                     << uniform << ", " << layout.columns << " columns";
  }
}

void check_ops(DType dtype, std::initializer_list<ir::MapOp> ops) {
  for (const ir::MapOp op : ops) {
    for (unsigned uniform = 0; uniform < (ir::arity(op) == 2 ? 3U : 1U); ++uniform) {
      check_map(op, ir::is_comparison(op) ? DType::kBool : dtype, dtype, uniform,
                [&](Number a, Number b, Number) { return reference(op, dtype, a, b); });
    }
  }
}

std::vector<DType> all_types() {
  std::vector<DType> types(std::begin(kComputedTypes), std::end(kComputedTypes));
  types.insert(types.end(), {DType::kFloat16, DType::kBFloat16});
  return types;
}

TEST_P(Tile, Arithmetic) {
  for (const DType dtype : kComputedTypes) {
    check_ops(dtype, {kMax, kMin, kEqual, kNotEqual, kLess, kLessEqual});
    if (is_numeric(dtype)) check_ops(dtype, {kNeg, kAbs, kSign, kAdd, kSub, kMul, kDiv, kRem});
    if (is_floating(dtype)) check_ops(dtype, {kFloor, kCeil, kRound, kSqrt, kReluGrad, kTanhGrad, kSigmoidGrad});
    if (!is_floating(dtype)) check_ops(dtype, {kNot, kAnd, kOr, kXor});
    if (is_integer(dtype)) check_ops(dtype, {kPow, kShiftLeft, kShiftRight});
  }
}

TEST_P(Tile, CopyAndSelect) {
  for (const DType dtype : all_types()) {
    for (const unsigned uniform : {0, 1})
      check_map(kCopy, dtype, dtype, uniform, [](Number a, Number, Number) { return a; });
    for (const unsigned uniform : {0, 2, 4, 6}) {
      check_map(kSelect, dtype, dtype, uniform, [](Number a, Number b, Number c) { return a != 0 ? b : c; });
    }
  }
  EXPECT_EQ(find_map(kCopy, DType::kString, DType::kString, 0), find_map(kBitcast, DType::kInt64, DType::kFloat64, 0));
}

TEST_P(Tile, Casts) {
  for (const DType from : all_types()) {
    for (const DType to : all_types()) {
      check_map(kCast, to, from, 0, [&](Number a, Number, Number) {
        return is_integer(to) && !is_floating(from) ? wrapped(to, static_cast<Wide>(a)) : rounded(to, a);
      });
    }
  }
}

TEST_P(Tile, MasksWithoutALoopGiveNull) {
  EXPECT_EQ(find_map(kExp, DType::kFloat32, DType::kFloat32, 1), nullptr);
  EXPECT_EQ(find_map(kAdd, DType::kFloat32, DType::kFloat32, 3), nullptr);
  EXPECT_EQ(find_map(kSelect, DType::kFloat32, DType::kFloat32, 1), nullptr);
}

TEST_P(Tile, WorksInPlaceWithRepeatedAndReversedRows) {
  constexpr std::int64_t kRows = 19;
  for (const std::int64_t columns : {1, 3, 10, 20, 75}) {
    const Array x = Array::small(DType::kFloat32, kRows * columns, 1), bias = Array::small(DType::kFloat32, columns, 2);
    std::vector<Number> expected = x.values();
    for (std::int64_t i = 0; i < x.count(); ++i) expected[i] -= bias[i % columns];
    void* last_row = x.at((kRows - 1) * columns);
    const TileShape shape{kRows, columns, {-4 * columns, -4 * columns, 0}};
    find_map(kSub, x.dtype(), x.dtype(), 0)(shape, last_row, last_row, bias.at(0), nullptr);
    EXPECT_TRUE(same(x, expected));
  }
}

void check_reduction(ir::MapOp op, DType dtype, bool by_row, bool accumulate, const Layout& layout) {
  // Floats must be exact in any order.
  Array in = Array::awkward(dtype, layout.count(), layout.columns);
  if (is_floating(dtype) && (op == kAdd || op == kMul || layout.gap > 0)) {
    in = Array::small(dtype, layout.count(), 3, 9);
    for (std::int64_t i = 0; i < in.count(); ++i)
      in.set(i, op != kMul ? in[i] - 20 : in[i] == 0 ? 2 : in[i] < 5 ? -1 : 1);
  }
  const Array out = Array::small(dtype, by_row ? 2 * layout.rows - 1 : layout.columns, 4);
  std::vector<Number> expected = out.values();
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    for (std::int64_t column = 0; column < layout.columns; ++column) {
      Number& total = expected[by_row ? 2 * row : column];
      const Number value = in[row * layout.pitch() + column];
      total = (by_row ? column : row) == 0 && !accumulate ? value : reference(op, dtype, total, value);
    }
  }
  const TileOp loop = (by_row ? find_row_reduction : find_column_reduction)(op, dtype, accumulate);
  loop({layout.rows, layout.columns, {bytes(dtype, 2), bytes(dtype, layout.pitch())}}, out.at(0), in.at(0), nullptr,
       nullptr);
  ASSERT_TRUE(same(out, expected)) << "op " << static_cast<int>(op) << (by_row ? " by row, " : " by column, ")
                                   << layout.columns;
}

TEST_P(Tile, Reductions) {
  for (const DType dtype : kComputedTypes) {
    for (const ir::MapOp op : {kAdd, kMul, kMax, kMin, kAnd, kOr}) {
      if (is_floating(dtype) && (op == kAnd || op == kOr)) continue;
      for (const Layout& layout : kLayouts) {
        for (int mode = 0; mode < 4; ++mode) check_reduction(op, dtype, mode % 2 == 0, mode < 2, layout);
      }
    }
  }
}

TEST_P(Tile, StridedCopies) {
  for (const DType dtype : {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64}) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {40, 3}, {5, 9}, {16, 16}, {19, 37}}) {
      // Row and column steps: dense, transposed, and with no contiguous axis.
      const std::pair<int, int> steps[] = {{columns, 1}, {1, rows}, {2 * columns, 2}};
      for (const auto& to : steps) {
        for (const auto& from : steps) {
          const auto index = [](std::pair<int, int> step, int row, int column) {
            return row * step.first + column * step.second;
          };
          const Array in = Array::awkward(dtype, index(from, rows - 1, columns - 1) + 1, 5);
          const Array out = Array::small(dtype, index(to, rows - 1, columns - 1) + 1, 6);
          std::vector<Number> expected = out.values();
          for (int i = 0; i < rows * columns; ++i) {
            expected[index(to, i / columns, i % columns)] = in[index(from, i / columns, i % columns)];
          }
          find_strided_copy(bytes(dtype, 1))(rows, columns,
                                             {out.at(0), bytes(dtype, to.first), bytes(dtype, to.second)},
                                             {in.at(0), bytes(dtype, from.first), bytes(dtype, from.second)});
          ASSERT_TRUE(same(out, expected)) << rows << " by " << columns;
        }
      }
    }
  }
}

TEST_P(Tile, StridedCopiesReverseColumns) {
  for (const DType dtype : {DType::kUInt8, DType::kUInt32, DType::kUInt64}) {
    for (const std::int64_t columns : {3, 16, 37}) {
      const Array in = Array::awkward(dtype, 2 * columns, 5), out(dtype, 2 * columns);
      std::vector<Number> expected = in.values();
      std::reverse(expected.begin(), expected.end());
      find_strided_copy(bytes(dtype, 1))(2, columns, {out.at(0), bytes(dtype, columns), bytes(dtype, 1)},
                                         {in.at(2 * columns - 1), bytes(dtype, -columns), bytes(dtype, -1)});
      EXPECT_TRUE(same(out, expected));
    }
  }
}

}  // namespace
}  // namespace headrace::cpu
