#pragma once

// The algorithms for Conv. All but the planar one write their output with the channels innermost.

#include <array>
#include <optional>
#include <vector>

#include "cpu/matmul/gemm.h"
#include "kernels/convolution.h"
#include "ops/shapes/window.h"

namespace pellucid::cpu {

struct Convolution {
  /// The names of the input, the filters, and the value after the epilogue.
  std::string_view source;
  std::string_view filters;
  std::string_view result;
  Shape input;
  int64_t output_channels = 0;
  int64_t groups = 1;
  std::vector<WindowAxis> window;
  EpilogueTerms epilogue;
  /// Whether it may multiply in 16 bits.
  bool is_fast = false;

  int rank() const { return static_cast<int>(input.size()); }
  int64_t input_channels() const { return input[1]; }
  int64_t group_inputs() const { return input_channels() / groups; }
  int64_t group_outputs() const { return output_channels / groups; }
  int64_t taps() const;
  /// Whether each output pixel reads only the input pixel at its own place.
  bool is_pointwise() const;
  /// No weight unless the filters are constant.
  const Weight& constant_filters(const Target& target) const {
    return target.builder.weight(filters);
  }

  /// Allocates the output and plans the epilogue, which may emit actions: call it after reading the
  /// inputs, and before emitting anything.
  std::pair<Operand, PlannedEpilogue> plan_output(const Target& target,
                                                  const AxisOrder& order) const;
  std::pair<Operand, PlannedEpilogue> plan_output(const Target& target) const {
    return plan_output(target, channels_last(rank()));
  }
  /// The same for a kernel that takes the output's pixel_stride().
  std::pair<Operand, PlannedEpilogue> plan_output_by_pixels(const Target& target) const;
};

/// Nothing when the kernels cannot run this Conv or FusedConv.
std::optional<Convolution> match_convolution(const Node& node, const Target& target);

/// The input with its padding made real, so that no loop needs a case for the borders. If it has
/// any, its axes then lie in `order`.
Operand with_padding(const Operand& input, const Convolution& convolution, const Target& target,
                     const AxisOrder& order);

/// Adds an axis for each of the window's: to `places`, its steps over `padded`; to `patch`, its
/// taps.
void append_window(const Convolution& convolution, const Layout& padded, Layout& places,
                   Layout& patch);

bool suits_planes(const Convolution& convolution, const Target& target);
void plan_planar(const Convolution& convolution, const Target& target);

/// As a GEMM whose left-hand side is the input, read in place. Suits every convolution.
void plan_direct(const Convolution& convolution, const Target& target);

/// Its two halves: the input in a layout that suits it, and the GEMMs, after emitting the
/// padding.
Operand direct_input(const Convolution& convolution, const Target& target);
GemmBatch direct_gemms(const Convolution& convolution, const Operand& input, Address output,
                       const PlannedEpilogue& epilogue, const Target& target);

/// The time of plan_by_taps(), which skips the padding, as a share of the direct method's.
double share_by_taps(const Convolution& convolution, const Target& target);
void plan_by_taps(const Convolution& convolution, const Target& target);

/// 3 x 3 in narrow groups that have as many outputs as inputs.
bool has_square_groups(const Convolution& convolution, const Target& target);
void plan_square_groups(const Convolution& convolution, const Target& target);

bool has_narrow_groups(const Convolution& convolution, const Target& target);
void plan_narrow_groups(const Convolution& convolution, const Target& target);

struct WinogradChoice {
  const kernels::Winograd& transforms;
  /// For the guard.
  Tensor channel_weights;
  /// Its time, as a share of the direct method's.
  double share = 1;
};

/// The transforms that make this convolution fastest. Nothing when the direct method is faster, or
/// the filters need it. If `required` is given, those are taken at any speed.
std::optional<WinogradChoice> choose_winograd(const Convolution& convolution, const Target& target,
                                              const kernels::Winograd* required = nullptr);
void plan_winograd(const Convolution& convolution, const WinogradChoice& choice,
                   const Target& target);

/// Images whose channels are innermost, and whose pixels are `stride` apart.
struct Pixels {
  Address address;
  int64_t stride = 0;
};
/// As plan_winograd(), between any images.
void emit_winograd(const Convolution& convolution, const WinogradChoice& choice, Pixels input,
                   Pixels output, const PlannedEpilogue& epilogue, const Target& target);

/// Winograd's method along one axis, for filters of any size.
struct LineChoice {
  const kernels::WinogradLine& transforms;
  /// Whether that is the last axis, or the one before.
  bool along_rows = true;
  /// As in WinogradChoice.
  Tensor channel_weights;
  double share = 1;
};

/// Nothing when the direct method is about as fast, or the filters need it.
std::optional<LineChoice> choose_line(const Convolution& convolution, const Target& target);
void plan_line(const Convolution& convolution, const LineChoice& choice, const Target& target);

/// Phases of a dilated convolution's image that have one size, as the batch of a dense one.
struct PhaseBatch {
  /// The first phase, and their number, along each axis.
  std::array<int64_t, 2> corner;
  std::array<int64_t, 2> counts;
  Convolution dense;
  WinogradChoice choice;
};

/// None unless Winograd's method suits them all.
std::vector<PhaseBatch> choose_phases(const Convolution& convolution, const Target& target);
void plan_phases(const Convolution& convolution, std::span<const PhaseBatch> batches,
                 const Target& target);

}  // namespace pellucid::cpu
