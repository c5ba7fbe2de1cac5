#include <algorithm>
#include <array>

#include "core/memory.h"
#include "cpu/matmul/problem.h"

namespace headrace::cpu::matmul {
namespace {

// T is unsigned, so that sums wrap.
template <class T>
class IntegerMatMul final : public Routine {
 public:
  explicit IntegerMatMul(const ir::Kernel& kernel) : problem_(kernel) {}

  void run(const Call& call) const override {
    const std::int64_t rows = problem_.batches * problem_.m;
    const std::int64_t chunks = std::min(rows, ceil_div(rows * problem_.n * (problem_.k + 1), kChunkSteps));
    call.workers.for_each(chunks, [&](std::int64_t chunk) {
      const Range mine = piece(rows, chunk, chunks);
      for (std::int64_t first = 0; first < problem_.n; first += kWidth) {
        for (std::int64_t row = mine.begin; row < mine.end; ++row) {
          compute(call, row, {first, std::min(first + kWidth, problem_.n)});
        }
      }
    });
  }

 private:
  static constexpr std::int64_t kChunkSteps = 1 << 17, kWidth = 256;

  void compute(const Call& call, std::int64_t merged_row, Range columns) const {
    const std::int64_t batch = merged_row / problem_.m, row = merged_row % problem_.m;
    const auto matrix = [&](int i) { return static_cast<T*>(call.operands[i]) + problem_.batch_offset(i, batch); };
    std::array<T, kWidth> sums;
    std::fill_n(sums.begin(), columns.size(), T{});
    for (const auto& [input, k, strides] : problem_.terms) {
      const T* a = matrix(input) + row * strides.a_row;
      const T* b = matrix(input + 1) + columns.begin * strides.b_column;
      const auto step = [&, &s = strides](std::int64_t i, std::int64_t j) {
        return a[i * s.a_k] * b[i * s.b_k + j * s.b_column];
      };
      if (strides.b_k == 1) {
        for (std::int64_t j = 0; j < columns.size(); ++j) {
          for (std::int64_t i = 0; i < k; ++i) sums[j] += step(i, j);
        }
      } else {
        for (std::int64_t i = 0; i < k; ++i) {
          for (std::int64_t j = 0; j < columns.size(); ++j) sums[j] += step(i, j);
        }
      }
    }
    if (call.epilogue) {
      (*call.epilogue)({sums.data(), kWidth, merged_row, 1, columns.begin, columns.size()});
    } else {
      std::copy_n(sums.begin(), columns.size(), matrix(problem_.inputs) + row * problem_.c_row_stride + columns.begin);
    }
  }

  Problem problem_;
};

}  // namespace

RoutinePtr make_integer_matmul(const ir::Kernel& kernel) {
  if (kernel.outputs[0].dtype == DType::kInt32) return std::make_unique<IntegerMatMul<std::uint32_t>>(kernel);
  return std::make_unique<IntegerMatMul<std::uint64_t>>(kernel);
}

}  // namespace headrace::cpu::matmul
