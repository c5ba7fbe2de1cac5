#pragma once

#include <memory>
#include <span>

#include "compiler/program.h"
#include "cpu/workers.h"

namespace headrace::cpu {

// Takes a product or convolution block by block, while each is in cache, in place of its output. The output is seen
// as [rows, columns], with its leading axes merged. Every element is handed over once, from any thread. A call costs
// some 30 ns and a few cycles a row, so blocks should be 1,000 to 10,000 elements in rows of 64 or more.
class Epilogue {
 public:
  struct Block {
    const void* data;
    std::int64_t row_stride;  // In elements.
    std::int64_t first_row, rows, first_column, columns;
  };
  // Memory that it reads or writes for each element of the output, and that is worth fetching ahead of a block.
  struct Stream {
    const void* data;
    std::int64_t row_bytes, element_bytes;
    bool is_written;
  };

  virtual void operator()(const Block& block) const = 0;
  // Lists as many as fit, and returns their number.
  virtual int streams(std::span<Stream> /*list*/) const { return 0; }

 protected:
  ~Epilogue() = default;
};

// One execution of a routine.
struct Call {
  // The address of each input's first element (its offset is applied), then of each output's.
  void* const* operands = nullptr;
  Workers workers;
  // What pack() made of input 1, if the routine has a Packing.
  const void* packed = nullptr;
  // If set, the output's address is null.
  const Epilogue* epilogue = nullptr;
};

// How often input 1, the weights, will be used unchanged.
enum class Reuse : std::uint8_t {
  kNone,   // Once.
  kRun,    // By many tiles or kernels of one run: packing is paid in each run.
  kAlways  // By many runs: packing is free.
};

struct RoutineOptions {
  // It must not change the result's bits.
  Reuse reuse = Reuse::kNone;
  bool has_epilogue = false;
};

// A form of input 1 that is prepared ahead. Routines share it when their keys and their input 1 are equal.
struct Packing {
  std::int64_t bytes = 0;  // 0 if the routine wants none.
  ir::Extents key;
};

// A kernel prepared for its shapes. Making one takes a microsecond or two, since every new batch size does. It is
// immutable and safe from many threads. Its result's bits depend on shapes, but never on threads or addresses.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void run(const Call& call) const = 0;

  virtual Packing packing() const { return {}; }
  virtual void pack(const void* /*weights*/, void* /*packed*/, Workers /*workers*/) const {}
};

using RoutinePtr = std::unique_ptr<const Routine>;

// kMatMul. It supports epilogues.
RoutinePtr make_matmul(const ir::Kernel& kernel, const RoutineOptions& options);
// kConv, kConvInputGrad and kConvFilterGrad. The first two support epilogues.
RoutinePtr make_convolution(const ir::Kernel& kernel, const RoutineOptions& options);
// kPool, kPoolGrad and kPoolSelect.
RoutinePtr make_pooling(const ir::Kernel& kernel);
RoutinePtr make_arg_reduce(const ir::Kernel& kernel);
RoutinePtr make_gather(const ir::Kernel& kernel);
RoutinePtr make_scatter(const ir::Kernel& kernel);
RoutinePtr make_scan(const ir::Kernel& kernel);
RoutinePtr make_sort(const ir::Kernel& kernel);
// kRandomBits and kTruncatedNormal.
RoutinePtr make_random(const ir::Kernel& kernel);

// A gather or scatter throws this for its first bad index, and the executable turns it into the user's error.
struct BadIndex {
  std::int64_t position, value;
};

}  // namespace headrace::cpu
