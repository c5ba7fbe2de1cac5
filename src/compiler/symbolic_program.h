#pragma once

#include "compiler/module.h"
#include "compiler/program.h"

namespace headrace::ir {

// A Program whose sizes are still symbolic.
struct SymbolicProgram {
  struct Buffer {
    ir::Buffer fixed;
    DType dtype = DType::kInvalid;
    Dim count;
    Dims elements;  // Of a constant that depends on sizes.
  };
  struct Access {
    int buffer = 0;
    Dim offset;
    Dims shape, strides;
  };
  struct Kernel {
    std::shared_ptr<const KernelInfo> info;
    std::vector<Access> inputs, outputs;
    std::shared_ptr<const SymbolicWindow> window;
  };
  struct Result {
    DType dtype = DType::kInvalid;
    Dims shape;
    int same_as_argument = -1;
  };

  // `values` came from Symbols::evaluate.
  Program bind(std::span<const std::int64_t> values) const;

  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::vector<Result> results;
};

}  // namespace headrace::ir
