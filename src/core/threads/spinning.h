#pragma once

#include <chrono>

namespace pellucid {

/// Long enough to bridge the single-threaded steps of a run, short enough that an idle session
/// costs nothing.
inline constexpr auto kSpinTime = std::chrono::microseconds(400);

inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Polls `done` for at most kSpinTime, or only once unless it `spins`. False if it never held.
template <typename Condition>
bool spin_until(bool spins, const Condition& done) {
  if (done()) return true;
  if (!spins) return false;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int poll = 0; poll < 16; ++poll) {
      if (done()) return true;
      relax_processor();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace pellucid
