#include "compiler/passes.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/fail.h"

namespace headrace::ir {
namespace {

constexpr std::size_t kPassCount = static_cast<std::size_t>(Pass::kCount);
constexpr std::array<std::string_view, kPassCount> kNames = {"merge",     "algebra", "products", "weights", "fold",
                                                             "dead-code", "views",   "fuse",     "chains",  "epilogues",
                                                             "in-place",  "reuse",   "pack"};

std::bitset<kPassCount> parse(const std::vector<std::string>& names) {
  std::bitset<kPassCount> chosen;
  for (const std::string& name : names) {
    const auto* found = std::find(kNames.begin(), kNames.end(), name);
    if (name == "all") {
      chosen.set();
    } else if (found != kNames.end()) {
      chosen.set(found - kNames.begin());
    } else {
      std::string all = "all";
      for (const std::string_view known : kNames) all += fmt::format(", {}", known);
      fail_value("there is no compiler pass '{}'; the names are: {}", name, all);
    }
  }
  return chosen;
}

}  // namespace

std::string_view name_of(Pass pass) { return kNames[static_cast<std::size_t>(pass)]; }

Passes::Passes(const CompilerOptions& options, LogSink sink)
    : disabled_(parse(options.disabled_passes)), printed_(parse(options.printed_passes)), sink_(std::move(sink)) {}

void Passes::report(Pass pass, const std::function<std::string()>& text) const {
  if (!printed_[static_cast<std::size_t>(pass)]) return;
  const std::string lines = fmt::format("After {}:\n{}", name_of(pass), text());
  if (sink_) {
    sink_(lines);
  } else {
    fmt::print("{}", lines);
    std::fflush(stdout);
  }
}

}  // namespace headrace::ir
