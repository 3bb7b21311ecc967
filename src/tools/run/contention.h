#pragma once

#include <algorithm>

#include "core/system/system.h"
#include "profile/run_record.h"

namespace pellucid {

/// Tells whether other programs kept this one's threads from their cores while it lived.
class ContentionMeter {
 public:
  explicit ContentionMeter(int threads) : threads_(threads) {}

  /// The share of the time that each of the threads waited, on average. 0 if that is too little, or
  /// the time too short, to distrust a timing for it.
  double waiting_share() const {
    constexpr Tick kLeastTime = 100'000'000;
    constexpr double kLeastWaiting = 0.1;
    const Tick elapsed = now() - start_;
    const double share = static_cast<double>(system::nanoseconds_kept_waiting() - waited_) /
                         static_cast<double>(elapsed * threads_ + 1);
    return elapsed >= kLeastTime && share >= kLeastWaiting ? std::min(share, 1.0) : 0;
  }

 private:
  int threads_;
  int64_t waited_ = system::nanoseconds_kept_waiting();
  Tick start_ = now();
};

}  // namespace pellucid
