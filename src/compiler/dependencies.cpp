#include <algorithm>
#include <map>

#include "compiler/schedule.h"

namespace headrace::ir {
namespace {

// Who last wrote each byte of an address space, and who has read it since.
class Hazards {
 public:
  void touch(std::int64_t begin, std::int64_t end, bool writes, int step, std::vector<int>& earlier) {
    const auto first = split(begin), last = split(end);
    for (auto it = first; it != last; ++it) {
      Users& users = it->second;
      earlier.push_back(users.writer);
      if (writes) earlier.insert(earlier.end(), users.readers.begin(), users.readers.end());
      if (!writes) users.readers.push_back(step);
    }
    if (writes && first != last) {
      first->second = {step};
      ranges_.erase(std::next(first), last);
    }
  }

 private:
  struct Users {
    int writer = -1;
    std::vector<int> readers;
  };
  using Ranges = std::map<std::int64_t, Users>;

  Ranges::iterator split(std::int64_t at) {
    const auto holder = std::prev(ranges_.upper_bound(at));
    return holder->first == at ? holder : ranges_.emplace_hint(std::next(holder), at, holder->second);
  }

  Ranges ranges_{{INT64_MIN, {}}};
};

}  // namespace

std::vector<std::vector<int>> step_dependencies(const Program& program, bool planned) {
  std::vector<std::vector<int>> dependencies(program.steps.size());
  Hazards hazards;
  std::vector<int> fallible;
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    std::vector<int>& earlier = dependencies[index];
    bool writes_variable = false, can_fail = false;
    const auto touch = [&](const Access& access, bool writes) {
      const Buffer& buffer = program.buffers[access.buffer];
      writes_variable = writes_variable || (writes && buffer.storage == Storage::kArgument);
      if (buffer.storage == Storage::kConstant || buffer.storage == Storage::kIota) return;
      // A buffer that shares no memory stands for itself, below the arena's offsets.
      const bool in_arena = planned && buffer.storage == Storage::kTemporary;
      const std::int64_t begin = in_arena ? buffer.offset : -1 - access.buffer;
      hazards.touch(begin, begin + (in_arena ? buffer.bytes : 1), writes, index, earlier);
    };
    for (const Kernel& kernel : program.steps[index].kernels) {
      for (const Access& access : kernel.inputs) touch(access, false);
      for (const Access& access : kernel.outputs) touch(access, true);
      can_fail = can_fail || kernel.can_fail();
    }
    if (writes_variable && !fallible.empty()) {
      earlier.insert(earlier.end(), fallible.begin(), fallible.end());
      // This step now stands for them all, which keeps the edges few.
      if (fallible.size() > 8) fallible = {index};
    }
    if (can_fail) fallible.push_back(index);
    std::erase_if(earlier, [&](int step) { return step < 0 || step == index; });
    std::sort(earlier.begin(), earlier.end());
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
  }
  return dependencies;
}

}  // namespace headrace::ir
