#pragma once

#include <algorithm>

namespace pellucid {

/// Divides `cores` among callers that ask for threads, given in order of what they ask for. Those
/// that ask for little get it, and the others equal parts of the rest. Each gets at least itself.
class FairShares {
 public:
  FairShares(int cores, int callers) : cores_(cores), callers_(callers) {}

  int next(int wanted) {
    const int share = std::clamp(cores_ / callers_--, 1, wanted);
    cores_ -= share;
    return share;
  }

 private:
  int cores_;
  int callers_;
};

}  // namespace pellucid
