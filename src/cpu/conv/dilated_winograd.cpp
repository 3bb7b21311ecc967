// Pixels that are a dilation apart form a phase of an image, on which a dilated convolution is a
// dense one. The phases are copied out, convolved by Winograd's method as a batch, and copied back.

#include <algorithm>

#include "cpu/conv/convolution.h"

namespace pellucid::cpu {
namespace {

/// Neighbouring phases along an axis that have one size, and their window.
struct EqualPhases {
  int64_t first;
  int64_t count;
  WindowAxis window;
};

/// At most two. None unless the padding is whole pixels of each phase, and every phase has outputs.
std::vector<EqualPhases> equal_phases_of(const WindowAxis& axis) {
  const int64_t step = axis.dilation;
  if (axis.stride != 1 || axis.pad_begin % step != 0 || axis.pad_end % step != 0 ||
      std::min(axis.input, axis.output) < step) {
    return {};
  }
  const auto phases = [&](int64_t first, int64_t count) {
    WindowAxis dense = axis;
    dense.input = ceil_div(axis.input - first, step);
    dense.output = ceil_div(axis.output - first, step);
    dense.pad_begin /= step;
    dense.pad_end /= step;
    dense.dilation = 1;
    return EqualPhases{first, count, dense};
  };
  const int64_t longer = axis.input % step;
  if (longer == 0) return {phases(0, step)};
  return {phases(0, longer), phases(longer, step - longer)};
}

/// As [image, phase's row, phase's column, y, x, channel].
Operand phases_in(const Operand& image, const Convolution& dilated, const PhaseBatch& batch,
                  int64_t height, int64_t width) {
  const Strides& strides = image.strides;
  return image.viewed(
      {{image.shape[0], batch.counts[0], batch.counts[1], height, width, image.shape[1]},
       {strides[0], strides[2], strides[3], dilated.window[0].dilation * strides[2],
        dilated.window[1].dilation * strides[3], strides[1]}},
      batch.corner[0] * strides[2] + batch.corner[1] * strides[3]);
}

}  // namespace

std::vector<PhaseBatch> choose_phases(const Convolution& convolution, const Target& target) {
  const auto is_dense = [](const WindowAxis& axis) { return axis.dilation == 1; };
  if (convolution.window.size() != 2 || std::ranges::all_of(convolution.window, is_dense) ||
      convolution.is_fast) {
    return {};
  }
  std::vector<PhaseBatch> batches;
  for (const EqualPhases& down : equal_phases_of(convolution.window[0])) {
    for (const EqualPhases& across : equal_phases_of(convolution.window[1])) {
      Convolution dense = convolution;
      dense.input = {convolution.input[0] * down.count * across.count, convolution.input_channels(),
                     down.window.input, across.window.input};
      dense.window = {down.window, across.window};
      // Batches of one algorithm share its form of the filters.
      auto choice = choose_winograd(dense, target,
                                    batches.empty() ? nullptr : &batches.front().choice.transforms);
      if (!choice) return {};
      batches.push_back({{down.first, across.first},
                         {down.count, across.count},
                         std::move(dense),
                         *std::move(choice)});
    }
  }
  return batches;
}

void plan_phases(const Convolution& convolution, std::span<const PhaseBatch> batches,
                 const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = builder.input(convolution.source, channels_last(4));
  const auto [output, epilogue] = convolution.plan_output(target);
  Operand residual = output;
  residual.address = epilogue.residual;
  for (const PhaseBatch& batch : batches) {
    const WindowAxis& y = batch.dense.window[0];
    const WindowAxis& x = batch.dense.window[1];
    const Operand from = phases_in(input, convolution, batch, y.input, x.input);
    const Operand to = phases_in(output, convolution, batch, y.output, x.output);
    const Operand images = builder.scratch(from.shape);
    const Operand results = builder.scratch(to.shape);
    builder.emit_copy(from, images);
    PlannedEpilogue rest = epilogue;
    if (epilogue.residual != Address()) {
      builder.emit_copy(phases_in(residual, convolution, batch, y.output, x.output), results);
      rest.residual = results.address;
    }
    emit_winograd(batch.dense, batch.choice, {images.address, convolution.input_channels()},
                  {results.address, convolution.output_channels}, rest, target);
    builder.emit_copy(results, to);
  }
}

}  // namespace pellucid::cpu
