// Runs the benchmarks, then prints each case's times on all devices side by side.
#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <headrace/error.h>

#include <map>

#include "devices.h"

namespace {

class SideBySide : public benchmark::ConsoleReporter {
 public:
  // The CPU comes first.
  explicit SideBySide(std::vector<std::string> devices) : ConsoleReporter(OO_None), devices_(std::move(devices)) {}

  // Of several repetitions, the median is shown.
  void ReportRuns(const std::vector<Run>& runs) override {
    ConsoleReporter::ReportRuns(runs);
    for (const Run& run : runs) {
      const std::string& name = run.run_name.function_name;
      const std::size_t slash = name.find('/');
      if (slash == std::string::npos || (run.run_type == Run::RT_Aggregate && run.aggregate_name != "median")) continue;
      const std::string which = name.substr(0, slash);
      if (!times_.contains(which)) cases_.push_back(which);
      times_[which][name.substr(slash + 1)] = run.GetAdjustedRealTime();
    }
  }

  void Finalize() override {
    if (cases_.empty()) return;
    fmt::print("\n{:<24}", "microseconds a step");
    for (const std::string& device : devices_) {
      fmt::print("{:>12}{}", device, device == devices_[0] ? "" : "  speed-up");
    }
    fmt::print("\n");
    for (const std::string& which : cases_) print_row(which, times_[which]);
    if (devices_.size() == 1) fmt::print("No GPU was found, so only the CPU was timed.\n");
  }

 private:
  void print_row(const std::string& which, const std::map<std::string, double>& times) const {
    const auto cpu = times.find(devices_[0]);
    fmt::print("{:<24}", which);
    for (const std::string& device : devices_) {
      const auto time = times.find(device);
      fmt::print("{:>12}", time == times.end() ? "-" : fmt::format("{:.2f}", time->second));
      if (device == devices_[0]) continue;
      const bool has_both = cpu != times.end() && time != times.end();
      fmt::print("{:>10}", has_both ? fmt::format("{:.2f}", cpu->second / time->second) : "-");
    }
    fmt::print("\n");
  }

  std::vector<std::string> devices_, cases_;
  std::map<std::string, std::map<std::string, double>> times_;
};

}  // namespace

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  SideBySide reporter(headrace::bench::register_device_cases());
  const bool matched = benchmark::RunSpecifiedBenchmarks(&reporter) > 0;
  benchmark::Shutdown();
  return matched ? 0 : 2;
} catch (const headrace::Error& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
