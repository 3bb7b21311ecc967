#include "tools/run/machine_limits.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "core/system/system.h"
#include "cpu/cpu_backend.h"

namespace pellucid {
namespace {

constexpr size_t kKibibyte = 1024;
constexpr size_t kMebibyte = 1024 * kKibibyte;

}  // namespace

const MemoryLevel& MachineLimits::level_for(size_t bytes) const {
  const auto found = std::ranges::find_if(
      levels, [bytes](const MemoryLevel& level) { return bytes <= level.capacity; });
  return found != levels.end() ? *found : levels.back();
}

double MachineLimits::gflops_in(std::optional<Arithmetic> arithmetic) const {
  const auto found = narrow_gflops.find(arithmetic.value_or(Arithmetic::kFloat32));
  return found != narrow_gflops.end() ? found->second : gflops;
}

void measure_peak(Arithmetic arithmetic, MachineLimits& limits) {
  if (arithmetic == Arithmetic::kFloat32 || limits.narrow_gflops.contains(arithmetic)) return;
  limits.narrow_gflops[arithmetic] = measure_peak_gflops(limits.threads, arithmetic);
}

MachineLimits measure_machine_limits(int threads) {
  const auto cores = static_cast<size_t>(std::min(threads, system::usable_cores()));
  MachineLimits limits{.threads = threads,
                       .gflops = measure_peak_gflops(threads, Arithmetic::kFloat32)};
  size_t inner = 0;
  const auto add_cache = [&](std::string name, size_t capacity) {
    if (capacity <= inner) return;
    // Well past the level before, and well within this one, which others may be using too.
    const size_t bytes = std::min(inner == 0 ? capacity : 4 * inner, (inner + capacity) / 2);
    limits.levels.push_back({std::move(name), capacity, measure_read_bandwidth(threads, bytes)});
    inner = capacity;
  };
  add_cache("L1", cores * std::max(system::cache_bytes(1), 32 * kKibibyte));
  add_cache("L2", cores * system::l2_cache_bytes());
  add_cache("L3", system::cache_bytes(3));
  // The upper bound keeps the time to touch the memory within the budget.
  const size_t past_caches = std::clamp(4 * inner, 64 * kMebibyte, 384 * kMebibyte);
  limits.levels.push_back({"memory", SIZE_MAX, measure_read_bandwidth(threads, past_caches)});

  // Whatever disturbed a measurement, data that fits a level also fits the next.
  for (size_t level = limits.levels.size() - 1; level-- > 0;) {
    limits.levels[level].gbps = std::max(limits.levels[level].gbps, limits.levels[level + 1].gbps);
  }
  return limits;
}

}  // namespace pellucid
