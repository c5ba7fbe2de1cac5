// Pooling, indexing, scans, sorts and random numbers against naive loops, on one thread and on several.
#include "cpu/routine.h"

#include <cmath>
#include <numeric>

#include "core/philox.h"
#include "support.h"

namespace headrace::cpu {
namespace {

using enum ir::MapOp;
using ir::Extents;
using Kind = ir::KernelKind;
using Make = RoutinePtr (*)(const ir::Kernel&);

HEADRACE_TARGET_SUITE(Routines);

struct Operand {
  Array array;
  Extents shape;
};

struct Job {
  Make make;
  Kind kind;
  ir::MapOp op;
  std::vector<Operand> inputs;
  Operand output;
  ir::Window window;

  void run(int threads) const {
    ir::Kernel kernel{.info = std::make_shared<ir::KernelInfo>(ir::KernelInfo{.kind = kind, .op = op}),
                      .window = window};
    std::vector<void*> addresses;
    for (const Operand& input : inputs) {
      kernel.inputs.push_back({.dtype = input.array.dtype(), .shape = input.shape});
      addresses.push_back(input.array.at(0));
    }
    kernel.outputs.push_back({.dtype = output.array.dtype(), .shape = output.shape});
    addresses.push_back(output.array.at(0));
    make(kernel)->run({.operands = addresses.data(), .workers = Workers(threads)});
  }

  void expect(const std::vector<Number>& expected) const {
    auto* bytes = static_cast<std::byte*>(output.array.at(0));
    const std::vector<std::byte> before(bytes, static_cast<std::byte*>(output.array.at(output.array.count())));
    for (const int threads : {1, 3}) {
      std::copy(before.begin(), before.end(), bytes);
      run(threads);
      EXPECT_TRUE(same(output.array, expected)) << "kind " << static_cast<int>(kind) << ", op " << static_cast<int>(op)
                                                << ", " << ::testing::PrintToString(output.shape);
    }
  }
};

std::int64_t count_of(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Operand small(DType dtype, const Extents& shape, unsigned seed, std::int64_t limit = 7) {
  return {Array::small(dtype, count_of(shape), seed, limit), shape};
}

Operand awkward(DType dtype, const Extents& shape) { return {Array::awkward(dtype, count_of(shape), 1), shape}; }

void check_pooling(DType dtype, const Extents& image, const Extents& pooled, const ir::Window& window) {
  const Operand x = small(dtype, image, 1), values = small(dtype, image, 2), dy = small(dtype, pooled, 3);
  std::vector<Number> largest(count_of(pooled)), sum = largest, selected = largest;
  std::vector<Number> max_gradient(count_of(image)), sum_gradient = max_gradient;
  for (std::int64_t out = 0; out < count_of(pooled); ++out) {
    const std::int64_t pixel = out / pooled[3], line = pixel / pooled[2];
    std::int64_t best = -1;
    for (std::int64_t tap = 0; tap < window.size[0] * window.size[1]; ++tap) {
      const std::int64_t row = line % pooled[1] * window.stride[0] - window.padding[0] + tap / window.size[1];
      const std::int64_t column = pixel % pooled[2] * window.stride[1] - window.padding[1] + tap % window.size[1];
      if (row < 0 || row >= image[1] || column < 0 || column >= image[2]) continue;
      const std::int64_t in = ((line / pooled[1] * image[1] + row) * image[2] + column) * image[3] + out % image[3];
      if (best < 0 || x.array[in] > x.array[best]) best = in;
      sum[out] += x.array[in];
      sum_gradient[in] += dy.array[out];
    }
    largest[out] = x.array[best];
    selected[out] = values.array[best];
    max_gradient[best] += dy.array[out];
  }
  Job{make_pooling, Kind::kPool, kMax, {x}, small(dtype, pooled, 4), window}.expect(largest);
  Job{make_pooling, Kind::kPoolSelect, kMax, {x, values}, small(dtype, pooled, 4), window}.expect(selected);
  Job{make_pooling, Kind::kPoolGrad, kMax, {x, dy}, small(dtype, image, 4), window}.expect(max_gradient);
  if (!is_floating(dtype)) return;
  Job{make_pooling, Kind::kPool, kAdd, {x}, small(dtype, pooled, 4), window}.expect(sum);
  Job{make_pooling, Kind::kPoolGrad, kAdd, {dy}, small(dtype, image, 4), window}.expect(sum_gradient);
}

TEST_P(Routines, Pooling) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt8, DType::kUInt64}) {
    for (const std::int64_t c : {1, 35}) {
      check_pooling(dtype, {2, 5, 7, c}, {2, 2, 3, c}, {.size = {2, 2}, .stride = {2, 2}});
      check_pooling(dtype, {2, 5, 7, c}, {2, 3, 4, c}, {.size = {2, 2}, .stride = {2, 2}});
      check_pooling(dtype, {2, 7, 6, c}, {2, 4, 3, c}, {.size = {3, 3}, .stride = {2, 2}, .padding = {1, 0}});
      check_pooling(dtype, {1, 7, 7, c}, {1, 3, 3, c}, {.size = {3, 3}, .stride = {3, 3}, .padding = {1, 1}});
      check_pooling(dtype, {2, 8, 5, c}, {2, 3, 5, c}, {.size = {1, 4}, .stride = {3, 1}, .padding = {0, 1}});
    }
  }
  check_pooling(DType::kFloat32, {4, 24, 24, 3}, {4, 24, 24, 3}, {.size = {3, 3}, .padding = {1, 1}});
  check_pooling(DType::kFloat32, {3, 70, 70, 2}, {3, 35, 35, 2}, {.size = {2, 2}, .stride = {2, 2}});
}

TEST_P(Routines, MaxPoolKeepsNaN) {
  Operand x = small(DType::kFloat32, {1, 2, 2, 4}, 1, 1);
  for (int channel = 0; channel < 4; ++channel) x.array.set(5 * channel, NAN);
  Job{make_pooling, Kind::kPool, kMax, {x}, small(DType::kFloat32, {1, 1, 1, 4}, 2), {.size = {2, 2}}}.expect(
      {NAN, NAN, NAN, NAN});
  // Nothing compares as larger than the first element, so it takes the whole gradient.
  const Operand dy = small(DType::kFloat32, {1, 1, 1, 4}, 3, 100);
  std::vector<Number> expected = dy.array.values();
  expected.resize(16);
  Job{make_pooling, Kind::kPoolGrad, kMax, {x, dy}, small(DType::kFloat32, x.shape, 2), {.size = {2, 2}}}.expect(
      expected);
}

void check_arg_reduce(const Operand& x) {
  const std::int64_t n = x.shape[1], inner = x.shape[2];
  for (const ir::MapOp op : {kMax, kMin}) {
    std::vector<Number> expected;
    for (std::int64_t out = 0; out < x.shape[0] * inner; ++out) {
      const auto value = [&](std::int64_t i) {
        return (op == kMax ? 1 : -1) * x.array[(out / inner * n + i) * inner + out % inner];
      };
      std::int64_t best = 0;
      for (std::int64_t i = 1; i < n; ++i) {
        if (!std::isnan(value(i)) && !(value(i) <= value(best))) best = i;
      }
      expected.push_back(best);
    }
    Job{make_arg_reduce, Kind::kArgReduce, op, {x}, small(DType::kInt64, {x.shape[0], inner}, 2)}.expect(expected);
  }
}

TEST_P(Routines, ArgReduce) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kUInt8, DType::kFloat16}) {
    for (const Extents& shape : {Extents{5000, 2, 1}, {9, 16, 1}, {9, 10, 1}, {5, 101, 1}, {3, 19, 21}, {2, 2, 600}}) {
      check_arg_reduce(awkward(dtype, shape));
    }
  }
  check_arg_reduce(awkward(DType::kFloat32, {7, 2, 3001}));
}

TEST_P(Routines, Gather) {
  for (const DType index_type : {DType::kInt32, DType::kInt64}) {
    for (const auto& [outer, n, inner, m] :
         {std::array<std::int64_t, 4>{2, 9, 1, 40}, {1, 9, 4, 5}, {5, 300, 23, 300}}) {
      const Operand table = awkward(DType::kInt64, {outer, n, inner}), indices = small(index_type, {m}, 2, n);
      std::vector<Number> expected;
      for (std::int64_t i = 0; i < outer * m * inner; ++i) {
        expected.push_back(
            table.array[(i / inner / m * n + std::lround(indices.array[i / inner % m])) * inner + i % inner]);
      }
      Job{make_gather, Kind::kGather, kCopy, {table, indices}, small(DType::kInt64, {outer, m, inner}, 3)}.expect(
          expected);
    }
  }
}

TEST_P(Routines, ScatterAppliesUpdatesInOrder) {
  for (const auto& [n, inner, m] : {std::array<std::int64_t, 3>{5, 1, 20}, {4, 3, 0}, {2000, 17, 2500}}) {
    const Operand indices = small(DType::kInt32, {m}, 1, n), updates = small(DType::kFloat64, {m, inner}, 3);
    for (const ir::MapOp op : {kCopy, kSub, kDiv}) {
      const Operand table = small(DType::kFloat64, {n, inner}, 2);
      std::vector<Number> expected = table.array.values();
      for (std::int64_t i = 0; i < m * inner; ++i) {
        Number& element = expected[std::lround(indices.array[i / inner]) * inner + i % inner];
        const auto old = static_cast<double>(element), update = static_cast<double>(updates.array[i]);
        element = op == kCopy ? update : op == kSub ? old - update : old / update;
      }
      Job{make_scatter, Kind::kScatter, op, {indices, updates}, table}.expect(expected);
    }
  }
}

std::pair<std::int64_t, std::int64_t> bad_index_of(const Job& job) {
  try {
    job.run(2);
  } catch (const BadIndex& bad) {
    return {bad.position, bad.value};
  }
  return {-1, -1};
}

TEST_P(Routines, TheFirstBadIndexIsReportedBeforeAnyWrite) {
  for (const DType index_type : {DType::kInt32, DType::kInt64}) {
    for (const std::pair<std::int64_t, std::int64_t>& bad : {std::pair{3L, 5L}, {40, -1}, {98, INT32_MIN}}) {
      Operand indices = small(index_type, {100}, 1, 5);
      indices.array.set(bad.first, bad.second);
      indices.array.set(99, 77);
      const Array table = Array::small(DType::kFloat32, 10, 2), rows = Array::small(DType::kFloat32, 200, 3);
      const std::vector<Number> before = table.values();
      EXPECT_EQ(bad_index_of({make_scatter, Kind::kScatter, kAdd, {indices, {rows, {100, 2}}}, {table, {5, 2}}}), bad);
      EXPECT_TRUE(same(table, before));
      EXPECT_EQ(bad_index_of({make_gather, Kind::kGather, kCopy, {{table, {1, 5, 2}}, indices}, {rows, {1, 100, 2}}}),
                bad);
    }
  }
  const Operand empty = small(DType::kFloat32, {1, 0, 1}, 1), zeros = small(DType::kInt32, {64}, 1, 1);
  EXPECT_EQ(
      bad_index_of({make_gather, Kind::kGather, kCopy, {empty, zeros}, small(DType::kFloat32, {1, 64, 1}, 1)}).first,
      0);
}

TEST_P(Routines, Scan) {
  for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
    for (const Extents& shape : {Extents{3, 1, 1}, {900, 15, 1}, {2, 9, 3}, {2, 5, 21}, {3, 9, 2500}}) {
      const Operand x = small(dtype, shape, 1, 3);
      for (const ir::MapOp op : {kAdd, kMul}) {
        std::vector<Number> expected = x.array.values();
        for (std::int64_t i = 0; i < count_of(shape); ++i) {
          if (i / shape[2] % shape[1] == 0) continue;
          expected[i] = op == kAdd ? expected[i] + expected[i - shape[2]] : expected[i] * expected[i - shape[2]];
        }
        Job{make_scan, Kind::kScan, op, {x}, small(dtype, shape, 2)}.expect(expected);
      }
    }
  }
}

TEST_P(Routines, SortIsStable) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kBFloat16, DType::kInt8, DType::kInt64, DType::kUInt32}) {
    for (const Extents& shape : {Extents{2, 1}, {3, 10}, {4, 700}}) {
      const Operand x = awkward(dtype, shape);
      const std::vector<Number> values = x.array.values();
      for (const ir::MapOp op : {kMin, kMax}) {
        std::vector<Number> expected;
        for (std::int64_t start = 0; start < count_of(shape); start += shape[1]) {
          std::vector<int> order(shape[1]);
          std::iota(order.begin(), order.end(), 0);
          std::ranges::stable_sort(order, [&](int i, int j) {
            const Number a = values[start + (op == kMin ? i : j)], b = values[start + (op == kMin ? j : i)];
            return a < b || (!std::isnan(a) && std::isnan(b));
          });
          expected.insert(expected.end(), order.begin(), order.end());
        }
        Job{make_sort, Kind::kSort, op, {x}, small(DType::kInt32, shape, 2)}.expect(expected);
      }
    }
  }
}

Job random_job(Kind kind, DType dtype, std::int64_t count, const philox::Stream& stream) {
  Array state(DType::kUInt64, 3);
  *static_cast<philox::Stream*>(state.at(0)) = stream;
  return {make_random, kind, kCopy, {{state, {3}}}, {Array(dtype, count), {count}}};
}

// The literals are TensorFlow 1.14's output for these seeds and 1003 elements.
constexpr philox::Stream kStream{0x123456789A, 0x0FEDCBA987, 0};

TEST_P(Routines, RandomBitsAreTensorFlows) {
  const auto picks = [](std::uint64_t offset) {
    const Job job = random_job(Kind::kRandomBits, DType::kUInt32, 1003, {kStream.seed, kStream.seed2, offset});
    job.run(1);
    const Array& bits = job.output.array;
    return std::vector{bits[0], bits[1], bits[2], bits[3], bits[500], bits[1002]};
  };
  EXPECT_EQ(picks(0), (std::vector<Number>{0x3c560c28, 0x4babbcc3, 0xad598cca, 0x91c37898, 0xea8899cd, 0xfc92483a}));
  // A second run, for which TensorFlow has skipped 256 samples an element.
  EXPECT_EQ(picks(256 * 1003),
            (std::vector<Number>{0xc17ab0ef, 0x1bbd0e94, 0xcb34aef8, 0x4e7be984, 0x221a4219, 0x53a7a613}));
}

TEST_P(Routines, RandomBitsCarryAcrossCounterWords) {
  for (const std::uint64_t offset : {std::uint64_t{UINT32_MAX} - 50, UINT64_MAX - 50}) {
    const philox::Stream stream{UINT64_MAX, 7, offset};
    std::vector<Number> expected(60'001);
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = stream.sample(i / 4).words[i % 4];
    random_job(Kind::kRandomBits, DType::kUInt32, std::ssize(expected), stream).expect(expected);
  }
}

TEST_P(Routines, TruncatedNormalsAreTensorFlows) {
  const auto check = [](DType dtype, double first, double last, double sum, double tolerance) {
    const Job job = random_job(Kind::kTruncatedNormal, dtype, 1003, kStream);
    job.run(3);
    const std::vector<Number> values = job.output.array.values();
    EXPECT_NEAR(values.front(), first, tolerance);
    EXPECT_NEAR(values.back(), last, tolerance);
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), Number{0}), sum, 30 * tolerance);
  };
  check(DType::kFloat32, 0.74733895, -0.08757899, -12.753980405483162, 1e-7);
  check(DType::kFloat64, -0.7976014187663892, 0.571263991105399, 11.327229272325026, 1e-15);
}

}  // namespace
}  // namespace headrace::cpu
