// Philox bits and truncated normals.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/routines/random.cpp"
#include <hwy/foreach_target.h>

#include "core/memory.h"
#include "core/philox.h"
#include "cpu/routines/support.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::simd::HWY_NAMESPACE {

// Writes samples from `first` on, in whole blocks, and returns the first one left undone before `end`.
std::int64_t fill_blocks([[maybe_unused]] const philox::Stream& shared_stream, std::int64_t first,
                         [[maybe_unused]] std::int64_t end, [[maybe_unused]] std::uint32_t* out) {
#if HEADRACE_HAS_VECTORS
  // Each word has the low half of a 64-bit lane, which is what a widening multiplication reads.
  const hn::ScalableTag<std::uint64_t> d;
  const hn::Repartition<std::uint32_t, decltype(d)> words;
  constexpr std::int64_t kLanes = hn::MaxLanes(d), kVectors = HEADRACE_HAS_AVX512 ? 4 : 2;
  const philox::Stream stream = shared_stream;
  if (stream.offset + end < stream.offset) return first;  // The counter carries into its high half.
  const auto multiplier0 = hn::Set(words, philox::kMultiplier0), multiplier1 = hn::Set(words, philox::kMultiplier1);
  for (; first + kVectors * kLanes <= end; first += kVectors * kLanes) {
    hn::Vec<decltype(d)> c0[kVectors], c1[kVectors], c2[kVectors], c3[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      c0[v] = hn::Add(hn::Iota(d, v * kLanes), hn::Set(d, stream.offset + first));
      c1[v] = hn::ShiftRight<32>(c0[v]);
      c2[v] = hn::Set(d, stream.seed2);
      c3[v] = hn::Set(d, stream.seed2 >> 32U);
    }
    auto key0 = hn::Set(d, stream.seed), key1 = hn::Set(d, stream.seed >> 32U);
    for (int round = 0; round < philox::kRounds; ++round) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const auto product0 = hn::MulEven(hn::BitCast(words, c0[v]), multiplier0);
        const auto product1 = hn::MulEven(hn::BitCast(words, c2[v]), multiplier1);
        c0[v] = hn::Xor3(hn::ShiftRight<32>(product1), c1[v], key0);
        c1[v] = product1;
        c2[v] = hn::Xor3(hn::ShiftRight<32>(product0), c3[v], key1);
        c3[v] = product0;
      }
      key0 = hn::Add(key0, hn::Set(d, philox::kKeyStep0));
      key1 = hn::Add(key1, hn::Set(d, philox::kKeyStep1));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto low_half = hn::Set(d, UINT32_MAX);
      std::uint64_t samples[2 * kLanes];
      hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(c1[v]), c0[v], low_half),
                            hn::OrAnd(hn::ShiftLeft<32>(c3[v]), c2[v], low_half), d, samples);
      store(hn::BitCast(words, hn::LoadU(d, samples)), words, out + 4 * (first + v * kLanes), All());
      store(hn::BitCast(words, hn::LoadU(d, samples + kLanes)), words, out + 4 * (first + v * kLanes) + 2 * kLanes,
            All());
    }
  }
#endif
  return first;
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {
using namespace simd;

namespace {

HWY_EXPORT(fill_blocks);

philox::Stream stream_of(const Call& call) {
  const auto* state = static_cast<const std::uint64_t*>(call.operands[0]);
  return {state[0], state[1], state[2]};
}

RoutinePtr random_bits(std::int64_t count) {
  // Ranges start on a multiple of every target's block.
  constexpr std::int64_t kSamples = 32;
  return routine_of([count, fill = &HWY_DYNAMIC_DISPATCH(fill_blocks)](const Call& call) {
    const philox::Stream stream = stream_of(call);
    auto* out = static_cast<std::uint32_t*>(call.operands[1]);
    for_ranges(call.workers, ceil_div(count, 4 * kSamples), 25, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t last_word = std::min(count, 4 * kSamples * end);
      for (std::int64_t i = fill(stream, begin * kSamples, last_word / 4, out); 4 * i < last_word; ++i) {
        std::copy_n(stream.sample(i).words, std::min<std::int64_t>(4, last_word - 4 * i), out + 4 * i);
      }
    });
  });
}

template <class T>
RoutinePtr truncated_normal(std::int64_t count) {
  return routine_of([count](const Call& call) {
    const philox::Stream stream = stream_of(call);
    for_ranges(call.workers, ceil_div(count, philox::kGroupSize<T>), 50, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) {
        philox::truncated_normal_group(stream, group, count, static_cast<T*>(call.operands[1]));
      }
    });
  });
}

}  // namespace

RoutinePtr make_random(const ir::Kernel& kernel) {
  const ir::Access& out = kernel.outputs[0];
  if (kernel.kind() == ir::KernelKind::kRandomBits) return random_bits(out.shape[0]);
  return out.dtype == DType::kFloat32 ? truncated_normal<float>(out.shape[0]) : truncated_normal<double>(out.shape[0]);
}

}  // namespace headrace::cpu
#endif
