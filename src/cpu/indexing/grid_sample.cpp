// GridSample of float32 images and volumes, as planes or with their channels innermost.

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/indexing/indexing.h"
#include "cpu/indexing/sampling_loops.h"
#include "ops/schema/arguments.h"
#include "ops/shapes/rules.h"

namespace pellucid::cpu {

bool lower_grid_sample(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const auto rank = static_cast<int>(shape.size());
  const int64_t image_size = element_count(shape) / shape[0];
  if ((rank != 4 && rank != 5) || !target.holds_floats(node.inputs[1]) ||
      image_size > std::numeric_limits<int32_t>::max()) {
    return false;
  }
  constexpr std::array kTaps{2, 2, 4, 4, 1};
  const int taps =
      kTaps[choice_of(node, "mode", {"linear", "bilinear", "cubic", "bicubic", "nearest"})];
  const int64_t points = element_count(target.shape(node.outputs[0])) / (shape[0] * shape[1]);
  // Vectors of channels repay a transposition when most pixels are read several times.
  constexpr int64_t kLeastChannelsLast = 16;
  const bool has_channels_last =
      shape[1] >= kLeastChannelsLast && (builder.input(node.inputs[0]).order().back() == 1 ||
                                         (taps > 1 && 2 * points >= image_size / shape[1]));
  const AxisOrder order = has_channels_last ? channels_last(rank) : row_major(rank);
  const Address input = builder.input(node.inputs[0], order).address;
  const Address grid = target.row_major_input(node.inputs[1]).address;
  const Operand output = builder.output(node.outputs[0], order);

  ImageSampling how{.taps = taps,
                    .padding = static_cast<ImageSampling::Padding>(
                        choice_of(node, "padding_mode", {"zeros", "border", "reflection"})),
                    .aligns_corners = attribute<bool>(node, "align_corners"),
                    .rank = rank - 2,
                    .channels = shape[1],
                    .has_channels_last = has_channels_last,
                    .points = points};
  std::copy(shape.begin() + 2, shape.end(), how.sizes.begin());

  builder.emit([=, &kernels = target.kernels, images = shape[0],
                to = output.address](const Frame& frame) {
    const auto sample_range = [&](int64_t begin, int64_t end, int) {
      for (int64_t image = begin / how.points; image * how.points < end; ++image) {
        const int64_t first = image * how.points;
        sample_image(kernels, how, frame.at(input) + image * image_size,
                     frame.at(grid) + first * how.rank, std::max<int64_t>(begin - first, 0),
                     std::min(end - first, how.points), frame.at(to) + first * how.channels);
      }
    };
    frame.threads.for_ranges(images * how.points, ceil_div(kGrain / 4, how.channels), sample_range);
  });
  builder.name_kernel("grid_sample");
  return true;
}

}  // namespace pellucid::cpu
