#pragma once

#include <random>
#include <string>
#include <vector>

#include "compiler/program.h"

namespace headrace::testing {

// A hand-made program, with the first contents of each of its buffers.
class Sample {
 public:
  explicit Sample(std::string name) : name(std::move(name)) {}

  // A dense operand in a buffer of its own.
  ir::Access buffer(Tensor first_contents);
  ir::Access zeros(DType dtype, const ir::Extents& shape) { return buffer(Tensor::zeros(dtype, shape)); }
  // Whole numbers from `low` to `high`, so that sums are exact in any order.
  ir::Access whole(DType dtype, const ir::Extents& shape, int low = -4, int high = 4);
  ir::Access variable(ir::Access operand);
  ir::Access iota(const ir::Extents& shape, const ir::Extents& strides, std::int64_t offset);

  void add(ir::KernelKind kind, ir::MapOp op, std::vector<ir::Access> inputs, std::vector<ir::Access> outputs,
           const ir::Window& window = {});

  // These add to the region being written, and return the line. The region is a step once end_region is called.
  int load(const ir::Access& operand);
  int constant(DType dtype, std::uint64_t bits);
  int map(ir::MapOp op, DType dtype, int a, int b = -1, int c = -1);
  void store(int line, const ir::Access& operand);
  // To a new buffer.
  void store(int line) { store(line, zeros(region_.lines[line].dtype, inputs_[0].shape)); }
  // Over `axes`, to a new buffer.
  void reduce(ir::MapOp op, int line, const std::vector<int>& axes);
  void end_region();

  std::string name;
  ir::Program program;
  std::vector<Tensor> contents;
  // How many roundings a float may be from the CPU's, relative to the larger of its magnitude and 1.
  double roundings = 0;

 private:
  int append(const ir::Region::Line& line);

  ir::Region region_;
  std::vector<ir::Access> inputs_, outputs_;
  std::mt19937 random_{1};
};

// Other elements of the same buffer.
ir::Access view(ir::Access operand, ir::Extents shape, ir::Extents strides, std::int64_t offset = 0);

// Between them they use every kind of kernel and every elementwise operation, and none fails.
std::vector<Sample> region_samples();
std::vector<Sample> library_samples();
std::vector<Sample> routine_samples();

}  // namespace headrace::testing
