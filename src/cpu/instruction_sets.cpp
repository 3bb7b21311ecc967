#include "cpu/instruction_sets.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include "core/fail.h"
#include "kernels/blocks/blocks.h"

namespace pellucid::cpu {
namespace {

kernels::Kernels with_blocks(kernels::Kernels table, const kernels::BlockKernels& blocks) {
  table.blocks = &blocks;
  return table;
}

#if defined(__x86_64__)
using enum ProcessorFeature::Register;

constexpr unsigned kExtendedLeaf = 0x8000'0001;

/// Of x86-64's levels 2, 3 and 4, and VNNI. Not every compiler's __builtin_cpu_supports knows them
/// all.
constexpr auto kFeatures = std::to_array<ProcessorFeature>({
    {"__SSE3__", 1, kEcx, 0},
    {"__SSSE3__", 1, kEcx, 9},
    {"__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16", 1, kEcx, 13},
    {"__SSE4_1__", 1, kEcx, 19},
    {"__SSE4_2__", 1, kEcx, 20},
    {"__CRC32__", 1, kEcx, 20},
    {"__POPCNT__", 1, kEcx, 23},
    {"__LAHF_SAHF__", kExtendedLeaf, kEcx, 0},

    {"__AVX__", 1, kEcx, 28},
    {"__FMA__", 1, kEcx, 12},
    {"__MOVBE__", 1, kEcx, 22},
    {"__XSAVE__", 1, kEcx, 26},
    {"__F16C__", 1, kEcx, 29},
    {"__BMI__", 7, kEbx, 3},
    {"__AVX2__", 7, kEbx, 5},
    {"__BMI2__", 7, kEbx, 8},
    {"__LZCNT__", kExtendedLeaf, kEcx, 5},

    {"__AVX512F__", 7, kEbx, 16},
    {"__AVX512DQ__", 7, kEbx, 17},
    {"__AVX512CD__", 7, kEbx, 28},
    {"__AVX512BW__", 7, kEbx, 30},
    {"__AVX512VL__", 7, kEbx, 31},

    {"__AVX512VNNI__", 7, kEcx, 11},
});

std::span<const ProcessorFeature> features_before(std::string_view macro) {
  return {kFeatures.begin(), std::ranges::find(kFeatures, macro, &ProcessorFeature::macro)};
}

bool is_present(const ProcessorFeature& feature) {
  std::array<unsigned, 4> answers{};
  return __get_cpuid_count(feature.leaf, 0, &answers[kEax], &answers[kEbx], &answers[kEcx],
                           &answers[kEdx]) != 0 &&
         (answers[feature.answer] >> feature.bit & 1) != 0;
}

InstructionSet x86_set(std::string_view name, const kernels::Kernels& kernels,
                       std::span<const ProcessorFeature> features, bool has_registers) {
  return {name, &kernels, has_registers && std::ranges::all_of(features, is_present), features};
}

auto detect() {
  static const auto kVnni =
      with_blocks(kernels::avx512::kKernels, kernels::avx512vnni::kBlockKernels);
  // The built-in function also asks whether the system saves the wide registers.
  const bool has_avx512 = __builtin_cpu_supports("avx512f");
  InstructionSet vnni = x86_set("avx512vnni", kVnni, kFeatures, has_avx512);
  vnni.adds_only_blocks = true;
  return std::array{
      x86_set("baseline", kernels::baseline::kKernels, features_before("__AVX__"), true),
      x86_set("avx2", kernels::avx2::kKernels, features_before("__AVX512F__"),
              __builtin_cpu_supports("avx")),
      x86_set("avx512", kernels::avx512::kKernels, features_before("__AVX512VNNI__"), has_avx512),
      vnni,
  };
}
#else
auto detect() {
  static const auto kDotprod =
      with_blocks(kernels::neon::kKernels, kernels::dotprod::kBlockKernels);
  return std::to_array<InstructionSet>({
      {.name = "neon", .kernels = &kernels::neon::kKernels, .available = true},
      {.name = "dotprod",
       .kernels = &kDotprod,
       .available = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
       .adds_only_blocks = true},
  });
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
    if (name.empty() || set.name == name) chosen = &set;
    available.append(available.empty() ? "" : ", ").append(set.name);
  }
  if (chosen != nullptr) return *chosen;
  if (name.empty())
    fail(ErrorKind::kUnsupported, "Pellucid needs a processor with SSE4.2 (x86-64-v2)");
  const bool known = std::ranges::find(sets, name, &InstructionSet::name) != sets.end();
  fail(ErrorKind::kInvalidArgument, "PELLUCID_ISA is '{}', which {}; this processor has: {}", name,
       known ? "cannot run here" : "is not an instruction set of this build", available);
}

const InstructionSet& instruction_set_in_use() {
  const char* named = std::getenv("PELLUCID_ISA");
  return choose_instruction_set(instruction_sets(), named == nullptr ? "" : named);
}

}  // namespace pellucid::cpu
