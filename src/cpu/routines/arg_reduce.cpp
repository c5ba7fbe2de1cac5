// The positions of the largest or smallest elements along an axis.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/routines/arg_reduce.cpp"
#include <hwy/foreach_target.h>

#include "core/dispatch.h"
#include "cpu/routines/support.h"
#include "cpu/scalar_ops.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

// Does `columns` neighbouring searches through n elements that are `stride` apart. With a stride of 1 they are
// searches through successive rows instead.
using Search = void (*)(const void* x, std::int64_t n, std::int64_t stride, std::int64_t columns, std::int64_t* out);

namespace {

using ir::MapOp;

#if HEADRACE_HAS_VECTORS
// A NaN candidate loses.
template <MapOp kOp, class V>
HWY_INLINE V better(V candidate, V best) {
  return kOp == MapOp::kMax ? greater_or_second(candidate, best) : less_or_second(candidate, best);
}

// Finds each row's best value, then its first occurrence. A row of NaNs has none.
template <MapOp kOp, class T>
void search_rows(const void* x, std::int64_t n, std::int64_t /*stride*/, std::int64_t rows, std::int64_t* out) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  const std::int64_t whole = (n - 1) / kLanes * kLanes, tail = n - whole;
  const auto worst = hn::Set(d, identity_of<kOp, T>());
  const auto in_tail = hn::FirstN(d, tail);
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(x) + row * n;
    const auto last = load(d, from + whole, tail);
    auto best = better<kOp>(hn::IfThenElse(in_tail, last, worst), worst), second = worst;
    std::int64_t i = 0;
    for (; i + kLanes < whole; i += 2 * kLanes) {
      best = better<kOp>(hn::LoadU(d, from + i), best);
      second = better<kOp>(hn::LoadU(d, from + i + kLanes), second);
    }
    if (i < whole) best = better<kOp>(hn::LoadU(d, from + i), best);
    best = better<kOp>(second, best);
    best = kOp == MapOp::kMax ? hn::MaxOfLanes(d, best) : hn::MinOfLanes(d, best);
    for (i = 0; i < whole && hn::AllFalse(d, hn::Eq(hn::LoadU(d, from + i), best));) i += kLanes;
    const auto found = i < whole ? hn::Eq(hn::LoadU(d, from + i), best) : hn::And(in_tail, hn::Eq(last, best));
    const std::int64_t lane = hn::FindFirstTrue(d, found);
    out[row] = lane < 0 ? 0 : i + lane;
  }
}

// Goes down a band of rows at a time, so that memory is read nearly in order.
template <MapOp kOp, class T>
void search_columns(const void* x, std::int64_t n, std::int64_t stride, std::int64_t columns, std::int64_t* out) {
  using Index = hwy::MakeSigned<T>;
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> di;
  constexpr std::int64_t kLanes = hn::MaxLanes(d), kBlock = 512, kBand = 8;
  T bests[kBlock];
  Index positions[kBlock];
  for (std::int64_t start = 0; start < columns; start += kBlock) {
    const std::int64_t width = std::min(kBlock, columns - start);
    const T* from = static_cast<const T*>(x) + start;
    for (std::int64_t band = 0; band < n; band += kBand) {
      for (std::int64_t c = 0; c < width; c += kLanes) {
        const std::int64_t lanes = std::min(kLanes, width - c);
        auto best = band == 0 ? load(d, from + c, lanes) : hn::LoadU(d, bests + c);
        auto position = band == 0 ? hn::Zero(di) : hn::LoadU(di, positions + c);
        for (std::int64_t i = band; i < std::min(n, band + kBand); ++i) {
          const T* at = from + i * stride + c;
          const auto candidate = lanes == kLanes ? hn::LoadU(d, at) : load(d, at, lanes);
          auto wins = kOp == MapOp::kMax ? hn::Gt(candidate, best) : hn::Lt(candidate, best);
          wins = hn::Or(wins, hn::AndNot(hn::Eq(best, best), hn::Eq(candidate, candidate)));
          best = hn::IfThenElse(wins, candidate, best);
          position = hn::IfThenElse(hn::RebindMask(di, wins), hn::Set(di, static_cast<Index>(i)), position);
        }
        hn::StoreU(best, d, bests + c);
        hn::StoreU(position, di, positions + c);
      }
    }
    std::copy_n(positions, width, out + start);
  }
}

template <class T>
Search search_of(bool is_max, bool by_rows) {
  if (by_rows) return is_max ? search_rows<MapOp::kMax, T> : search_rows<MapOp::kMin, T>;
  return is_max ? search_columns<MapOp::kMax, T> : search_columns<MapOp::kMin, T>;
}
#endif

}  // namespace

Search vector_search([[maybe_unused]] DType dtype, [[maybe_unused]] bool is_max, [[maybe_unused]] bool by_rows) {
#if HEADRACE_HAS_VECTORS
  if (dtype == DType::kFloat32) return search_of<float>(is_max, by_rows);
  if (dtype == DType::kFloat64) return search_of<double>(is_max, by_rows);
#endif
  return nullptr;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

namespace {

using HWY_NAMESPACE::Search;

HWY_EXPORT(vector_search);

template <class T, bool kIsMax>
void scalar_search(const void* x, std::int64_t n, std::int64_t stride, std::int64_t columns, std::int64_t* out) {
  using Value = std::conditional_t<is_half(dtype_of<T>), float, T>;
  for (std::int64_t column = 0; column < columns; ++column) {
    const T* from = static_cast<const T*>(x) + column * (stride == 1 ? n : 1);
    auto best = static_cast<Value>(from[0]);
    std::int64_t position = 0;
    for (std::int64_t i = 1; i < n; ++i) {
      const auto candidate = static_cast<Value>(from[i * stride]);
      if ((kIsMax ? candidate > best : candidate < best) || (best != best && candidate == candidate)) {
        best = candidate;
        position = i;
      }
    }
    out[column] = position;
  }
}

}  // namespace

RoutinePtr make_arg_reduce(const ir::Kernel& kernel) {
  const AxisSplit x(kernel.inputs[0]);
  const DType dtype = kernel.inputs[0].dtype;
  const bool is_max = kernel.info->op == ir::MapOp::kMax;
  Search search = x.n <= INT32_MAX ? HWY_DYNAMIC_DISPATCH(vector_search)(dtype, is_max, x.inner == 1) : nullptr;
  if (search == nullptr) {
    search = dispatch(dtype, [&]<class T>(T) { return is_max ? scalar_search<T, true> : scalar_search<T, false>; });
  }
  const std::int64_t size = ir::element_bytes(dtype);
  const double search_time = nanoseconds_to_move(x.n * size) + (x.inner == 1 ? 3 : 0.5);
  return routine_of([=](const Call& call) {
    const auto* in = static_cast<const std::byte*>(call.operands[0]);
    auto* out = static_cast<std::int64_t*>(call.operands[1]);
    for_ranges(call.workers, x.outer * x.inner, search_time, [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        const std::int64_t column = begin % x.inner;
        const std::int64_t count = x.inner == 1 ? end - begin : std::min(end - begin, x.inner - column);
        search(in + ((begin - column) * x.n + column) * size, x.n, x.inner, count, out + begin);
        begin += count;
      }
    });
  });
}

}  // namespace headrace::cpu
#endif
