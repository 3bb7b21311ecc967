#include "cpu/conv/convolution.h"

#include <algorithm>

#include "cpu/conv/depthwise.h"
#include "cpu/matmul/packing.h"
#include "cpu/movement/copy.h"
#include "cpu/movement/pixels.h"

namespace pellucid::cpu {
namespace {

/// Up to this many channels, separate planes are read as fast as interleaved ones.
constexpr int64_t kFewChannels = 4;

/// Whether the direct method reads `x` as it lies, rather than with its channels innermost.
bool is_read_as_it_lies(const Convolution& convolution, const Layout& x) {
  if (convolution.input_channels() <= kFewChannels || x.strides[1] == 1) return true;
  // A copy is not repaid by one tap that skips most pixels, while the planes' lines stay in the
  // cache.
  constexpr int64_t kMostPlanes = 64;
  return !convolution.is_fast && convolution.input_channels() <= kMostPlanes &&
         convolution.output_channels <= kMostPlanes &&
         std::ranges::all_of(convolution.window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride > 1;
         });
}

}  // namespace

Operand with_padding(const Operand& input, const Convolution& convolution, const Target& target,
                     const AxisOrder& order) {
  Shape shape = input.shape;
  Shape corner(shape.size());
  for (size_t i = 0; i < convolution.window.size(); ++i) {
    const WindowAxis& axis = convolution.window[i];
    corner[i + 2] = axis.pad_begin;
    shape[i + 2] += axis.pad_begin + axis.pad_end;
  }
  if (shape == input.shape) return input;
  const Operand padded =
      target.builder.scratch(shape, input.type).viewed(Layout::dense(shape, order));
  emit_padding(target, input, zero_filler(target.builder), corner, padded);
  return padded;
}

void append_window(const Convolution& convolution, const Layout& padded, Layout& places,
                   Layout& patch) {
  for (size_t i = 0; i < convolution.window.size(); ++i) {
    const WindowAxis& axis = convolution.window[i];
    places.shape.push_back(axis.output);
    places.strides.push_back(padded.strides[i + 2] * axis.stride);
    patch.shape.push_back(axis.kernel);
    patch.strides.push_back(padded.strides[i + 2] * axis.dilation);
  }
}

int64_t Convolution::taps() const {
  int64_t count = 1;
  for (const WindowAxis& axis : window) count *= axis.kernel;
  return count;
}

bool Convolution::is_pointwise() const {
  return groups == 1 && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input;
         });
}

std::pair<Operand, PlannedEpilogue> Convolution::plan_output(const Target& target,
                                                             const AxisOrder& order) const {
  Operand output = target.builder.output(result, order);
  const PlannedEpilogue planned = plan_epilogue(epilogue, output, {source, filters}, target);
  return {std::move(output), planned};
}

std::pair<Operand, PlannedEpilogue> Convolution::plan_output_by_pixels(const Target& target) const {
  Operand output = output_by_pixels(result, target.builder, epilogue.residual);
  const PlannedEpilogue planned = plan_epilogue(epilogue, output, {source, filters}, target);
  return {std::move(output), planned};
}

std::optional<Convolution> match_convolution(const Node& node, const Target& target) {
  const Node& conv = gemm_node(node);
  if (!target.holds_floats(conv.inputs[0]) || !target.holds_floats(conv.inputs[1])) {
    return std::nullopt;
  }
  const auto epilogue = match_epilogue(
      node, {.bias = conv.has_input(2) ? std::string_view(conv.inputs[2]) : ""}, 1, target);
  if (!epilogue) return std::nullopt;
  const Shape input = target.shape(conv.inputs[0]);
  const Shape filters = target.shape(conv.inputs[1]);
  return Convolution{
      .source = conv.inputs[0],
      .filters = conv.inputs[1],
      .result = node.outputs[0],
      .input = input,
      .output_channels = filters[0],
      .groups = attribute<int64_t>(conv, "group"),
      .window = window_of(conv, std::span(input).subspan(2), std::span(filters).subspan(2)),
      .epilogue = *epilogue,
      .is_fast = target.is_fast(conv),
  };
}

Operand direct_input(const Convolution& convolution, const Target& target) {
  Operand x = target.builder.input(convolution.source);
  // Padding copies the input anyway, and changes its layout on the way.
  const bool is_padded = std::ranges::any_of(convolution.window, [](const WindowAxis& axis) {
    return axis.pad_begin + axis.pad_end != 0;
  });
  if (is_padded || is_read_as_it_lies(convolution, x)) return x;
  return target.builder.input(convolution.source, channels_last(x.rank()));
}

GemmBatch direct_gemms(const Convolution& convolution, const Operand& input, Address output,
                       const PlannedEpilogue& epilogue, const Target& target) {
  const Operand filters = convolution.constant_filters(target)
                              ? packing_source(convolution.filters, target)
                              : target.row_major_input(convolution.filters);
  const Operand x = with_padding(
      input, convolution, target,
      is_read_as_it_lies(convolution, input) ? input.order() : channels_last(input.rank()));

  // A row of the GEMM is an output pixel. Its depth runs over the taps, then the channels.
  const int64_t channels = filters.shape[1];
  Layout pixels{{x.shape[0]}, {x.strides[0]}};
  Layout patch;
  append_window(convolution, x, pixels, patch);
  const int64_t taps = patch.size();
  const int64_t groups = convolution.groups;
  const int64_t columns = convolution.output_channels / groups;
  const int64_t depth = taps * channels;
  Matrices weights{
      offsets_of({{groups}, {columns * depth}}), columns, depth, channels, taps, taps, 1};
  // Rounding reads runs of neighbours, so with separate planes it takes the channels first.
  const bool by_planes = convolution.is_fast && x.strides[1] != 1;
  if (by_planes) weights = {weights.offsets, columns, depth, depth, 1};
  patch.shape.insert(by_planes ? patch.shape.begin() : patch.shape.end(), channels);
  patch.strides.insert(by_planes ? patch.strides.begin() : patch.strides.end(), x.strides[1]);

  GemmBatch gemms{.columns = columns,
                  .a = x.address,
                  .depth_offsets = offsets_of(patch),
                  .c = output,
                  .c_stride = convolution.output_channels,
                  .epilogue = epilogue};
  if (const Weight& constant = convolution.constant_filters(target); !constant) {
    gemms.b = plan_packing(convolution.filters, filters, weights, target);
  } else if (!convolution.is_fast || !gemms.round_constant(constant, weights, target)) {
    gemms.pack_constant(constant, {weights}, target);
  }
  gemms.set_rows(pixels);
  const int64_t packed_size = depth * Panels(target.kernels, columns).padded_columns();
  for (int64_t g = 0; g < groups; ++g) {
    gemms.members.push_back(
        {g * channels * x.strides[1], g * packed_size, g * columns, g * columns});
  }
  return gemms;
}

void plan_direct(const Convolution& convolution, const Target& target) {
  const Operand input = direct_input(convolution, target);
  const auto [output, epilogue] = convolution.plan_output_by_pixels(target);
  GemmBatch gemms = direct_gemms(convolution, input, output.address, epilogue, target);
  gemms.c_stride = pixel_stride(output);
  gemms.pair_steps(gemms.rows, target);
  emit_gemms(std::move(gemms), target);
  const bool has_one_tap = std::ranges::all_of(
      convolution.window, [](const WindowAxis& axis) { return axis.kernel == 1; });
  target.builder.name_kernel(convolution.groups > 1 ? "conv_grouped"
                             : has_one_tap          ? "conv_pointwise"
                                                    : "conv_direct");
}

namespace {

/// The direct method, unless Winograd's or skipping the padding is clearly faster.
void plan_with_least_work(const Convolution& convolution, const Target& target) {
  const auto squares = choose_winograd(convolution, target);
  // Only a GEMM as shallow as a group can be better off with the other axis' taps in its depth.
  const auto line = squares && convolution.groups == 1 ? std::optional<LineChoice>()
                                                       : choose_line(convolution, target);
  if (squares && (!line || squares->share < line->share)) {
    return plan_winograd(convolution, *squares, target);
  }
  // Taps and phases move their results once more. Only the direct method multiplies in 16 bits.
  const double worthwhile = convolution.is_fast ? 0.5 : 0.9;
  const double by_taps = share_by_taps(convolution, target);
  const std::vector<PhaseBatch> batches = choose_phases(convolution, target);
  const WindowAxis& y = convolution.window.front();
  const WindowAxis& x = convolution.window.back();
  double by_phases = batches.empty() ? 1 : 0;
  for (const PhaseBatch& batch : batches) {
    by_phases += batch.choice.share * static_cast<double>(batch.counts[0] * batch.counts[1]) /
                 static_cast<double>(y.dilation * x.dilation);
  }
  if (line && line->share * (convolution.is_fast ? worthwhile : 1) < std::min(by_taps, by_phases)) {
    plan_line(convolution, *line, target);
  } else if (std::min(by_taps, by_phases) > worthwhile) {
    plan_direct(convolution, target);
  } else if (by_taps < by_phases) {
    plan_by_taps(convolution, target);
  } else {
    plan_phases(convolution, batches, target);
  }
}

}  // namespace

bool lower_convolution(const Node& node, const Target& target) {
  const auto convolution = match_convolution(node, target);
  if (!convolution) return false;
  if (suits_planes(*convolution, target)) {
    plan_planar(*convolution, target);
  } else if (is_depthwise(*convolution, target)) {
    plan_depthwise(*convolution, target);
  } else if (has_square_groups(*convolution, target)) {
    plan_square_groups(*convolution, target);
  } else if (has_narrow_groups(*convolution, target)) {
    plan_narrow_groups(*convolution, target);
  } else {
    plan_with_least_work(*convolution, target);
  }
  return true;
}

}  // namespace pellucid::cpu
