#include <algorithm>
#include <bit>
#include <numeric>

#include "core/fail.h"
#include "core/memory.h"
#include "cpu/matmul/product.h"
#include "cpu/matmul/tiny.h"
#include "cpu/routine.h"
#include "cpu/scratch.h"

namespace headrace::cpu {
namespace matmul {
namespace {

// Less work than this is done before a second thread could help.
constexpr std::int64_t kCyclesPerThread = 25'000;
// A share of more rows or columns is cut further, so that a faster thread can take some over.
constexpr std::int64_t kTaskSide = 1024;
// With an epilogue, a task keeps its unfinished sums in this much scratch memory.
constexpr std::int64_t kSumBytes = 512 << 10;
// An output up to this size is shared between threads along k.
constexpr std::int64_t kSmallOutput = 128 * 128;
// The blocks that are added one after another. Longer sums continue pairwise.
constexpr std::int64_t kMostChainedBlocks = 64;
// A task's panels, one block deep, stay in this much of the L2 cache.
constexpr std::int64_t kPanelBytes = 530'000;

// Shares a batch of products between threads.
template <class T>
class MatMul final : public Routine {
 public:
  MatMul(const ir::Kernel& kernel, const RoutineOptions& options)
      : product_(kernel),
        cycles_(estimate_cycles()),
        parts_(count_parts()),
        wants_packing_(options.reuse != Reuse::kNone && problem_.has_one_b),
        is_tiny_(cycles_ > 0 && cycles_ / problem_.batches <= kCyclesPerThread &&
                 fits_on_stack(product_, options.has_epilogue)),
        serial_grid_(make_grid(1, options.has_epilogue)) {}

  Packing packing() const override {
    if (!wants_packing_ || cycles_ == 0 || problem_.k == 0 || panels_[0].width == 0) return {};
    const Strides& strides = problem_.terms[0].strides;
    const std::int64_t lanes = kernels_.micro.lanes;
    return {kernels_.packed_steps(problem_.k) * round_up(problem_.n, lanes) * kSize,
            {static_cast<std::int64_t>(ir::KernelKind::kMatMul), kSize, lanes, problem_.k, problem_.n, strides.b_k,
             strides.b_column, static_cast<std::int64_t>(panels_.back().method)}};
  }

  void pack(const void* weights, void* packed, Workers workers) const override {
    const Strides& strides = problem_.terms[0].strides;
    workers_for(problem_.k * problem_.n / 2, workers).for_each(std::ssize(panels_), [&](std::int64_t index) {
      const Panel& panel = panels_[index];
      if (panel.width == 0) return;
      kernels_.pack(panel, static_cast<const T*>(weights) + panel.first * strides.b_column, strides, problem_.k,
                    static_cast<T*>(packed) + product_.packed_offset(panel));
    });
  }

  void run(const Call& call) const override {
    if (is_tiny_ && problem_.batches == 1) {
      return multiply_tiny(product_, call, input(call, 0), input(call, 1), static_cast<T*>(call.operands[2]), 0);
    }
    if (cycles_ > 0) is_tiny_ ? run_tiny_batches(call) : run_tasks(call);
  }

 private:
  static constexpr std::int64_t kSize = sizeof(T), kRowUnit = Product<T>::kRowUnit;

  // How many ways each product's rows and panels are cut.
  struct Grid {
    std::int64_t rows = 1, columns = 1;
    bool by_rows = true;  // Whether a thread's consecutive tasks are whole rows of the grid, or else columns.
  };

  static const T* input(const Call& call, int index) { return static_cast<const T*>(call.operands[index]); }

  static Workers workers_for(std::int64_t cycles, Workers workers) {
    return threads_for(cycles, workers) > 1 ? workers : Workers();
  }

  static std::int64_t threads_for(std::int64_t cycles, Workers workers) {
    return cycles < 2 * kCyclesPerThread ? 1 : std::min<std::int64_t>(workers.count(), cycles / kCyclesPerThread);
  }

  void run_tiny_batches(const Call& call) const {
    const std::int64_t chunks = std::min(problem_.batches, ceil_div(cycles_, kCyclesPerThread));
    workers_for(cycles_, call.workers).for_each(chunks, [&](std::int64_t chunk) {
      const Range batches = piece(problem_.batches, chunk, chunks);
      for (std::int64_t batch = batches.begin; batch < batches.end; ++batch) {
        multiply_tiny(product_, call, input(call, 0) + problem_.batch_offset(0, batch),
                      input(call, 1) + problem_.batch_offset(1, batch), output(call, batch), batch);
      }
    });
  }

  T* output(const Call& call, std::int64_t batch) const {
    if (call.epilogue) return nullptr;
    return static_cast<T*>(call.operands[problem_.inputs]) + problem_.batch_offset(problem_.inputs, batch);
  }

  void run_tasks(const Call& call) const {
    const std::int64_t threads = threads_for(cycles_, call.workers);
    const Workers workers = workers_for(cycles_, call.workers);
    const Grid grid = threads > 1 ? make_grid(threads, call.epilogue != nullptr) : serial_grid_;
    const std::int64_t tasks = problem_.batches * parts_ * grid.rows * grid.columns;
    if (tasks == 1) return product_.compute(whole_task(call));
    if (parts_ == 1) return workers.for_each(tasks, [&](std::int64_t index) { run_task(call, grid, index, nullptr); });
    const Scratch sums(problem_.batches * parts_ * problem_.m * problem_.n * sizeof(T));
    workers.for_each(tasks, [&](std::int64_t index) { run_task(call, grid, index, sums.data<T>()); });
    add_parts(call, sums.data<T>());
  }

  // Two multiply-adds of whole vectors a cycle, and 32 bytes of operands.
  std::int64_t estimate_cycles() const {
    const double m = problem_.m, n = problem_.n, k = problem_.k;
    if (problem_.batches * m * n == 0) return 0;
    const double one = m * n * k / (2 * kernels_.micro.lanes) + (m * k + k * n + m * n) * sizeof(T) / 32 + 100;
    return static_cast<std::int64_t>(std::min(problem_.batches * one, 1e18));
  }

  // The pieces of k that are summed apart. It fixes the result's bits, so the number of threads plays no part.
  std::int64_t count_parts() const {
    const std::int64_t blocks = std::ssize(blocking_.blocks);
    std::int64_t parts = ceil_div(blocks, kMostChainedBlocks);
    if (problem_.batches * problem_.m * problem_.n <= kSmallOutput &&
        problem_.k >= 4 * std::max(problem_.m, problem_.n)) {
      parts = std::max(parts, std::min({blocks / 2, cycles_ / (2 * kCyclesPerThread), std::int64_t{16}}));
    }
    if (problem_.has_heavy_weights() && blocks > 1) parts = std::max<std::int64_t>(parts, 2);
    return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(parts)));
  }

  // Whether threads own rows of the output, or else columns. Each reads the whole of the other side's operand, so the
  // longer side is shared out. But the gradient X^T G of a few rows is mostly output, which streams best in whole rows.
  bool shares_rows() const {
    return problem_.m >= problem_.n ||
           (problem_.k > 0 && problem_.terms[0].strides.a_k != 1 && problem_.m >= 2 * problem_.k);
  }

  Grid make_grid(std::int64_t threads, bool has_epilogue) const {
    if (cycles_ == 0) return {};
    const std::int64_t m = problem_.m, n = problem_.n, panels = std::ssize(panels_), units = ceil_div(m, kRowUnit);
    const std::int64_t panel_bytes =
        std::clamp<std::int64_t>(blocking_.depth, 64, 512) * kernels_.micro.max_columns() * kSize;
    Grid grid{1, ceil_div(panels, std::max<std::int64_t>(1, kPanelBytes / panel_bytes))};
    if (has_epilogue && std::ssize(blocking_.blocks) > 1) {
      grid.rows = std::min(units, ceil_div(m * ceil_div(n, grid.columns) * sizeof(T), kSumBytes));
    }
    if (threads == 1) return grid;
    const std::int64_t matrices = problem_.batches * parts_;
    const bool by_rows = shares_rows() || (panels % threads != 0 && panels < 4 * threads && units >= 4 * threads);
    std::int64_t &cuts = by_rows ? grid.rows : grid.columns, &other_cuts = by_rows ? grid.columns : grid.rows;
    const std::int64_t most_cuts = by_rows ? units : panels, side = by_rows ? m : n, other_side = by_rows ? n : m;
    // With many threads, shares that would be much thinner than they are long are cut the other way too.
    std::int64_t owners = threads;
    while (owners % 2 == 0 && matrices < owners &&
           (matrices * most_cuts < owners || 4 * side * other_cuts < other_side * owners / 2)) {
      owners /= 2;
      other_cuts = std::max(other_cuts, threads / owners);
    }
    other_cuts = std::min(other_cuts, by_rows ? panels : units);
    if (matrices < 4 * owners) {
      const std::int64_t unit = owners / std::gcd(owners, matrices);
      cuts = std::min(most_cuts, round_up(std::max(cuts, side / kTaskSide), unit));
    }
    grid.by_rows = by_rows;
    return grid;
  }

  Task<T> whole_task(const Call& call) const {
    return {.operands = call.operands,
            .rows = {0, problem_.m},
            .panels = {0, std::ssize(panels_)},
            .blocks = {0, std::ssize(blocking_.blocks)},
            .packed = static_cast<const T*>(call.packed),
            .c = static_cast<T*>(call.operands[problem_.inputs]),
            .c_row_stride = problem_.c_row_stride,
            .epilogue = call.epilogue};
  }

  // With `sums`, the task writes there, as [batch][part][m][n].
  void run_task(const Call& call, Grid grid, std::int64_t index, T* sums) const {
    const std::int64_t m = problem_.m, n = problem_.n, cells = grid.rows * grid.columns;
    const std::int64_t cell = index % cells, matrix = index / cells, batch = matrix / parts_;
    const Range units = piece(ceil_div(m, kRowUnit), grid.by_rows ? cell / grid.columns : cell % grid.rows, grid.rows);
    Task<T> task = whole_task(call);
    task.rows = {units.begin * kRowUnit, std::min(units.end * kRowUnit, m)};
    task.panels = piece(task.panels.end, grid.by_rows ? cell % grid.columns : cell / grid.rows, grid.columns);
    task.blocks = piece(task.blocks.end, matrix % parts_, parts_);
    task.rows_before = batch * m;
    if (sums) {
      task.c = sums + matrix * m * n;
      task.c_row_stride = n;
      task.epilogue = nullptr;
    } else {
      task.c = output(call, batch);
    }
    if (batch == 0) return product_.compute(task);
    const Scratch inputs(problem_.inputs * sizeof(void*));
    for (int i = 0; i < problem_.inputs; ++i) {
      inputs.data<void*>()[i] = static_cast<T*>(call.operands[i]) + problem_.batch_offset(i, batch);
    }
    task.operands = inputs.data<void*>();
    product_.compute(task);
  }

  void add_parts(const Call& call, T* sums) const {
    const std::int64_t m = problem_.m, n = problem_.n, size = m * n;
    const std::int64_t strip = ceil_div(4096, n), strips = ceil_div(m, strip);
    workers_for(problem_.batches * parts_ * size / 2, call.workers)
        .for_each(problem_.batches * strips, [&](std::int64_t index) {
          const std::int64_t batch = index / strips, row = index % strips * strip, rows = std::min(strip, m - row);
          T* total = sums + batch * parts_ * size + row * n;
          for (std::int64_t gap = 1; gap < parts_; gap *= 2) {
            kernels_.move.add(total + gap * size, 2 * gap * size, total, 2 * gap * size, parts_ / (2 * gap), rows * n);
          }
          if (call.epilogue) return (*call.epilogue)({total, n, batch * m + row, rows, 0, n});
          kernels_.move.copy(total, n, output(call, batch) + row * problem_.c_row_stride, problem_.c_row_stride, rows,
                             n);
        });
  }

  Product<T> product_;
  const Problem& problem_ = product_.problem;
  const PanelKernels<T>& kernels_ = product_.kernels;
  const Blocking& blocking_ = product_.blocking;
  const std::vector<Panel>& panels_ = blocking_.panels;
  std::int64_t cycles_;  // 0 if the output is empty.
  std::int64_t parts_;   // A power of two.
  bool wants_packing_, is_tiny_;
  Grid serial_grid_;
};

}  // namespace
}  // namespace matmul

RoutinePtr make_matmul(const ir::Kernel& kernel, const RoutineOptions& options) {
  switch (const DType dtype = kernel.outputs[0].dtype) {
    case DType::kFloat32:
      return std::make_unique<matmul::MatMul<float>>(kernel, options);
    case DType::kFloat64:
      return std::make_unique<matmul::MatMul<double>>(kernel, options);
    case DType::kInt32:
    case DType::kInt64:
      return matmul::make_integer_matmul(kernel);
    default:
      fail_type("cannot multiply matrices of {}", dtype);
  }
}

}  // namespace headrace::cpu
