#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "cache/cache_folder.h"
#include "cache/encoding.h"

namespace pellucid {

/// Keeps encodings in a folder. What it returns has been checked, and its blobs are mapped, so
/// processes share them. Any thread may call.
class Cache {
 public:
  /// `context` is what all entries depend on, besides this build and their own keys.
  Cache(const std::string& folder, const Encoding& context, Threads threads);

  /// The name of whatever is made from `source`.
  Digest key_of(const Encoding& source) const;

  /// Removes an entry that is damaged.
  std::optional<Encoding> find(Digest key) const;
  /// Returns the entry that the folder then has, which may be another process's. Nothing if there
  /// is no room.
  std::optional<Encoding> keep(Digest key, const Encoding& value) const;

  /// Whether the tensor's elements are a blob of an entry.
  bool holds(const Tensor& tensor) const { return part_at(bytes_of(tensor)) != nullptr; }
  /// The tensor that `make` computes from `source` alone, from the folder if it is there.
  Tensor find_or_make(const Encoding& source, const std::function<Tensor()>& make) const;
  /// Stops counting those blobs that are mapped as this process's memory, until they are read.
  void set_aside(const Encoding& encoding) const;

 private:
  struct Part;

  std::shared_ptr<Part> part_at(std::string_view bytes) const;

  CacheFolder folder_;
  Threads threads_;
  Digest context_;
  mutable std::mutex mutex_;
  /// By their first bytes.
  mutable std::unordered_map<const char*, std::weak_ptr<Part>> parts_;
};

}  // namespace pellucid
