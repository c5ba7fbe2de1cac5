#pragma once

#include <span>
#include <string>
#include <vector>

#include "cuda/recipes/writer.h"

namespace headrace::cuda {

// Prints the pieces that every region's kernel has. In the code, `i2` is the position along axis 2, `v5` is the value
// of line 5, and `in0` and `out0` are operands.
class RegionPrinter {
 public:
  // Declares the operands.
  RegionPrinter(RecipeWriter& out, const ir::Kernel& kernel);

  void print(std::string_view statement);
  // Declares a constant that holds an argument.
  void declare(std::string_view type, std::string_view name, const Argument& argument);
  // Declares the positions along `axes`, given their row-major position in the variable `flat`, which is used up.
  void split(std::string_view flat, std::span<const int> axes);

  // The present position's distance from an operand's first element.
  std::string offset(const ir::Access& operand);
  // The present position's element of an input.
  std::string element(int input);
  // Declares the value of each line. `loads` has the expression for each input.
  void compute(std::span<const std::string> loads);
  // Prints a statement that writes an output; for a variable, only unless the run has failed.
  void write(const ir::Access& output, std::string_view statement);

  void launch(std::int64_t threads);

 private:
  std::string index(std::int64_t value);

  RecipeWriter& out_;
  const ir::Kernel& kernel_;
  Arguments arguments_;
  std::string body_;
  int depth_ = 1;
};

}  // namespace headrace::cuda
