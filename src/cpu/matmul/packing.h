#pragma once

// Plans the packing of the right-hand side of a float GEMM.

#include <string_view>

#include "cpu/lowering.h"
#include "cpu/packed/float_panels.h"

namespace pellucid::cpu {

/// A value that is about to be packed. For a constant it is only a layout: no run reads that form.
Operand packing_source(std::string_view name, const Target& target);

/// Plans for the matrices within `operand`, the value `name`, to be packed one after the other: now
/// if it is a constant, and otherwise in each run.
Address plan_packing(std::string_view name, const Operand& operand, Matrices matrices,
                     const Target& target);

/// The nodes of a GEMM that may have an epilogue, and may be a fused::kPackedGemm.
struct PackedGemm {
  const Node& gemm;
  /// The first of the nodes that make its weights; null for any other GEMM.
  const Node* decoder = nullptr;
  bool transposes = false;
};
PackedGemm packed_gemm_in(const Node& node);

}  // namespace pellucid::cpu
