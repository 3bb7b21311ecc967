#pragma once

#include <string>
#include <string_view>

namespace pellucid {

/// Shows on standard error if that is a terminal, and leaves nothing behind.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(std::string_view stage, double share);

 private:
  std::string line_;
  /// Of the widest line so far.
  int width_ = 0;
};

}  // namespace pellucid
