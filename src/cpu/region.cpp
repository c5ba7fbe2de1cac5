#include "cpu/region.h"

#include <algorithm>

#include "core/memory.h"
#include "cpu/address.h"
#include "cpu/scratch.h"
#include "cpu/tile_program.h"

namespace headrace::cpu {
namespace {

constexpr std::int64_t kBlockElements = 8192;
constexpr std::int64_t kBlockColumns = 4096;
// A block that sums over rows takes at least this many, so that its partial results are few.
constexpr std::int64_t kReducedRows = 64;
// A block of a transposed input takes this many, so that it uses the whole of each cache line that it reads.
constexpr std::int64_t kTransposedRows = 32;
// Less work than this is not worth sharing between threads.
constexpr std::int64_t kSharedCycles = 24000;
constexpr std::int64_t kChunksPerThread = 16;

// Leaves the two axes that tiles cover last: the innermost, and one that is summed over or contiguous if there is one.
void choose_plane(ir::Kernel& kernel) {
  collapse_axes(kernel);
  const ir::Extents shape = kernel.outputs[0].shape;
  const std::size_t last = shape.size() - 1;
  if (last == 0) {
    for_each_access(kernel, [](ir::Access& access) {
      access.shape.insert(access.shape.begin(), 1);
      access.strides.insert(access.strides.begin(), 0);
    });
    return;
  }
  std::size_t best = last - 1;
  std::pair<int, std::int64_t> best_merit{0, 0};
  for (std::size_t axis = 0; axis < last; ++axis) {
    std::pair<int, std::int64_t> merit{0, axis + 1 == last || shape[last - 1] < 8 ? shape[axis] : 0};
    for (const ir::Access& input : kernel.inputs) {
      if (input.strides[axis] == 1 && input.strides[last] > 1) merit = {1, shape[axis]};
    }
    for (const ir::Access& output : kernel.outputs) {
      if (output.strides[axis] == 0 && output.strides[last] != 0) merit = {2, shape[axis]};
    }
    if (merit >= best_merit) {
      best = axis;
      best_merit = merit;
    }
  }
  for_each_access(kernel, [&](ir::Access& access) {
    for (ir::Extents* values : {&access.shape, &access.strides}) {
      const auto chosen = values->begin() + static_cast<std::ptrdiff_t>(best);
      std::rotate(chosen, chosen + 1, values->end() - 1);
    }
  });
}

// Cuts the region into blocks whose size depends on its shape alone. A reduction that spans several leaves one
// partial result a block, and another region combines them, so long sums are trees.
class RegionRoutine final : public Routine {
 public:
  RegionRoutine(ir::Kernel kernel, std::span<const ir::Buffer> buffers) {
    choose_plane(kernel);
    const ir::Extents shape = kernel.outputs[0].shape;
    const std::size_t rank = shape.size();
    rows_ = shape[rank - 2];
    columns_ = shape[rank - 1];
    const bool sums_rows =
        rows_ > 1 && std::any_of(kernel.outputs.begin(), kernel.outputs.end(),
                                 [&](const ir::Access& output) { return output.strides[rank - 2] == 0; });
    const std::int64_t elements = kernel.outputs[0].count();
    shared_ = elements / 16 * cycles_per_vector(kernel.info->region) >= kSharedCycles;
    const bool transposes = std::any_of(kernel.inputs.begin(), kernel.inputs.end(), [&](const ir::Access& input) {
      return input.strides[rank - 2] == 1 && input.strides[rank - 1] > 1;
    });
    block_columns_ = std::min(columns_, sums_rows ? kBlockColumns / 4 : kBlockColumns);
    if (transposes) block_columns_ = std::min(block_columns_, kBlockElements / std::min(rows_, kTransposedRows));
    block_rows_ = std::min(rows_, std::max(kBlockElements / block_columns_, sums_rows ? kReducedRows : 1));
    ir::Extents block(rank, 1);
    block[rank - 2] = block_rows_;
    block[rank - 1] = block_columns_;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      grid_.push_back(ceil_div(shape[axis], block[axis]));
      blocks_ *= grid_.back();
    }
    const std::size_t operands = kernel.inputs.size() + kernel.outputs.size();
    steps_.resize(rank * operands);
    const auto add_operand = [&](const ir::Access& access, const ir::Extents& block_strides) {
      const std::int64_t size = ir::element_bytes(access.dtype);
      row_strides_.push_back(access.strides[rank - 2] * size);
      for (std::size_t axis = 0; axis < rank; ++axis) {
        steps_[axis * operands + row_strides_.size() - 1] =
            size * (block_strides.empty() ? access.strides[axis] * block[axis] : block_strides[axis]);
      }
    };
    for (const ir::Access& input : kernel.inputs) add_operand(input, {});
    for (int output = 0; output < std::ssize(kernel.outputs); ++output) {
      const ir::Extents block_strides = redirect_to_partials(kernel, output, block);
      add_operand(kernel.outputs[output], block_strides);
    }
    tiles_.emplace(kernel, buffers);
  }

  void run(const Call& call) const override {
    if (combiners_.empty()) {
      run_blocks(call.operands, call.workers);
      return;
    }
    const Scratch partials(partial_bytes_), redirected(row_strides_.size() * sizeof(void*));
    void** operands = redirected.data<void*>();
    std::copy_n(call.operands, row_strides_.size(), operands);
    for (const Combiner& combiner : combiners_) operands[combiner.operand] = partials.data() + combiner.offset;
    run_blocks(operands, call.workers);
    for (const Combiner& combiner : combiners_) {
      const std::array pair{operands[combiner.operand], call.operands[combiner.operand]};
      combiner.routine->run({pair.data(), call.workers});
    }
  }

 private:
  struct Combiner {
    std::size_t operand;
    std::int64_t offset;
    RoutinePtr routine;
  };

  // Returns the strides from block to block among the partial results, or nothing if the output needs none.
  ir::Extents redirect_to_partials(ir::Kernel& kernel, int index, const ir::Extents& block) {
    ir::Access& output = kernel.outputs[index];
    const std::size_t rank = output.shape.size();
    bool spans_blocks = false;
    for (std::size_t axis = 0; axis < rank; ++axis)
      spans_blocks = spans_blocks || (output.strides[axis] == 0 && grid_[axis] > 1);
    if (!spans_blocks) return {};
    ir::Access partials = output, whole = output;
    ir::Extents block_strides(rank);
    std::int64_t count = 1;
    for (std::size_t axis = rank; axis-- > 0;) {
      const bool reduced = output.strides[axis] == 0;
      if (reduced) partials.shape[axis] = whole.shape[axis] = grid_[axis];
      partials.strides[axis] = count;
      block_strides[axis] = reduced ? count : count * block[axis];
      if (!reduced) output.strides[axis] = count;
      count *= partials.shape[axis];
    }
    // Tiles cover the last axis of size above 1, and a kept axis there must be the output's contiguous one.
    if (const auto contiguous = std::find(whole.strides.begin(), whole.strides.end(), 1) - whole.strides.begin();
        whole.strides[rank - 1] == 0 && contiguous < std::ssize(whole.strides)) {
      for (ir::Extents* values : {&partials.shape, &partials.strides, &whole.shape, &whole.strides}) {
        std::rotate(values->begin() + contiguous, values->begin() + contiguous + 1, values->end() - 1);
      }
    }
    const ir::MapOp op = kernel.info->region.writer_of(index).op;
    combiners_.push_back(
        {kernel.inputs.size() + index, partial_bytes_, make_region(ir::reduction_kernel(op, partials, whole), {})});
    partial_bytes_ += round_up(count * ir::element_bytes(output.dtype), kAlignment);
    return block_strides;
  }

  void run_blocks(void* const* operands, Workers workers) const {
    if (!shared_ || workers.count() == 1) {
      run_range(operands, 0, blocks_);
      return;
    }
    const std::int64_t chunks = std::min(blocks_, workers.count() * kChunksPerThread);
    workers.for_each(chunks, [&](std::int64_t chunk) {
      run_range(operands, blocks_ * chunk / chunks, blocks_ * (chunk + 1) / chunks);
    });
  }

  void run_range(void* const* operands, std::int64_t first, std::int64_t end) const {
    const std::size_t count = row_strides_.size(), rank = grid_.size();
    const Scratch scratch(count * sizeof(Slot));
    Slot* slots = scratch.data<Slot>();
    // Blocks that are whole planes run several to a call.
    const bool whole_planes = rank > 2 && grid_[rank - 1] == 1 && grid_[rank - 2] == 1;
    for (std::int64_t block = first, planes = 1; block < end; block += planes) {
      if (whole_planes) planes = std::min(end - block, grid_[rank - 3] - block % grid_[rank - 3]);
      for (std::size_t i = 0; i < count; ++i) slots[i] = {address_of(operands[i]), row_strides_[i]};
      std::int64_t rows = block_rows_, columns = block_columns_, rest = block;
      for (std::size_t axis = rank - 1; rest > 0; --axis) {
        const std::int64_t position = rest % grid_[axis];
        rest /= grid_[axis];
        for (std::size_t i = 0; i < count; ++i) slots[i].address += position * steps_[axis * count + i];
        if (axis == rank - 1) columns = std::min(columns, columns_ - position * block_columns_);
        if (axis == rank - 2) rows = std::min(rows, rows_ - position * block_rows_);
      }
      tiles_->run(slots, rows, columns, planes, whole_planes ? &steps_[(rank - 3) * count] : nullptr);
    }
  }

  std::optional<TileProgram> tiles_;
  ir::Extents grid_;         // Blocks along each axis.
  ir::Extents row_strides_;  // By operand, in bytes.
  ir::Extents steps_;        // By axis and operand: bytes from one block to the next.
  std::int64_t rows_ = 0, columns_ = 0, block_rows_ = 0, block_columns_ = 0, blocks_ = 1, partial_bytes_ = 0;
  bool shared_ = false;
  std::vector<Combiner> combiners_;
};

class EpilogueRoutine final : public Routine {
 public:
  EpilogueRoutine(RoutinePtr product, const ir::Step& step, std::span<const ir::Buffer> buffers)
      : product_(std::move(product)),
        tiles_(step.kernels[1], buffers),
        first_operand_(step.kernels[0].inputs.size() + 1) {
    for_each_access(step.kernels[1], [&](const ir::Access& access) {
      const std::int64_t size = ir::element_bytes(access.dtype);
      strides_.push_back({access.strides[0] * size, access.strides[1] * size});
    });
    int index = 0;
    for_each_access(step.kernels[1], [&](const ir::Access& access) {
      const bool is_output = index >= std::ssize(step.kernels[1].inputs);
      const bool is_stream = access.strides[0] != 0 && access.strides[1] == 1;
      if (index > 0 && is_stream && buffers[access.buffer].storage != ir::Storage::kIota) {
        streams_.insert(streams_.begin(), {index, is_output});
      }
      ++index;
    });
    product_bytes_ = ir::element_bytes(step.kernels[0].outputs[0].dtype);
  }

  Packing packing() const override { return product_->packing(); }
  void pack(const void* weights, void* packed, Workers workers) const override {
    product_->pack(weights, packed, workers);
  }

  void run(const Call& call) const override {
    const Bound epilogue(*this, call.operands + first_operand_);
    product_->run({call.operands, call.workers, call.packed, &epilogue});
  }

 private:
  class Bound final : public Epilogue {
   public:
    Bound(const EpilogueRoutine& routine, void* const* operands) : routine_(routine), operands_(operands) {}

    void operator()(const Block& block) const override {
      const auto& strides = routine_.strides_;
      const Scratch scratch(strides.size() * sizeof(Slot));
      Slot* slots = scratch.data<Slot>();
      slots[0] = {address_of(block.data), block.row_stride * routine_.product_bytes_};
      for (std::size_t i = 1; i < strides.size(); ++i) {
        slots[i] = {address_of(operands_[i]) + block.first_row * strides[i][0] + block.first_column * strides[i][1],
                    strides[i][0]};
      }
      routine_.tiles_.run(slots, block.rows, block.columns);
    }

    int streams(std::span<Stream> list) const override {
      int count = 0;
      for (const auto& [operand, is_written] : routine_.streams_) {
        const void* data = operands_[operand];
        if (count == std::ssize(list) || std::ranges::count(list.first(count), data, &Stream::data) > 0) continue;
        list[count++] = {data, routine_.strides_[operand][0], routine_.strides_[operand][1], is_written};
      }
      return count;
    }

   private:
    const EpilogueRoutine& routine_;
    void* const* operands_;
  };

  RoutinePtr product_;
  TileProgram tiles_;
  std::size_t first_operand_;
  std::int64_t product_bytes_ = 0;
  std::vector<std::array<std::int64_t, 2>> strides_;
  std::vector<std::pair<int, bool>> streams_;  // Each operand's index and whether it is written, outputs first.
};

}  // namespace

RoutinePtr make_region(ir::Kernel region, std::span<const ir::Buffer> buffers) {
  return std::make_unique<RegionRoutine>(std::move(region), buffers);
}

RoutinePtr with_epilogue(RoutinePtr product, const ir::Step& step, std::span<const ir::Buffer> buffers) {
  return std::make_unique<EpilogueRoutine>(std::move(product), step, buffers);
}

}  // namespace headrace::cpu
