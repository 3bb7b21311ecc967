// Measures what the processor can do at best, with the kernels in use.

#include <algorithm>
#include <atomic>

#include "core/tensor/shape.h"
#include "core/threads/thread_pool.h"
#include "cpu/cpu_backend.h"
#include "cpu/instruction_sets.h"
#include "kernels/fast.h"
#include "kernels/integer/gemm.h"
#include "kernels/integer/quantized.h"
#include "profile/run_record.h"

namespace pellucid {
namespace {

/// What `task(i)` counts per nanosecond, in the best of many short trials: other work on the
/// machine can only lower the figure.
template <typename Task>
double best_rate(const Threads& team, Tick duration, const Task& task) {
  double best = 0;
  const Tick deadline = now() + duration;
  for (int trial = 0; trial < 3 || now() < deadline; ++trial) {
    std::atomic<int64_t> done = 0;
    const Tick start = now();
    team.for_each(team.count(), [&](int64_t i, int) { done += task(i); });
    best = std::max(best, static_cast<double>(done) / static_cast<double>(now() - start));
  }
  return best;
}

auto saturation_of(Arithmetic arithmetic, const kernels::Kernels& kernels) {
  if (arithmetic == Arithmetic::kInt8) return kernels.quantized->gemm->saturate_bytes;
  if (arithmetic == Arithmetic::kInt16) return kernels.quantized->gemm->saturate_int16;
  if (arithmetic == Arithmetic::kFloat16 && kernels.fast != nullptr && kernels.fast->uses_float16)
    return kernels.fast->saturate;
  return kernels.saturate;
}

}  // namespace

double measure_peak_gflops(int threads, Arithmetic arithmetic) {
  const auto saturate = saturation_of(arithmetic, *cpu::instruction_set_in_use().kernels);
  return best_rate(Threads(threads), 100'000'000, [&](int64_t) { return saturate(800'000); });
}

double measure_read_bandwidth(int threads, size_t bytes) {
  const kernels::Kernels& kernels = *cpu::instruction_set_in_use().kernels;
  const Threads team(threads);
  const int64_t share =
      round_up(static_cast<int64_t>(bytes / sizeof(float)) / team.count() + 1, 64);
  Tensor memory(ElementType::kFloat32, {team.count(), share});
  float* data = memory.values<float>().data();
  team.for_each(team.count(), [&](int64_t i, int) { std::fill_n(data + i * share, share, 1.0F); });
  // Enough passes over a small part that starting the threads does not count.
  const int64_t passes = ceil_div(4'000'000, share);
  return best_rate(team, 50'000'000, [&](int64_t i) {
    float sum = 0;
    for (int64_t pass = 0; pass < passes; ++pass) {
      kernels.reduce_rows(kernels::Reduction::kSum, {data + i * share}, 1, share, 1, &sum);
    }
    return passes * share * static_cast<int64_t>(sizeof(float));
  });
}

}  // namespace pellucid
