#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace headrace::runtime {

using Key = std::vector<std::int64_t>;

// Keeps the most recently used values. Not thread-safe.
template <class T>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  // Null if there is none.
  std::shared_ptr<T> find(const Key& key) {
    const auto found = index_.find(bytes_of(key));
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  // The key must be new.
  void insert(Key key, std::shared_ptr<T> value) {
    entries_.emplace_front(std::move(key), std::move(value));
    index_.emplace(bytes_of(entries_.front().first), entries_.begin());
    if (entries_.size() <= capacity_) return;
    index_.erase(bytes_of(entries_.back().first));
    entries_.pop_back();
  }

  void clear() {
    index_.clear();
    entries_.clear();
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<T>>>;

  static std::string_view bytes_of(const Key& key) {
    return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(std::int64_t)};
  }

  std::size_t capacity_;
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace headrace::runtime
