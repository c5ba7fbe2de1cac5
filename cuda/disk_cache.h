#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace headrace::cuda {

// Files that map keys to values, safe to share between processes. It never fails: an entry that is damaged or cannot
// be written is simply not found.
class DiskCache {
 public:
  // With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  // In headrace/kernels under $XDG_CACHE_HOME, or else under ~/.cache.
  static DiskCache for_user();

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  // Entries are code that will run, so nobody else may be able to write them.
  bool is_private() const;

  std::filesystem::path folder_;
};

}  // namespace headrace::cuda
