#pragma once

#include <cstdint>
#include <vector>

#include "compiler/program.h"
#include "cpu/routine.h"

namespace headrace::cpu::matmul {

struct Range {
  std::int64_t begin = 0, end = 0;

  std::int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal pieces of [0, size).
inline Range piece(std::int64_t size, std::int64_t part, std::int64_t parts) {
  return parts == 1 ? Range{0, size} : Range{size * part / parts, size * (part + 1) / parts};
}

// How one term's A [m, k] and B [k, n] lie in memory. An axis of extent 1 has stride 1.
struct Strides {
  std::int64_t a_row = 1, a_k = 1, b_k = 1, b_column = 1;

  bool operator==(const Strides&) const = default;
};

struct Factors {
  int input = 0;  // Of A. B is the next.
  std::int64_t k = 0;
  Strides strides;
};

// A kMatMul kernel as `batches` products of m x n.
struct Problem {
  explicit Problem(const ir::Kernel& kernel);

  // Where an operand's matrix starts, in elements. The output is operand `inputs`.
  std::int64_t batch_offset(int operand, std::int64_t batch) const;

  // Whether B is a layer's weights and far outweighs the output. Threads then share the steps, so that each reads the
  // rows of B that it also reads for the layer's input gradient and writes when it updates them.
  bool has_heavy_weights() const;

  std::int64_t batches = 1, m = 0, n = 0;
  std::int64_t k = 0;  // Of all terms together.
  std::int64_t c_row_stride = 0;
  int inputs = 0;
  std::vector<Factors> terms;  // Without the empty ones.
  // Whether input 1 is the only B, and the same matrix in every batch.
  bool has_one_b = false;

 private:
  ir::Extents batch_shape_;
  ir::Extents batch_strides_;  // By axis, then operand.
};

RoutinePtr make_integer_matmul(const ir::Kernel& kernel);

}  // namespace headrace::cpu::matmul
