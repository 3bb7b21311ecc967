#pragma once

#include <functional>
#include <string_view>

namespace pellucid::quantize {

/// Hears which share of a stage, such as "calibrating", is done. It may throw to stop the work.
using Progress = std::function<void(std::string_view stage, double share)>;

inline double share_of(size_t done, size_t total) {
  return static_cast<double>(done) / static_cast<double>(total);
}

}  // namespace pellucid::quantize
