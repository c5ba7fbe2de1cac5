#include "cpu/matmul/ragged.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/ragged.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/matmul/groups-inl.h"
#include "cpu/matmul/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

using Floats = Vector<float>;
constexpr Tag<float> kFloats;
constexpr int kWidth = kLanes<float>, kQuad = kGroup<float>;

// Element `index` of a quad in every lane. The first comes from a shuffle, which spares a load.
HWY_INLINE Floats spread(Floats quad, const float* address, int index) {
  return index == 0 ? hn::Broadcast<0>(quad) : hn::Set(kFloats, address[index]);
}

// kEdges counts the edge's quads of columns.
template <int kRows, int kEdges>
HWY_NOINLINE void tiles_along_steps(const MicroProduct& product, const float* a, const float* b, const float* edge,
                                    float* c, std::int64_t tiles) {
  const std::int64_t b_k_stride = product.b_k_stride, c_row_stride = product.c_row_stride;
  for (; tiles > 0; --tiles, a += kRows * product.a_row_stride) {
    Floats sums[kRows], edge_sums[kRows * kEdges];
    HEADRACE_UNROLL for (Floats& sum : sums) sum = hn::Zero(kFloats);
    HEADRACE_UNROLL for (Floats& sum : edge_sums) sum = hn::Zero(kFloats);
    RowCursor<float, kRows> left(a, product.a_row_stride);
    const float *right = b, *right_edge = edge;
    const auto add_edge = [&](int r, Floats quad) HWY_ATTR {
      HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) {
        Floats& sum = edge_sums[r * kEdges + e];
        sum = hn::MulAdd(quad, hn::LoadU(kFloats, right_edge + e * kWidth), sum);
      }
    };
    std::int64_t steps = product.terms->k;
    for (; steps >= kQuad; steps -= kQuad, right_edge += kEdges * kWidth) {
      HEADRACE_UNROLL for (int i = 0; i < kQuad; ++i, right = opaque(right + b_k_stride)) {
        const Floats weights = hn::LoadU(kFloats, right);
        HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          const Floats quad = hn::LoadDup128(kFloats, left[r]);
          if (i == 0) add_edge(r, quad);
          sums[r] = hn::MulAdd(spread(quad, left[r], i), weights, sums[r]);
        }
      }
      left.advance(kQuad);
    }
    if (steps > 0) {
      const auto added = added_steps<float>(steps);
      for (; steps > 0; --steps, right += b_k_stride) {
        const Floats weights = hn::LoadU(kFloats, right);
        HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
            hn::MulAdd(hn::Set(kFloats, *left[r]), weights, sums[r]);
        left.advance(1);
      }
      HEADRACE_UNROLL for (int r = 0; r < kRows; ++r) {
        add_edge(r, hn::IfThenZeroElse(added, hn::LoadDup128(kFloats, left[r] - kQuad)));
      }
    }
    finish_rows<float, kRows, kEdges>(product, product.columns - kWidth, edge_sums, c + kWidth);
    HEADRACE_UNROLL for (int r = 0; r < kRows; ++r, c = opaque(c + c_row_stride)) {
      hn::StoreU(product.accumulate ? hn::Add(sums[r], hn::LoadU(kFloats, c)) : sums[r], kFloats, c);
    }
  }
}

std::int64_t along_steps(const MicroProduct& product, const float* a, const float* b, const float* edge, float* c,
                         std::int64_t rows) {
  constexpr std::int64_t kShort = 8, kTall = 12;
  if (rows < kShort) return 0;
  const auto run = [&](auto* tiles_of, std::int64_t first_row, std::int64_t tiles) {
    if (tiles == 0) return;
    tiles_of(product, a + first_row * product.a_row_stride, b, edge, c + first_row * product.c_row_stride, tiles);
  };
  const bool has_two_edges = product.columns > kWidth + kQuad;
  const std::int64_t unit = has_two_edges ? kShort : kQuad;
  auto* const short_tiles = has_two_edges ? &tiles_along_steps<kShort, 2> : &tiles_along_steps<kShort, 1>;
  std::int64_t whole = rows & -unit;
  // A last tile that repeats a few rows is faster than those few alone.
  const bool overlaps = whole < rows && rows > kTall && !product.accumulate;
  if (overlaps) {
    run(short_tiles, rows - kShort, 1);
    whole += unit - kShort;
  }
  // Tall tiles are the fastest. Up to two short ones complete them to any multiple of 4 but 4 itself.
  const std::int64_t tall_rows = has_two_edges ? 0 : whole - (3 - whole / kQuad % 3) % 3 * kShort;
  run(&tiles_along_steps<kTall, 1>, 0, tall_rows / kTall);
  run(short_tiles, tall_rows, (whole - tall_rows) / kShort);
  return overlaps ? rows : whole;
}

// A vector of the edge's sums is 4 columns by 4 rows. The last quad of columns may overlap those before it.
template <int kQuads, int kEdges>
void tile_along_rows(const MicroProduct& product, const float* a, const float* b, float* c) {
  constexpr int kRows = kQuads * kQuad;
  const auto edge_column = [last = product.columns - kQuad](int e) { return e + 1 == kEdges ? last : kWidth; };
  const std::int64_t a_k_stride = product.a_k_stride, b_k_stride = product.b_k_stride;
  Floats sums[kRows], edge_sums[kQuads * kEdges];
  HEADRACE_UNROLL for (Floats& sum : sums) sum = hn::Zero(kFloats);
  HEADRACE_UNROLL for (Floats& sum : edge_sums) sum = hn::Zero(kFloats);
  for (const Term *term = product.terms, *end = term + product.term_count; term != end; ++term) {
    const float *left = a + term->a_offset, *right = b + term->b_offset;
    for (std::int64_t steps = term->k; steps > 0; --steps, left += a_k_stride, right += b_k_stride) {
      const Floats weights = hn::LoadU(kFloats, right);
      Floats edges[kEdges];
      HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) {
        edges[e] = order_by_lane<float>(hn::LoadDup128(kFloats, right + edge_column(e)));
      }
      HEADRACE_UNROLL for (int q = 0; q < kQuads; ++q) {
        const Floats quad = hn::LoadDup128(kFloats, left + q * kQuad);
        HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) {
          edge_sums[q * kEdges + e] = hn::MulAdd(quad, edges[e], edge_sums[q * kEdges + e]);
        }
        HEADRACE_UNROLL for (int i = 0; i < kQuad; ++i) {
          sums[q * kQuad + i] = hn::MulAdd(spread(quad, left + q * kQuad, i), weights, sums[q * kQuad + i]);
        }
      }
    }
  }
  const hn::Full128<float> d;
  const bool accumulate = product.accumulate;
  const std::int64_t c_row_stride = product.c_row_stride;
  HEADRACE_UNROLL for (int q = 0; q < kQuads; ++q) {
    HWY_ALIGN float by_row[kEdges][kWidth];
    HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) {
      hn::Store(order_by_lane<float>(edge_sums[q * kEdges + e]), kFloats, by_row[e]);
    }
    HEADRACE_UNROLL for (int i = 0; i < kQuad; ++i, c = opaque(c + c_row_stride)) {
      hn::Vec<decltype(d)> edges[kEdges];
      HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) {
        edges[e] = hn::Load(d, by_row[e] + i * kQuad);
        if (accumulate) edges[e] = hn::Add(edges[e], hn::LoadU(d, c + edge_column(e)));
      }
      const Floats sum = sums[q * kQuad + i];
      hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(kFloats, c)) : sum, kFloats, c);
      HEADRACE_UNROLL for (int e = 0; e < kEdges; ++e) hn::StoreU(edges[e], d, c + edge_column(e));
    }
  }
}

std::int64_t along_rows(const MicroProduct& product, const float* a, const float* b, float* c, std::int64_t rows) {
  // By edges, then by quads of rows from 2.
  static constexpr decltype(&tile_along_rows<2, 1>) kTiles[2][4] = {
      {&tile_along_rows<2, 1>, &tile_along_rows<3, 1>, &tile_along_rows<4, 1>, &tile_along_rows<5, 1>},
      {&tile_along_rows<2, 2>, &tile_along_rows<3, 2>, &tile_along_rows<4, 2>}};
  const int edges = product.columns > kWidth + kQuad ? 2 : 1, most = edges == 1 ? 5 : 4;
  std::int64_t done = 0;
  for (std::int64_t left = 0; (left = (rows - done) / kQuad) >= 2;) {
    const std::int64_t quads = left == most + 1 ? most - 1 : HWY_MIN(left, most);
    kTiles[edges - 1][quads - 2](product, a + done, b, c + done * product.c_row_stride);
    done += quads * kQuad;
  }
  return done;
}

matmul::RaggedKernels<float> float_ragged() { return {&along_steps, &along_rows}; }

#else

matmul::RaggedKernels<float> float_ragged() { return {}; }

#endif

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

HWY_EXPORT(float_ragged);

template <>
matmul::RaggedKernels<float> matmul::ragged_kernels() {
  return HWY_DYNAMIC_DISPATCH(float_ragged)();
}

}  // namespace headrace::cpu
#endif
