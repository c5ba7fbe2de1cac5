#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/program.h"
#include "cpu/tile/strips.h"
#include "cpu/tile_ops.h"

namespace headrace::cpu {

// A region as calls of vector loops over the last two axes of its operands, a cache-sized tile at a time.
class TileProgram {
 public:
  // The region's operands have at least two axes. `buffers` tells which share memory, and which are iotas.
  TileProgram(const ir::Kernel& region, std::span<const ir::Buffer> buffers);

  // Runs over a rectangle, given a slot for each input and then each output. Reductions overwrite their outputs.
  // Further `planes` are further rectangles, each `plane_strides` bytes after the last.
  void run(const Slot* operands, std::int64_t rows, std::int64_t columns, std::int64_t planes = 1,
           const std::int64_t* plane_strides = nullptr) const;

 private:
  class Compiler;

  struct Operand {
    std::int64_t element_bytes, column_stride;  // In bytes.
    bool is_mapped = false;                     // Whether an op reads or writes it in place.
  };
  struct Op {
    TileOp loop;
    std::array<std::uint16_t, 4> slots;  // The output, then the inputs.
    std::uint64_t operands;              // A bit for each of the region's operands that it touches.
    ir::MapOp map;
    std::uint8_t uniform;  // A bit for each input that has one element a row.
  };
  // Between a register and an operand whose columns are not adjacent. An iota has no loop.
  struct Transfer {
    StridedCopy loop;
    std::uint16_t operand, slot;
    TileOp repeat = nullptr;  // A copy, if the operand is one row: the register then serves the tiles below too.
  };
  struct Reduction {
    TileOp first, later;
    TileOp within_rows;  // For a reduction over both axes: it leaves one element a row in `spare`.
    std::uint16_t output, source, spare;
    bool over_rows, over_columns;
  };

  void run_tile(const Slot* slots, std::int64_t rows, std::int64_t columns, std::uint64_t gapped, bool is_below) const;
  void run_maps(const Slot* slots, std::int64_t rows, std::int64_t columns, std::uint64_t gapped) const;
  void reduce_tile(const Slot* slots, std::int64_t rows, std::int64_t columns, bool top, bool left) const;

  // Slots are numbered: operands, then registers, then constants.
  std::vector<Operand> operands_;
  std::vector<std::int64_t> register_sizes_;
  std::vector<std::uint64_t> constants_;
  std::vector<Op> ops_;
  std::vector<StripOp> strip_ops_;  // The same work as ops_, if the strip machine can do it all.
  StripMachine strips_;
  std::vector<Transfer> loads_, stores_;
  std::vector<Reduction> reductions_;
  std::int64_t tile_elements_ = 0, tile_columns_ = 0, register_bytes_ = 0;
};

// Rough cycles that a region takes for 16 elements.
std::int64_t cycles_per_vector(const ir::Region& region);

}  // namespace headrace::cpu
