#include <algorithm>
#include <map>
#include <set>

#include "compiler/schedule.h"
#include "core/fail.h"
#include "core/memory.h"

namespace headrace::ir {
namespace {

// Hands out the best-fitting free range of a block that grows as needed.
class Offsets {
 public:
  std::int64_t size() const { return size_; }

  std::int64_t take(std::int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      remove(by_offset_.find(offset));
      if (room > bytes) insert(offset + bytes, room - bytes);
      return offset;
    }
    std::int64_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      remove(std::prev(by_offset_.end()));
    }
    if (__builtin_add_overflow(offset, bytes, &size_)) fail(Code::kResourceExhausted, "a step's tensors are too large");
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
      bytes += next->second;
      remove(next);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        remove(before);
      }
    }
    insert(offset, bytes);
  }

 private:
  void insert(std::int64_t offset, std::int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  void remove(std::map<std::int64_t, std::int64_t>::iterator range) {
    by_size_.erase({range->second, range->first});
    by_offset_.erase(range);
  }

  std::map<std::int64_t, std::int64_t> by_offset_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t size_ = 0;
};

// Plans the buffers of one storage class over a sequence of launches. Within a launch, nothing is reused except by
// a lone region that overwrites its own input.
class Planner {
 public:
  Planner(std::vector<Buffer>& buffers, Storage storage, std::int64_t alignment, const Passes& passes)
      : buffers_(buffers),
        storage_(storage),
        alignment_(alignment),
        passes_(passes),
        last_use_(buffers.size()),
        held_(buffers.size()) {}

  std::int64_t plan(const std::vector<std::span<const Kernel>>& launches) {
    const auto for_each_planned = [&](std::size_t launch, const auto& visit) {
      for (const Kernel& kernel : launches[launch]) {
        for_each_access(kernel, [&](const Access& access) {
          if (buffers_[access.buffer].storage == storage_) visit(access.buffer);
        });
      }
    };
    for (std::size_t i = 0; i < launches.size(); ++i) for_each_planned(i, [&](int buffer) { last_use_[buffer] = i; });
    Offsets offsets;
    for (std::size_t i = 0; i < launches.size(); ++i) {
      if (launches[i].size() == 1 && passes_.runs(Pass::kInPlace)) overwrite_inputs(launches[i][0], i);
      for_each_planned(i, [&](int buffer) {
        if (held_[buffer] != kNotYet) return;
        held_[buffer] = kHeld;
        buffers_[buffer].offset = offsets.take(padded(buffer));
      });
      for_each_planned(i, [&](int buffer) {
        if (held_[buffer] != kHeld || last_use_[buffer] != i || !passes_.runs(Pass::kReuse)) return;
        held_[buffer] = kReleased;
        offsets.give_back(buffers_[buffer].offset, padded(buffer));
      });
    }
    return offsets.size();
  }

 private:
  enum Hold : std::uint8_t { kNotYet, kHeld, kReleased };

  std::int64_t padded(int buffer) const {
    return round_up(std::max<std::int64_t>(buffers_[buffer].bytes, 1), alignment_);
  }

  bool covers_buffer(const Access& access) const {
    const Buffer& buffer = buffers_[access.buffer];
    return buffer.storage == storage_ && access.is_dense() &&
           access.count() * element_bytes(access.dtype) == buffer.bytes;
  }

  void overwrite_inputs(const Kernel& kernel, std::size_t launch) {
    if (kernel.kind() != KernelKind::kRegion) return;
    for (int index = 0; index < std::ssize(kernel.outputs); ++index) {
      const Access& output = kernel.outputs[index];
      if (held_[output.buffer] != kNotYet || !covers_buffer(output) ||
          kernel.info->region.writer_of(index).kind == Region::Kind::kReduce) {
        continue;
      }
      for (const Access& input : kernel.inputs) {
        const auto reads_it = [&](const Access& other) { return other.buffer == input.buffer; };
        if (held_[input.buffer] == kHeld && last_use_[input.buffer] == launch && covers_buffer(input) &&
            buffers_[input.buffer].bytes == buffers_[output.buffer].bytes &&
            std::count_if(kernel.inputs.begin(), kernel.inputs.end(), reads_it) == 1) {
          held_[input.buffer] = kReleased;
          held_[output.buffer] = kHeld;
          buffers_[output.buffer].offset = buffers_[input.buffer].offset;
          break;
        }
      }
    }
  }

  std::vector<Buffer>& buffers_;
  Storage storage_;
  std::int64_t alignment_;
  const Passes& passes_;
  std::vector<std::size_t> last_use_;
  std::vector<Hold> held_;
};

}  // namespace

void plan_memory(Program& program, std::int64_t alignment, const Passes& passes) {
  Planner tiles(program.buffers, Storage::kTile, std::min<std::int64_t>(alignment, kAlignment), passes);
  std::vector<std::span<const Kernel>> steps;
  for (Step& step : program.steps) {
    steps.emplace_back(step.kernels);
    if (step.form != Step::Form::kChain) continue;
    std::vector<std::span<const Kernel>> stages;
    for (const Kernel& kernel : step.kernels) stages.emplace_back(&kernel, 1);
    step.scratch_bytes = tiles.plan(stages);
  }
  program.arena_bytes = Planner(program.buffers, Storage::kTemporary, alignment, passes).plan(steps);
  for (const Pass pass : {Pass::kInPlace, Pass::kReuse}) passes.report(pass, [&] { return to_string(program); });
}

}  // namespace headrace::ir
