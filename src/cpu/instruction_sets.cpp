#include "cpu/instruction_sets.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "core/fail.h"

namespace pellucid::cpu {
namespace {

#if defined(__x86_64__)
auto detect() {
  // These also ask whether the system saves the wide registers.
  const bool baseline = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool avx2 = baseline && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return std::to_array<InstructionSet>({
      {"baseline", &kernels::baseline::kKernels, baseline, true},
      {"avx2", &kernels::avx2::kKernels, avx2, true},
      {"avx512", &kernels::avx512::kKernels, avx512, true},
  });
}
#else
auto detect() {
  return std::to_array<InstructionSet>({{"neon", &kernels::neon::kKernels, true, true}});
}
#endif

}  // namespace

std::span<const InstructionSet> instruction_sets() {
  static const auto kSets = detect();
  return kSets;
}

const InstructionSet& choose_instruction_set(std::span<const InstructionSet> sets,
                                             std::string_view name) {
  const InstructionSet* chosen = nullptr;
  std::string available;
  for (const InstructionSet& set : sets) {
    if (!set.available) continue;
    if (name.empty() ? set.proven : set.name == name) chosen = &set;
    available.append(available.empty() ? "" : ", ").append(set.name);
  }
  if (chosen != nullptr) return *chosen;
  if (name.empty()) fail(ErrorKind::kUnsupported, "Pellucid needs a processor with SSE4.2");
  const bool known = std::ranges::find(sets, name, &InstructionSet::name) != sets.end();
  fail(ErrorKind::kInvalidArgument, "PELLUCID_ISA is '{}', which {}; this processor has: {}", name,
       known ? "cannot run here" : "is not an instruction set of this build", available);
}

const InstructionSet& instruction_set_in_use() {
  const char* named = std::getenv("PELLUCID_ISA");
  return choose_instruction_set(instruction_sets(), named == nullptr ? "" : named);
}

}  // namespace pellucid::cpu
