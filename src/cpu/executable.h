#pragma once

#include <functional>
#include <memory>
#include <span>

#include "compiler/passes.h"
#include "compiler/program.h"
#include "cpu/workers.h"

namespace headrace::cpu {

struct Argument {
  void* data = nullptr;
  // For a variable: a number that changes with its contents, and that no other variable of the session ever has.
  std::uint64_t version = 0;
};

// Packed forms of constants and variables, shared by a session's executables. Safe from many threads.
class PackedWeights;
std::shared_ptr<PackedWeights> make_packed_weights();

// Called after each step of a traced run with its index.
using StepObserver = std::function<void(int)>;

// A program scheduled and prepared for the CPU. Safe from many threads.
class Executable {
 public:
  // Takes what Compilation::bind returned. The workers pack constant weights.
  Executable(ir::Program program, const ir::Passes& passes, std::shared_ptr<PackedWeights> weights,
             Workers workers = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  // Scheduled, with its memory planned.
  const ir::Program& program() const;
  // At least the program's, since packed operands live there too.
  std::int64_t arena_bytes() const;
  // True if a run takes a few microseconds at most.
  bool is_brief() const;

  // `arena` is 64-byte aligned, and no other run is using it.
  void run(std::span<const Argument> arguments, std::span<void* const> results, void* arena, Workers workers,
           const StepObserver* observer = nullptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// An ir::Evaluator.
std::function<std::vector<Tensor>(ir::Program)> evaluator(Workers workers = {});

// Runs one step of a program that was planned for another device, given every buffer's address. For simulations.
void run_step(const ir::Program& program, const ir::Step& step, std::span<void* const> buffers);

}  // namespace headrace::cpu
