#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "profile/arithmetic.h"

namespace pellucid {

/// How fast the threads together read data of some size again and again.
struct MemoryLevel {
  /// "L1", "L2", "L3" or "memory".
  std::string name;
  /// The most data that it holds for those threads. SIZE_MAX for main memory.
  size_t capacity = 0;
  double gbps = 0;
};

/// What a machine can do with some number of threads.
struct MachineLimits {
  int threads = 0;
  /// In float32.
  double gflops = 0;
  /// Smallest first. The last is main memory.
  std::vector<MemoryLevel> levels;
  /// The same as `gflops`, for each narrower arithmetic that has been measured.
  std::map<Arithmetic, double> narrow_gflops;

  /// That of float32 for any that has not been measured.
  double gflops_in(std::optional<Arithmetic> arithmetic) const;
  /// The smallest level that holds `bytes`.
  const MemoryLevel& level_for(size_t bytes) const;
};

/// Measures float32 arithmetic, each level of cache and main memory, in about half a second.
MachineLimits measure_machine_limits(int threads);

/// Measures the peak of `arithmetic`, unless `limits` has it.
void measure_peak(Arithmetic arithmetic, MachineLimits& limits);

}  // namespace pellucid
