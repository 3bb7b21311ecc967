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
#include "kernels/dot_products.h"
#include "kernels/fast.h"

namespace pellucid::cpu {
namespace {

kernels::Kernels with_dot_products(kernels::Kernels table,
                                   const kernels::DotProductKernels& faster) {
  table.quantized = faster.quantized;
  table.blocks = faster.blocks;
  table.byte_depthwise = faster.byte_depthwise;
  table.fast = faster.fast;
  return table;
}

#if defined(__x86_64__)
using enum ProcessorFeature::Register;

constexpr unsigned kExtendedLeaf = 0x8000'0001;

/// Of x86-64's levels 2, 3 and 4, between the two kinds of VNNI, so that each set needs one run of
/// them. Not every compiler's __builtin_cpu_supports knows them all.
constexpr auto kFeatures = std::to_array<ProcessorFeature>({
    {"__AVXVNNI__", 7, kEax, 4, 1},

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

std::span<const ProcessorFeature> features(std::string_view first, std::string_view last) {
  return {std::ranges::find(kFeatures, first, &ProcessorFeature::macro),
          std::ranges::find(kFeatures, last, &ProcessorFeature::macro) + 1};
}

bool is_present(const ProcessorFeature& feature) {
  std::array<unsigned, 4> answers{};
  return __get_cpuid_count(feature.leaf, feature.subleaf, &answers[kEax], &answers[kEbx],
                           &answers[kEcx], &answers[kEdx]) != 0 &&
         (answers[feature.answer] >> feature.bit & 1) != 0;
}

InstructionSet x86_set(std::string_view name, const kernels::Kernels& kernels,
                       std::span<const ProcessorFeature> needs, bool has_registers) {
  return {name, &kernels, has_registers && std::ranges::all_of(needs, is_present), needs,
          name.ends_with("vnni")};
}

/// From Zen 3 on, two additions start in each cycle beside two multiply-adds.
bool has_spare_adders() {
  constexpr unsigned kZen3Family = 0x19;
  std::array<unsigned, 4> answers{};
  __get_cpuid(1, &answers[kEax], &answers[kEbx], &answers[kEcx], &answers[kEdx]);
  const unsigned family = (answers[kEax] >> 8 & 0xF) + (answers[kEax] >> 20 & 0xFF);
  return __builtin_cpu_is("amd") && family >= kZen3Family;
}

auto detect() {
  static const auto kAvx2 = [] {
    kernels::Kernels table = kernels::avx2::kKernels;
    if (!has_spare_adders()) table.paired = nullptr;
    return table;
  }();
  static const auto kAvxVnni = with_dot_products(kAvx2, kernels::avxvnni::kDotProductKernels);
  static const auto kAvx512Vnni =
      with_dot_products(kernels::avx512::kKernels, kernels::avx512vnni::kDotProductKernels);
  // The built-in function also asks whether the system saves the wide registers.
  const bool has_avx = __builtin_cpu_supports("avx");
  const bool has_avx512 = __builtin_cpu_supports("avx512f");
  return std::array{
      x86_set("baseline", kernels::baseline::kKernels, features("__SSE3__", "__LAHF_SAHF__"), true),
      x86_set("avx2", kAvx2, features("__SSE3__", "__LZCNT__"), has_avx),
      x86_set("avxvnni", kAvxVnni, features("__AVXVNNI__", "__LZCNT__"), has_avx),
      x86_set("avx512", kernels::avx512::kKernels, features("__SSE3__", "__AVX512VL__"),
              has_avx512),
      x86_set("avx512vnni", kAvx512Vnni, features("__SSE3__", "__AVX512VNNI__"), has_avx512),
  };
}
#else
auto detect() {
  static const auto kDotprod = [] {
    auto table = with_dot_products(kernels::neon::kKernels, kernels::dotprod::kDotProductKernels);
    constexpr auto kFloat16 = HWCAP_FPHP | HWCAP_ASIMDHP;
    if ((getauxval(AT_HWCAP) & kFloat16) == kFloat16) table.fast = &kernels::fp16::kFastKernels;
    return table;
  }();
  return std::to_array<InstructionSet>({
      {.name = "neon", .kernels = &kernels::neon::kKernels, .available = true},
      {.name = "dotprod",
       .kernels = &kDotprod,
       .available = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
       .adds_dot_products = true},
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
