// Random numbers. The build pastes in the generator that the CPU uses, without its own includes and `std::`.

using int64_t = int64;
using uint32_t = uint32;
using uint64_t = uint64;

#include "core/philox.h"

using headrace::philox::Stream;

inline void random_bits(const Stream* stream, uint32* out, Index count) {
  const Index first = thread_index() * 4;
  if (first >= count) return;
  const auto sample = stream->sample(thread_index());
  for (int i = 0; i < 4; ++i) {
    if (first + i < count) out[first + i] = sample.words[i];
  }
}

template <class T>
void truncated_normal(const Stream* stream, T* out, Index count) {
  headrace::philox::truncated_normal_group(*stream, thread_index(), count, out);
}
