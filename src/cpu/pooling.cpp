// MaxPool and AveragePool over one or two axes.

#include "cpu/image_window.h"
#include "cpu/lowering.h"

namespace pellucid::cpu {
namespace {

bool always_meets_input(const WindowAxis& axis) {
  for (int64_t i = 0; i < axis.output; ++i) {
    if (TapRange(axis, i).count() == 0) return false;
  }
  return true;
}

/// For each output along `axis`, one over the taps that its average counts.
std::vector<float> average_scales(const WindowAxis& axis, bool counts_padding) {
  std::vector<float> scales(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const TapRange taps = counts_padding
                              ? TapRange(axis, i, -axis.pad_begin, axis.input + axis.pad_end)
                              : TapRange(axis, i);
    scales[i] = 1 / static_cast<float>(taps.count());
  }
  return scales;
}

struct PoolAction {
  const kernels::Kernels& kernels;
  ImageWindow window;
  Address input;
  Address output;
  /// Empty for a maximum.
  std::vector<float> y_scales;
  std::vector<float> x_scales;

  void operator()(const Frame& frame) const {
    const int64_t row_size = window.output_row_size();
    frame.threads.for_ranges(
        window.output_rows(), ceil_div(kGrain / 4, row_size), [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t y = row % window.y.output;
            kernels.pool({
                .window = window.row_window(),
                .input = window.rows_under(frame.at(input), row, TapRange(window.y, y)),
                .scales = x_scales.empty() ? nullptr : x_scales.data(),
                .row_scale = y_scales.empty() ? 1 : y_scales[y],
                .output = frame.at(output) + row * row_size,
            });
          }
        });
  }
};

}  // namespace

bool lower_pool(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const int rank = static_cast<int>(shape.size());
  if (rank > 4 || !has_only_first_output(node)) return false;
  const ImageWindow window(shape, window_of(node, std::span(shape).subspan(2),
                                            node.attributes.integers("kernel_shape")));
  if (!always_meets_input(window.y) || !always_meets_input(window.x)) return false;

  PoolAction action{target.kernels, window,
                    builder.input(node.inputs[0], channels_last(rank)).address,
                    builder.output(node.outputs[0], channels_last(rank)).address};
  if (node.is("AveragePool")) {
    const bool counts_padding = node.attributes.flag("count_include_pad");
    action.y_scales = average_scales(window.y, counts_padding);
    action.x_scales = average_scales(window.x, counts_padding);
  }
  builder.emit(std::move(action));
  builder.name_kernel("pool");
  return true;
}

}  // namespace pellucid::cpu
