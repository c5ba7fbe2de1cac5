#include "cuda/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace headrace::cuda {
namespace {

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes)); }

// What precedes the value in a file. It has the whole key, so two keys with one digest cannot be confused.
std::string heading(std::string_view key, std::string_view value) {
  return fmt::format("{}\n{}\n", key, digest(value));
}

}  // namespace

DiskCache DiskCache::for_user() {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", ""}, std::pair{"HOME", ".cache"}}) {
    const char* base = std::getenv(variable);
    if (base != nullptr && base[0] == '/') return DiskCache(std::filesystem::path(base) / below / "headrace/kernels");
  }
  return DiskCache({});
}

bool DiskCache::is_private() const {
  struct stat status {};
  return stat(folder_.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!is_private()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(folder_ / digest(key), std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  const std::size_t heading_size = heading(key, "").size();
  if (entry.size() < heading_size) return std::nullopt;
  const std::string_view value = entry.substr(heading_size);
  if (!entry.starts_with(heading(key, value))) return std::nullopt;
  return std::string(value);
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;
  std::string draft = folder_ / "draft-XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  close(descriptor);
  std::ofstream file(draft, std::ios::binary);
  file << heading(key, value) << value;
  file.close();
  if (!file || std::rename(draft.c_str(), (folder_ / digest(key)).c_str()) != 0)
    std::filesystem::remove(draft, ignored);
}

}  // namespace headrace::cuda
