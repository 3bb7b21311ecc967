#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// The values and the function that follow a GEMM. A name is empty where there is none.
struct EpilogueTerms {
  std::string_view bias;
  std::string_view residual;
  std::string_view slopes;
  kernels::Function function;

  /// Takes `name` as the bias if it has one value for each channel, and else as the residual. False
  /// when that is taken.
  bool add(std::string_view name, const Shape& output, int channel_axis, const Target& target);
};

/// Extends `terms` by the rest of a fused node's body. Nothing if the kernels cannot apply that.
std::optional<EpilogueTerms> match_epilogue(const Node& node, EpilogueTerms terms, int channel_axis,
                                            const Target& target);

struct PlannedEpilogue {
  Address bias;
  Address residual;
  Address slopes;
  kernels::Function function;

  /// For the part of the output that starts `offset` elements in, at `channel`.
  kernels::Epilogue at(const Frame& frame, int64_t offset = 0, int64_t channel = 0) const {
    return {floats_at(frame, bias, channel), floats_at(frame, residual, offset), function,
            floats_at(frame, slopes, channel)};
  }
};

/// A dense `output` takes the residual's place unless the GEMM reads that as a `factor`. Any other
/// must lie as the residual does.
PlannedEpilogue plan_epilogue(const EpilogueTerms& terms, const Operand& output,
                              std::initializer_list<std::string_view> factors,
                              const Target& target);

}  // namespace pellucid::cpu
