#pragma once

#include <span>
#include <string_view>

#include "kernels/kernels.h"

namespace pellucid::cpu {

/// One bit of what x86's CPUID instruction answers.
struct ProcessorFeature {
  enum Register { kEax, kEbx, kEcx, kEdx };

  /// What a compiler defines when it may use the feature.
  std::string_view macro;
  unsigned leaf = 0;
  Register answer = kEax;
  int bit = 0;
  unsigned subleaf = 0;
};

struct InstructionSet {
  std::string_view name;
  const kernels::Kernels* kernels = nullptr;
  /// Whether this processor has it.
  bool available = false;
  /// All that its kernels' compiler flags allow beyond the architecture's minimum.
  std::span<const ProcessorFeature> features{};
  /// Whether only its DotProductKernels differ from those of the set before it.
  bool adds_dot_products = false;
};

/// Those built for this architecture, the best last.
std::span<const InstructionSet> instruction_sets();

/// The one called `name` or, for "", the best that is available. Throws kInvalidArgument
/// for one that is unknown or not available.
const InstructionSet& choose_instruction_set(std::span<const InstructionSet> sets,
                                             std::string_view name);

/// That choice for this processor and the value of PELLUCID_ISA.
const InstructionSet& instruction_set_in_use();

}  // namespace pellucid::cpu
