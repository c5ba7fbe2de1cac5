#pragma once

#include <cmath>
#include <cstdint>

#if defined(__CUDACC__)
#define HEADRACE_HOST_DEVICE __host__ __device__
#else
#define HEADRACE_HOST_DEVICE
#endif

// The Philox4x32-10 generator (Salmon et al., 2011), keyed as TensorFlow keys it, for the host and for devices.
namespace headrace::philox {

inline constexpr int kRounds = 10;
inline constexpr std::uint32_t kMultiplier0 = 0xD2511F53, kMultiplier1 = 0xCD9E8D57;
inline constexpr std::uint32_t kKeyStep0 = 0x9E3779B9, kKeyStep1 = 0xBB67AE85;

struct Sample {
  std::uint32_t words[4];
};

// The layout of a random kernel's input.
struct Stream {
  std::uint64_t seed, seed2, offset;

  // The 128 bits that lie `index` samples after `offset`.
  HEADRACE_HOST_DEVICE Sample sample(std::uint64_t index) const {
    const std::uint64_t low = offset + index, high = seed2 + (low < index ? 1 : 0);
    auto c0 = static_cast<std::uint32_t>(low), c1 = static_cast<std::uint32_t>(low >> 32U);
    auto c2 = static_cast<std::uint32_t>(high), c3 = static_cast<std::uint32_t>(high >> 32U);
    auto key0 = static_cast<std::uint32_t>(seed), key1 = static_cast<std::uint32_t>(seed >> 32U);
    for (int round = 0; round < kRounds; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
      const std::uint64_t product0 = std::uint64_t{kMultiplier0} * c0, product1 = std::uint64_t{kMultiplier1} * c2;
      c0 = static_cast<std::uint32_t>(product1 >> 32U) ^ c1 ^ key0;
      c1 = static_cast<std::uint32_t>(product1);
      c2 = static_cast<std::uint32_t>(product0 >> 32U) ^ c3 ^ key1;
      c3 = static_cast<std::uint32_t>(product0);
    }
    return {{c0, c1, c2, c3}};
  }
};

// In [0, 1), from the low bits of one word for float and of two for double.
template <class T>
HEADRACE_HOST_DEVICE T uniform(const std::uint32_t* words) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(words[0] & 0x7FFFFFU) * 0x1p-23F;
  } else {
    return static_cast<T>(std::uint64_t{words[0] & 0xFFFFFU} << 32U | words[1]) * 0x1p-52;
  }
}

// Truncated normals come in groups, as many as one sample has room for. Each group draws from its own stretch of the
// stream, so groups can be made in any order.
template <class T>
inline constexpr int kGroupSize = sizeof(Sample) / sizeof(T);
template <class T>
inline constexpr std::uint64_t kSamplesPerGroup = 64 * kGroupSize<T>;

// Writes those elements of group `group` that lie within out[0, count): Box-Muller normals, less than 2 from 0.
template <class T>
HEADRACE_HOST_DEVICE void truncated_normal_group(const Stream& stream, std::int64_t group, std::int64_t count, T* out) {
  constexpr int kWords = sizeof(T) / 4;
  constexpr T kSmallest = static_cast<T>(1e-7);
  std::int64_t next = group * kGroupSize<T>;
  const std::int64_t end = next + kGroupSize<T> < count ? next + kGroupSize<T> : count;
  for (std::uint64_t index = static_cast<std::uint64_t>(group) * kSamplesPerGroup<T>; next < end; ++index) {
    const Sample sample = stream.sample(index);
    for (int word = 0; word < 4 && next < end; word += 2 * kWords) {
      const T u = uniform<T>(sample.words + word);
      const T radius = std::sqrt(T{-2} * std::log(u < kSmallest ? kSmallest : u));
      const auto angle = static_cast<T>(6.283185307179586 * uniform<T>(sample.words + word + kWords));
      const T pair[] = {radius * std::sin(angle), radius * std::cos(angle)};
      for (const T value : pair) {
        if (next < end && value > T{-2} && value < T{2}) out[next++] = value;
      }
    }
  }
}

}  // namespace headrace::philox
