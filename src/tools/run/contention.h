#pragma once

#include "core/system/system.h"
#include "profile/run_record.h"

namespace pellucid {

/// Tells whether other programs kept this one's threads from their cores while it lived.
class ContentionMeter {
 public:
  explicit ContentionMeter(int threads) : threads_(threads) {}

  /// The share of the time that each of the threads waited, on average. 0 if that is too little, or
  /// the time too short, to distrust a timing for it.
  double waiting_share() const;

 private:
  int threads_;
  int64_t waited_ = system::nanoseconds_kept_waiting();
  Tick start_ = now();
};

/// The share that so many busy threads wait just now. For work that a meter cannot follow, since
/// its threads end or wait for each other.
double probe_contention(int threads);

}  // namespace pellucid
