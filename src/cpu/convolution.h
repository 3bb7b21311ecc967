#pragma once

// The algorithms for Conv. Each writes its output with the channels innermost.

#include <optional>
#include <vector>

#include "cpu/epilogue.h"
#include "ops/window.h"

namespace pellucid::cpu {

struct Convolution {
  /// The Conv itself, and the name of the value after its epilogue.
  const Node& node;
  std::string_view result;
  Shape input;
  int64_t output_channels = 0;
  int64_t groups = 1;
  std::vector<WindowAxis> window;
  EpilogueTerms epilogue;

  int rank() const { return static_cast<int>(input.size()); }
  int64_t input_channels() const { return input[1]; }

  /// Allocates the output and plans the epilogue, which may emit actions: call it after reading the
  /// inputs, and before emitting anything.
  std::pair<Operand, PlannedEpilogue> plan_output(const Target& target) const;
};

/// Nothing when the kernels cannot run this Conv or FusedConv.
std::optional<Convolution> match_convolution(const Node& node, const Target& target);

/// As a product whose left-hand side is the input, read in place. Suits every convolution.
void plan_direct(const Convolution& convolution, const Target& target);

bool is_depthwise(const Convolution& convolution, const Target& target);
void plan_depthwise(const Convolution& convolution, const Target& target);

/// The transforms that make this convolution fastest; null when the direct method is.
const kernels::Winograd* choose_winograd(const Convolution& convolution, const Target& target);
void plan_winograd(const Convolution& convolution, const kernels::Winograd& winograd,
                   const Target& target);

}  // namespace pellucid::cpu
