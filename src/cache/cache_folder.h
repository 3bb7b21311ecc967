#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "cache/digest.h"
#include "core/system/system.h"

namespace pellucid {

/// Files by their keys, in a folder of bounded size that many processes use at once. A file appears
/// whole and never changes. Any thread may call.
class CacheFolder {
 public:
  /// Makes the folder if it is missing. Throws kIo if that fails for another reason than a full
  /// disk.
  CacheFolder(const std::string& path, size_t most_bytes);

  /// Nothing if there is no such file, or if another user may have written it.
  std::optional<system::MappedFile> open(Digest key) const;
  /// Does nothing if the file is there already, or cannot be written. To make room, it removes the
  /// files that were opened longest ago, but none that was opened since this object was made.
  void add(Digest key, size_t bytes, const std::function<void(const system::Sink&)>& write) const;
  void remove(Digest key) const;

 private:
  std::filesystem::path path_of(Digest key) const;
  bool reserve(size_t bytes) const;
  /// Returns the new allowance.
  size_t make_room(size_t bytes) const;

  std::filesystem::path path_;
  size_t most_bytes_;
  std::filesystem::file_time_type start_;
  mutable std::mutex mutex_;
  /// What may be written before the folder is measured again.
  mutable size_t allowance_ = 0;
  mutable std::filesystem::file_time_type measured_;
};

}  // namespace pellucid
