#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace pellucid {

inline size_t hash_with(size_t hash, size_t more) {
  hash = (hash ^ more) * 0x9E37'79B9'7F4A'7C15;
  return hash ^ (hash >> 29);
}

/// Finds objects that others own, for as long as they do. Thread-safe.
template <typename T>
class WeakSet {
 public:
  /// Null when there is none.
  template <typename Predicate>
  std::shared_ptr<const T> find(size_t hash, const Predicate& matches) {
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
      std::shared_ptr<const T> found = entry->second.lock();
      if (found != nullptr && matches(*found)) return found;
    }
    return nullptr;
  }

  void insert(size_t hash, const std::shared_ptr<const T>& object) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 1;
    }
    entries_.emplace(hash, object);
  }

 private:
  std::mutex mutex_;
  std::unordered_multimap<size_t, std::weak_ptr<const T>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace pellucid
