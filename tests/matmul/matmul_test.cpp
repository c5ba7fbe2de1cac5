#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>
#include <random>

#include "core/memory.h"
#include "cpu/routine.h"

namespace headrace::cpu {
namespace {

using ir::Extents;

struct TermCase {
  std::int64_t k;
  bool transpose_a = false, transpose_b = false;
};

struct Case {
  std::int64_t m, n;
  std::vector<TermCase> terms;
  Extents batch;
  bool shares_b = false;
  std::int64_t padding = 0;  // Unused elements after each row, which hold NaN where the type has one.
};

ir::Access matrices(DType dtype, const Extents& batch, std::int64_t rows, std::int64_t columns, bool transposed,
                    std::int64_t padding, bool shared = false) {
  const std::int64_t leading = (transposed ? rows : columns) + padding;
  ir::Access access{.dtype = dtype, .shape = batch, .strides = batch};
  std::int64_t stride = shared ? 0 : leading * (transposed ? columns : rows);
  for (std::size_t axis = batch.size(); axis-- > 0; stride *= batch[axis]) access.strides[axis] = stride;
  access.shape.insert(access.shape.end(), {rows, columns});
  access.strides.insert(access.strides.end(), {transposed ? 1 : leading, transposed ? leading : 1});
  return access;
}

// The offset of each element, in row-major order.
Extents offsets_of(const ir::Access& access) {
  Extents offsets{0};
  for (std::size_t axis = 0; axis < access.shape.size(); ++axis) {
    Extents next(offsets.size() * access.shape[axis]);
    std::int64_t* to = next.data();
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0, size = access.shape[axis], stride = access.strides[axis]; i < size; ++i) {
        *to++ = offset + i * stride;
      }
    }
    offsets = std::move(next);
  }
  return offsets;
}

// Random operands for a case, and their product in float64.
template <class T>
class Trial {
 public:
  explicit Trial(const Case& c) : case_(c) {
    for (const TermCase& term : c.terms) {
      kernel_.inputs.push_back(matrices(dtype_of<T>, c.batch, c.m, term.k, term.transpose_a, c.padding));
      kernel_.inputs.push_back(matrices(dtype_of<T>, c.batch, term.k, c.n, term.transpose_b, c.padding, c.shares_b));
    }
    kernel_.outputs.push_back(matrices(dtype_of<T>, c.batch, c.m, c.n, false, c.padding));
    output_offsets_ = offsets_of(kernel_.outputs[0]);
    std::minstd_rand random(static_cast<unsigned>(c.m * 1000 + c.n + 1));
    for (const ir::Access& input : kernel_.inputs) {
      const Extents offsets = offsets_of(input);
      T* values = inputs.emplace_back(blank(offsets)).data();
      for (const std::int64_t offset : offsets) {
        const auto whole = static_cast<int>(random() % 2001) - 1000;
        values[offset] = static_cast<T>(std::is_integral_v<T> ? whole : whole / 999.0);
      }
    }
  }

  std::vector<double> reference() const {
    std::vector<double> result(output_offsets_.size());
    for (std::size_t t = 0; t < case_.terms.size(); ++t) {
      const std::vector<double> a = dense(2 * t), b = dense(2 * t + 1);
      const std::int64_t m = case_.m, n = case_.n, k = case_.terms[t].k;
      for (std::int64_t row = 0; row * n < std::ssize(result); ++row) {
        const double *left = a.data() + row * k, *right = b.data() + row / m * k * n;
        double* sums = result.data() + row * n;
        for (std::int64_t i = 0; i < k; ++i) {
          for (std::int64_t j = 0; j < n; ++j) sums[j] += left[i] * right[i * n + j];
        }
      }
    }
    return result;
  }

  std::vector<T> run(int threads, const RoutineOptions& options) {
    const RoutinePtr routine = make_matmul(kernel_, options);
    std::vector<T> output = blank(output_offsets_);
    std::vector<void*> operands;
    for (std::vector<T>& input : inputs) operands.push_back(input.data());
    operands.push_back(options.has_epilogue ? nullptr : output.data());
    Collector collector(output_offsets_.size(), case_.n);
    Call call{operands.data(), Workers(threads), nullptr, options.has_epilogue ? &collector : nullptr};
    const std::int64_t bytes = routine->packing().bytes;
    const std::shared_ptr<void> packed = allocate_host(bytes + 1);
    if (bytes > 0) {
      std::memset(packed.get(), 0xFF, bytes);
      routine->pack(operands[1], packed.get(), call.workers);
      call.packed = packed.get();
    }
    routine->run(call);
    if (options.has_epilogue) {
      EXPECT_EQ(collector.count, std::ssize(collector.values));
      return collector.values;
    }
    std::vector<T> result;
    result.reserve(output_offsets_.size());
    for (const std::int64_t offset : output_offsets_) result.push_back(std::exchange(output[offset], kBlank));
    EXPECT_TRUE(same_bits(output, blank(output_offsets_))) << "wrote between the rows";
    return result;
  }

  static bool same_bits(const std::vector<T>& x, const std::vector<T>& y) {
    return x.empty() || std::memcmp(x.data(), y.data(), x.size() * sizeof(T)) == 0;
  }

  const ir::Kernel& kernel() const { return kernel_; }

  std::vector<std::vector<T>> inputs;

 private:
  static constexpr T kBlank = std::is_integral_v<T> ? T{12345} : std::numeric_limits<T>::quiet_NaN();

  struct Collector final : Epilogue {
    Collector(std::size_t size, std::int64_t n) : values(size, kBlank), n(n) {}

    void operator()(const Block& block) const override {
      const std::lock_guard lock(mutex);
      for (std::int64_t r = 0; r < block.rows; ++r) {
        std::copy_n(static_cast<const T*>(block.data) + r * block.row_stride, block.columns,
                    values.data() + (block.first_row + r) * n + block.first_column);
      }
      count += block.rows * block.columns;
    }

    int streams(std::span<Stream> list) const override {
      list[0] = {values.data(), n * std::int64_t{sizeof(T)}, sizeof(T), true};
      return 1;
    }

    mutable std::mutex mutex;
    mutable std::vector<T> values;
    mutable std::int64_t count = 0;
    std::int64_t n;
  };

  static std::vector<T> blank(const Extents& offsets) {
    return std::vector<T>(offsets.empty() ? 0 : offsets.back() + 1, kBlank);
  }

  std::vector<double> dense(std::size_t input) const {
    std::vector<double> values;
    for (const std::int64_t offset : offsets_of(kernel_.inputs[input])) values.push_back(inputs[input][offset]);
    return values;
  }

  Case case_;
  ir::Kernel kernel_;
  Extents output_offsets_;
};

template <class Body>
void on_each_target(const Body& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Compares with the reference, and requires the same bits of every way to run it.
template <class T>
void check(Trial<T>& trial) {
  const std::vector<double> expected = trial.reference();
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  const double tolerance = largest * (std::is_integral_v<T> ? 0 : sizeof(T) == 4 ? 1e-5 : 1e-12);
  on_each_target([&] {
    const std::vector<T> plain = trial.run(1, {});
    for (std::size_t i = 0; i < plain.size(); ++i) {
      if (plain[i] != expected[i]) {
        ASSERT_NEAR(plain[i], expected[i], tolerance) << "element " << i;
      }
    }
    EXPECT_TRUE(trial.same_bits(plain, trial.run(3, {.reuse = Reuse::kRun}))) << "packed, on three threads";
    EXPECT_TRUE(trial.same_bits(plain, trial.run(2, {.has_epilogue = true}))) << "with an epilogue, on two threads";
  });
  EXPECT_TRUE(trial.same_bits(trial.run(1, {}), trial.run(8, {}))) << "on eight threads";
}

template <class T>
void check(const Case& c) {
  testing::Message trace;
  trace << name_of(dtype_of<T>) << " m=" << c.m << " n=" << c.n << " padding=" << c.padding << " batch=";
  for (const std::int64_t size : c.batch) trace << size << ",";
  for (const TermCase& term : c.terms) trace << " k=" << term.k << "NT"[term.transpose_a] << "NT"[term.transpose_b];
  SCOPED_TRACE(trace);
  Trial<T> trial(c);
  check(trial);
}

template <class T>
void check_layouts(std::int64_t m, std::int64_t k, std::int64_t n) {
  for (const int layout : {0, 1, 2, 3}) check<T>({m, n, {{k, layout % 2 == 1, layout >= 2}}});
}

template <class T>
void check_random_cases(int count) {
  std::minstd_rand random(7);
  const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
  const auto size = [&] { return 1 + below(below(3) == 0 ? 4 : below(3) == 0 ? 90 : 30); };
  for (int i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    Case c{.m = size(), .n = size(), .shares_b = below(2) == 0, .padding = below(2) * below(6)};
    if (below(4) == 0) c.batch = below(2) == 0 ? Extents{3} : Extents{2, 1, 2};
    const bool mixes_layouts = below(4) == 0;
    TermCase term{size(), below(2) == 0, below(2) == 0};
    for (std::int64_t terms = below(3) == 0 ? 2 + below(3) : 1; terms > 0; --terms) {
      c.terms.push_back(term);
      if (mixes_layouts) term = {size(), below(2) == 0, below(2) == 0};
    }
    check<T>(c);
  }
}

TEST(MatMul, RandomShapesAndLayouts) {
  check_random_cases<float>(400);
  check_random_cases<double>(150);
}

TEST(MatMul, Integers) {
  check_random_cases<std::int32_t>(30);
  check_random_cases<std::int64_t>(30);
  check_layouts<std::int32_t>(9, 100, 300);
}

TEST(MatMul, IntegersWrap) {
  Trial<std::int32_t> trial({1, 1, {{2}}});
  trial.inputs = {{1 << 30, 1 << 30}, {1, 1}};
  EXPECT_EQ(trial.run(1, {})[0], std::numeric_limits<std::int32_t>::min());
}

TEST(MatMul, EveryTileShape) {
  for (int m = 1; m <= 13; ++m) {
    for (int n = 1; n <= 67; n += 3) check<float>({m, n, {{3}}, {}, false, 1});
  }
}

TEST(MatMul, EmptyAxes) {
  check_layouts<float>(0, 3, 5);
  check_layouts<float>(3, 0, 5);
  check_layouts<float>(3, 5, 0);
  check_layouts<std::int32_t>(3, 0, 5);
  check<float>({3, 5, {{4}}, {0}});
  check<float>({3, 5, {{0}, {4}, {0}}});
}

TEST(MatMul, ProductsLargerThanTheCaches) {
  check_layouts<float>(131, 341, 150);
  check_layouts<float>(26, 330, 900);
  check<float>({14, 211, {{701}}});
  check_layouts<double>(103, 330, 139);
}

TEST(MatMul, OperandsThatAreCopiedOrPrefetched) {
  check<float>({150, 200, {{40, true, false}}, {}, false, 1024 - 200});
  check<float>({610, 70, {{130}}});
  check<float>({150, 18, {{1800}}});
  check<float>({300, 3, {{900, true, false}}});
  check<double>({14, 200, {{700, false, true}}});
  check<double>({370, 370, {{2}}});
  check<float>({260, 520, {{2, true, false}, {1}}});
}

TEST(MatMul, NarrowProducts) {
  for (const int n : {1, 10, 20}) check_layouts<float>(210, 701, n);
  for (const int m : {1, 3}) check_layouts<float>(m, 515, 600);
  check_layouts<double>(75, 403, 3);
  check_layouts<double>(1, 403, 70);
}

TEST(MatMul, WidthsJustOverAVector) {
  for (int n = 17; n <= 24; ++n) {
    for (int m = n - 10; m < 60; m += 17) check_layouts<float>(m, 40 + n, n);
    check_layouts<float>(n + 4, 400 + n, n);
  }
}

TEST(MatMul, ManyTerms) {
  check<float>({39, 84, std::vector<TermCase>(28, {30, true, false})});
  check<float>({21, 20, std::vector<TermCase>(40, {7, false, true})});
  check<float>({100, 130, {{90, true, false}, {50, false, true}, {330, true, true}}});
}

TEST(MatMul, LargeBatches) {
  check<float>({33, 40, {{36, false, true}}, {4, 5}, false, 3});
  check<float>({33, 40, {{36, true, false}}, {20}, true});
  check<float>({3, 5, {{20'000, true, false}}, {2}});
}

TEST(MatMul, LongSumsStayAccurate) {
  for (const bool transposed : {false, true}) {
    Trial<float> trial({2, 3, {{300'000, transposed, transposed}}});
    for (std::vector<float>& input : trial.inputs) std::ranges::fill(input, 0.1F);
    check(trial);
  }
}

TEST(MatMul, InfinityStaysInItsRow) {
  for (int position = 0; position < 23; ++position) {
    Trial<float> trial({13, 18, {{23}}});
    std::ranges::fill(trial.inputs[1], 1.0F);
    for (const int row : {2, 12}) trial.inputs[0][row * 23 + position] = std::numeric_limits<float>::infinity();
    check(trial);
  }
}

TEST(MatMul, TilesOfDifferentHeightsSharePackedWeights) {
  const auto packing = [](std::int64_t m, std::int64_t n, Reuse reuse) {
    return make_matmul(Trial<float>({m, n, {{40}}}).kernel(), {reuse})->packing();
  };
  for (const int n : {10, 20, 156}) {
    EXPECT_GT(packing(1, n, Reuse::kAlways).bytes, 0);
    EXPECT_EQ(packing(1, n, Reuse::kAlways).key, packing(64, n, Reuse::kAlways).key);
    EXPECT_EQ(packing(64, n, Reuse::kNone).bytes, 0);
  }
}

}  // namespace
}  // namespace headrace::cpu
