#include "cpu/prepared_step.h"

#include "core/fail.h"
#include "core/memory.h"
#include "cpu/address.h"
#include "cpu/region.h"
#include "cpu/scratch.h"

namespace headrace::cpu {
namespace {

using ir::KernelKind;

class Check final : public Routine {
 public:
  void run(const Call& call) const override {
    if (!*static_cast<const bool*>(call.operands[0])) throw BadIndex{0, 0};
  }
};

RoutinePtr make_routine(const ir::Program& program, const ir::Kernel& kernel, const RoutineOptions& options) {
  // clang-format off
  switch (kernel.kind()) {
    case KernelKind::kRegion: return make_region(kernel, program.buffers);
    case KernelKind::kMatMul: return make_matmul(kernel, options);
    case KernelKind::kConv:
    case KernelKind::kConvInputGrad:
    case KernelKind::kConvFilterGrad: return make_convolution(kernel, options);
    case KernelKind::kPool:
    case KernelKind::kPoolGrad:
    case KernelKind::kPoolSelect: return make_pooling(kernel);
    case KernelKind::kArgReduce: return make_arg_reduce(kernel);
    case KernelKind::kGather: return make_gather(kernel);
    case KernelKind::kScatter: return make_scatter(kernel);
    case KernelKind::kScan: return make_scan(kernel);
    case KernelKind::kSort: return make_sort(kernel);
    case KernelKind::kRandomBits:
    case KernelKind::kTruncatedNormal: return make_random(kernel);
    case KernelKind::kCheck: break;
  }
  // clang-format on
  return std::make_unique<Check>();
}

}  // namespace

PreparedStep::PreparedStep(const ir::Program& program, const ir::Step& step, const Environment& environment)
    : step_(step) {
  const bool has_epilogue = step.form == ir::Step::Form::kEpilogue;
  const auto prepare = [&](const ir::Kernel& kernel, const ir::Kernel& shaped) {
    const Reuse reuse = environment.reuse(kernel);
    Stage stage{&kernel, make_routine(program, shaped, {reuse, has_epilogue})};
    const auto add_operand = [&](const ir::Access& access) {
      const std::int64_t size = ir::element_bytes(access.dtype);
      const Location start = environment.locate(access.buffer);
      stage.operands.push_back({start.base, start.offset + access.offset * size, access.tile_stride * size});
    };
    for_each_access(kernel, add_operand);
    if (has_epilogue) {
      stage.routine = with_epilogue(std::move(stage.routine), step, program.buffers);
      for_each_access(step.kernels[1], add_operand);
    }
    if (reuse != Reuse::kNone && stage.routine->packing().bytes > 0) {
      stage.packed = environment.pack(kernel, *stage.routine, stage.operands[1]);
    }
    most_operands_ = std::max(most_operands_, stage.operands.size());
    return stage;
  };
  const std::int64_t short_rows = step.form == ir::Step::Form::kChain ? step.rows % step.tile_rows : 0;
  for (const ir::Kernel& kernel : std::span(step.kernels).first(has_epilogue ? 1 : step.kernels.size())) {
    stages_.push_back(prepare(kernel, kernel));
    if (short_rows > 0) short_stages_.push_back(prepare(kernel, with_tile_rows(kernel, step, short_rows)));
  }
}

void PreparedStep::run(const std::uintptr_t* bases, Workers workers) const {
  if (step_.form != ir::Step::Form::kChain) {
    run_stages(stages_, bases, 0, workers);
    return;
  }
  const std::int64_t full_tiles = step_.rows / step_.tile_rows;
  workers.for_each(ceil_div(step_.rows, step_.tile_rows), [&](std::int64_t tile) {
    run_stages(tile < full_tiles ? stages_ : short_stages_, bases, tile, {});
  });
}

void PreparedStep::run_stages(const std::vector<Stage>& stages, const std::uintptr_t* bases, std::int64_t tile,
                              Workers workers) const {
  const Scratch scratch(step_.scratch_bytes + most_operands_ * sizeof(void*));
  auto** operands = reinterpret_cast<void**>(scratch.data() + step_.scratch_bytes);
  const auto resolve = [&](const Location& location) {
    const std::uintptr_t base =
        location.base == Location::kTileScratch ? address_of(scratch.data()) : bases[location.base];
    return pointer_to(base + location.offset + tile * location.tile_stride);
  };
  for (const Stage& stage : stages) {
    std::transform(stage.operands.begin(), stage.operands.end(), operands, resolve);
    try {
      stage.routine->run({operands, workers, stage.packed ? resolve(*stage.packed) : nullptr});
    } catch (const BadIndex& bad) {
      const std::int64_t earlier = tile == 0 ? 0 : tile * stage.kernel->inputs[1].count();
      throw kernel_failure(*stage.kernel, earlier + bad.position, bad.value);
    }
  }
}

}  // namespace headrace::cpu
