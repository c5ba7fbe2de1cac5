#pragma once

#include <functional>
#include <span>

#include "cpu/routine.h"

namespace headrace::cpu {

// An address in one run: bases[base] + offset, plus tile_stride for each tile of a chain.
struct Location {
  static constexpr int kTileScratch = -1;
  int base = 0;
  std::int64_t offset = 0, tile_stride = 0;
};

// A step with its routines chosen. The program outlives it.
class PreparedStep {
 public:
  struct Environment {
    std::function<Location(int buffer)> locate;
    std::function<Reuse(const ir::Kernel&)> reuse;
    // Arranges for the kernel's weights to be packed before the step runs, and says where they will be.
    std::function<Location(const ir::Kernel&, const Routine&, const Location& weights)> pack;
  };

  PreparedStep(const ir::Program& program, const ir::Step& step, const Environment& environment);
  void run(const std::uintptr_t* bases, Workers workers) const;

 private:
  struct Stage {
    const ir::Kernel* kernel;
    RoutinePtr routine;
    std::vector<Location> operands;
    std::optional<Location> packed;
  };

  void run_stages(const std::vector<Stage>& stages, const std::uintptr_t* bases, std::int64_t tile,
                  Workers workers) const;

  const ir::Step& step_;
  std::vector<Stage> stages_, short_stages_;  // The second is for a chain's last tile, if that is shorter.
  std::size_t most_operands_ = 0;
};

}  // namespace headrace::cpu
