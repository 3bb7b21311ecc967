#pragma once

#include <string>

#include "core/threads/stopping.h"

namespace pellucid::system {

/// A new folder that only this user can enter. It goes with its contents, also when the program is
/// stopped, which waits for that. See StopGuard.
class TemporaryDirectory {
 public:
  /// Throws kIo.
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }

 private:
  StopGuard guard_;
  std::string path_;
};

}  // namespace pellucid::system
