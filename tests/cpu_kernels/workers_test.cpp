#include "cpu/workers.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "cpu/scratch.h"

namespace headrace::cpu {
namespace {

TEST(Workers, RunEveryChunkOnce) {
  for (const int threads : {1, 2, 5}) {
    for (const int chunks : {0, 1, 2, 3, 1000}) {
      std::vector<int> visits(chunks);
      for (int job = 0; job < 20; ++job) Workers(threads).for_each(chunks, [&](std::int64_t i) { ++visits[i]; });
      EXPECT_EQ(visits, std::vector<int>(chunks, 20));
    }
  }
}

TEST(Workers, PoolThreadsTakePartAndFlushDenormals) {
  const FlushDenormals flush;
  std::latch all_started(3);
  std::vector<float> halves(3, 1);
  Workers(3).for_each(3, [&](std::int64_t i) {
    all_started.arrive_and_wait();
    volatile float least = FLT_MIN;
    halves[i] = least / 2 * 4;
  });
  EXPECT_EQ(halves, std::vector<float>(3, 0));
}

TEST(Workers, NestedCallsStayOnTheirThread) {
  std::atomic<int> at_home = 0;
  Workers(3).for_each(6, [&](std::int64_t) {
    const std::thread::id home = std::this_thread::get_id();
    Workers(3).for_each(7, [&](std::int64_t) { at_home += std::this_thread::get_id() == home ? 1 : 0; });
  });
  EXPECT_EQ(at_home, 42);
}

TEST(Workers, ServeManyCallersAtOnce) {
  std::atomic<std::int64_t> total = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int job = 0; job < 200; ++job) Workers(3).for_each(10, [&](std::int64_t i) { total += i; });
    });
  }
  callers.clear();
  EXPECT_EQ(total, 4 * 200 * 45);
}

TEST(Workers, RethrowTheLowestChunksException) {
  for (int job = 0; job < 20; ++job) {
    std::int64_t thrown = -1;
    try {
      Workers(4).for_each(64, [](std::int64_t i) {
        if (i % 10 == 7) throw i;
      });
    } catch (std::int64_t chunk) {
      thrown = chunk;
    }
    EXPECT_EQ(thrown, 7);
  }
}

TEST(FlushDenormals, EndsWithItsScope) {
  volatile float least = FLT_MIN, half = 1;
  {
    const FlushDenormals flush;
    half = least / 2;
  }
  EXPECT_EQ(+half, 0);
  EXPECT_GT(least / 2, 0);
}

// Each level fills its own memory, and finds it unchanged after the deeper ones.
void fill_nested(int depth) {
  const std::size_t bytes = 1 + 3001 * depth;
  const Scratch scratch(bytes);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(scratch.data()) % 64, 0);
  std::memset(scratch.data(), depth, bytes);
  if (depth < 8) fill_nested(depth + 1);
  EXPECT_EQ(std::count(scratch.data<char>(), scratch.data<char>() + bytes, depth), bytes);
}

TEST(Scratch, NestedBlocksAreAlignedAndApartWhileTheStackGrows) {
  const std::jthread fresh([] {
    for (const int depth : {6, 3, 0, 0}) fill_nested(depth);
  });
}

TEST(Scratch, ARepeatedRequestGetsTheSameMemory) {
  const auto address = [] {
    const Scratch outer(100), inner(1 << 20);
    return reinterpret_cast<std::uintptr_t>(inner.data());
  };
  address();
  const std::uintptr_t settled = address();
  EXPECT_EQ(address(), settled);
}

}  // namespace
}  // namespace headrace::cpu
