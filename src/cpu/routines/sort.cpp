// Stable ordering. Each element becomes an integer key with its position in the low half, so no two are equal.
#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <cmath>

#include "core/dispatch.h"
#include "cpu/routines/support.h"
#include "cpu/scratch.h"

namespace headrace::cpu {
namespace {

template <class T>
using Rank = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

// An unsigned integer that orders as the value does.
template <class T>
Rank<T> rank_of(T value) {
  constexpr Rank<T> kSign = Rank<T>{1} << (8 * sizeof(Rank<T>) - 1);
  if constexpr (is_half(dtype_of<T>)) {
    return rank_of(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Rank<T>>(value);
    const Rank<T> negative = Rank<T>{0} - bits / kSign;
    return std::isnan(value) ? ~Rank<T>{0} : kSign + (((bits & ~kSign) ^ negative) - negative);
  } else {
    return static_cast<Rank<T>>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

std::uint64_t key_of(std::uint32_t rank, std::uint64_t position) { return std::uint64_t{rank} << 32U | position; }
hwy::uint128_t key_of(std::uint64_t rank, std::uint64_t position) { return {.lo = position, .hi = rank}; }
std::int32_t position_of(std::uint64_t key) { return static_cast<std::int32_t>(key); }
std::int32_t position_of(hwy::uint128_t key) { return static_cast<std::int32_t>(key.lo); }

template <class T>
void sort_rows(const void* x, std::int64_t rows, std::int64_t n, bool descending, std::int32_t* out) {
  using Key = decltype(key_of(Rank<T>{}, 0));
  thread_local const hwy::Sorter sorter;
  const Scratch scratch(n * sizeof(Key));
  Key* keys = scratch.data<Key>();
  const Rank<T> flip = descending ? ~Rank<T>{0} : 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(x) + row * n;
    for (std::int64_t i = 0; i < n; ++i) keys[i] = key_of(rank_of(from[i]) ^ flip, i);
    sorter(keys, n, hwy::SortAscending());
    for (std::int64_t i = 0; i < n; ++i) out[row * n + i] = position_of(keys[i]);
  }
}

}  // namespace

RoutinePtr make_sort(const ir::Kernel& kernel) {
  const ir::Access& x = kernel.inputs[0];
  const std::int64_t rows = x.shape[0], n = x.shape[1], row_bytes = n * ir::element_bytes(x.dtype);
  const bool descending = kernel.info->op == ir::MapOp::kMax;
  const auto sort = dispatch(x.dtype, []<class T>(T) { return &sort_rows<T>; });
  return routine_of([=](const Call& call) {
    for_ranges(call.workers, rows, 50 + 4 * static_cast<double>(n), [&](std::int64_t begin, std::int64_t end) {
      sort(static_cast<const std::byte*>(call.operands[0]) + begin * row_bytes, end - begin, n, descending,
           static_cast<std::int32_t*>(call.operands[1]) + begin * n);
    });
  });
}

}  // namespace headrace::cpu
