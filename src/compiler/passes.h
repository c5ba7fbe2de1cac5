#pragma once

#include <bitset>
#include <functional>
#include <string>

#include "headrace/config.h"

namespace headrace::ir {

// The optional steps of compilation.
enum class Pass : std::uint8_t {
  kMerge,     // Common subexpressions.
  kAlgebra,   // Identities, and maps moved across views.
  kProducts,  // Slices, transposes and sums absorbed into products.
  kWeights,   // Scales folded into constant weights.
  kFold,      // Constants.
  kDeadCode,
  kViews,  // Off, every view is copied.
  kFuse,   // Regions.
  kChains,
  kEpilogues,
  kInPlace,
  kReuse,  // Off, every temporary has memory of its own.
  kPack,   // Packed weights kept between runs.
  kCount,
};

// Which passes run, and after which the program is printed.
class Passes {
 public:
  Passes() = default;
  // Throws InvalidArgument for an unknown name.
  Passes(const CompilerOptions& options, LogSink sink);

  bool runs(Pass pass) const { return !disabled_[static_cast<std::size_t>(pass)]; }
  void report(Pass pass, const std::function<std::string()>& text) const;

 private:
  std::bitset<static_cast<std::size_t>(Pass::kCount)> disabled_, printed_;
  LogSink sink_;
};

std::string_view name_of(Pass pass);

}  // namespace headrace::ir
