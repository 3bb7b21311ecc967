#pragma once

#include <cstddef>
#include <string>
#include <vector>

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

  /// The smallest level that holds `bytes`.
  const MemoryLevel& level_for(size_t bytes) const;
};

/// Measures arithmetic, each level of cache and main memory, in about half a second.
MachineLimits measure_machine_limits(int threads);

}  // namespace pellucid
