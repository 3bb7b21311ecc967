#include "tools/run/contention.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace pellucid {
namespace {

constexpr Tick kLeastMeteredTime = 100'000'000;

}  // namespace

double ContentionMeter::waiting_share() const {
  constexpr double kLeastWaiting = 0.1;
  const Tick elapsed = now() - start_;
  const double share = static_cast<double>(system::nanoseconds_kept_waiting() - waited_) /
                       static_cast<double>(elapsed * threads_ + 1);
  return elapsed >= kLeastMeteredTime && share >= kLeastWaiting ? std::min(share, 1.0) : 0;
}

double probe_contention(int threads) {
  threads = std::min(threads, system::usable_cores());
  std::vector<std::jthread> others(threads - 1);
  for (std::jthread& other : others) {
    other = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
  }
  const ContentionMeter meter(threads);
  for (const Tick end = now() + kLeastMeteredTime; now() < end;) continue;
  return meter.waiting_share();
}

}  // namespace pellucid
