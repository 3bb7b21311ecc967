#pragma once

#include <span>
#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// See Backend::copy().
Action make_copy(const kernels::Kernels& kernels, const Operand& from, const Operand& to);

/// Fills `padded` with the one element at `filler`, but for `source`, which starts at `corner`.
void emit_padding(const Target& target, const Operand& source, Address filler,
                  std::span<const int64_t> corner, const Operand& padded);

/// Plans the output of a Concat of `parts`, and returns the place of each in it.
std::vector<Operand> plan_concatenation(const Node& concat, std::span<const Operand> parts,
                                        PlanBuilder& builder);

/// The address of a float that is zero.
Address zero_filler(PlanBuilder& builder);

}  // namespace pellucid::cpu
