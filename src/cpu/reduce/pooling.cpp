// MaxPool and AveragePool over one or two axes.

#include <algorithm>
#include <limits>

#include "cpu/conv/image_window.h"
#include "cpu/lowering.h"
#include "cpu/movement/pixels.h"

namespace pellucid::cpu {
namespace {

struct Pooling {
  const kernels::Kernels& kernels;
  ImageWindow window;
  Address input;
  Address output;
  /// Empty for a maximum.
  std::vector<float> y_counts;
  std::vector<float> x_counts;
};

struct PoolAction : Pooling {
  void operator()(const Frame& frame) const {
    const int64_t row_size = window.output_row_size();
    frame.threads.for_ranges(
        window.output_rows(), ceil_div(kGrain / 4, row_size), [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t y = row % window.y.output;
            kernels.pool({
                .window = window.row_window(),
                .input = window.rows_under(frame.at(input), row, TapRange(window.y, y)),
                .counts = x_counts.empty() ? nullptr : x_counts.data(),
                .row_count = y_counts.empty() ? 1 : y_counts[y],
                .output = frame.at(output) + row * row_size,
            });
          }
        });
  }
};

/// Too few channels to fill a vector, or wide planes that would have to be interleaved, are pooled
/// with vectors along their rows: first down, then across at every position, of which the stride
/// picks some.
struct PlanarPoolAction : Pooling {
  static bool suits(const ImageWindow& window, const Layout& input, int64_t lanes) {
    const WindowAxis& x = window.x;
    const bool has_few = 2 * window.channels <= lanes && x.stride * window.channels <= lanes;
    const bool lies_so = input.is_row_major() && x.input >= 8 * lanes && x.stride == 1;
    return (has_few || lies_so) && x.input >= 2 * lanes && x.kernel * x.dilation <= x.input;
  }

  int64_t positions() const { return (window.x.output - 1) * window.x.stride + 1; }
  int64_t padded_width() const {
    const WindowAxis& x = window.x;
    return std::max(positions() + (x.kernel - 1) * x.dilation, x.pad_begin + x.input);
  }
  /// For each thread, in whole cache lines: a padded row, and its results at every position.
  int64_t scratch_size() const { return round_up(padded_width() + positions(), 16); }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const WindowAxis& x = window.x;
    const bool averages = !x_counts.empty();
    const auto kind = averages ? kernels::Reduction::kSum : kernels::Reduction::kMax;
    float* padded = frame.at(scratch) + thread_id * scratch_size();
    float* results = padded + padded_width();
    const float neutral = averages ? 0 : -std::numeric_limits<float>::infinity();
    std::fill_n(padded, x.pad_begin, neutral);
    std::fill(padded + x.pad_begin + x.input, results, neutral);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t y = row % window.y.output;
      const kernels::WindowRows rows =
          window.rows_under(frame.at(input), row, TapRange(window.y, y));
      kernels.reduce_columns(kind, {rows.data, window.y.dilation * x.input}, rows.count, x.input, 1,
                             padded + x.pad_begin);
      float* to = frame.at(output) + row * x.output;
      kernels.reduce_columns(kind, {padded, x.dilation}, x.kernel, positions(), 1,
                             x.stride == 1 ? to : results);
      for (int64_t i = 0; x.stride > 1 && i < x.output; ++i) to[i] = results[i * x.stride];
      if (!averages) continue;
      // One division, as two would round twice.
      kernels.binary(kernels::Binary::kMul, {x_counts.data()}, {&y_counts[y], 0, true},
                     {results, 0, 1, x.output});
      kernels.binary(kernels::Binary::kDiv, {to}, {results}, {to, 0, 1, x.output});
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        window.output_rows(), ceil_div(kGrain / 4, window.x.input),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }

  Address scratch;
};

}  // namespace

bool lower_pool(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const int rank = static_cast<int>(shape.size());
  if (rank > 4 || !node.has_output(0) || !has_only_first_output(node) ||
      element_count(shape) == 0 || element_count(target.shape(node.outputs[0])) == 0) {
    return false;
  }
  const std::vector<WindowAxis> axes =
      window_of(node, std::span(shape).subspan(2), node.attributes.integers("kernel_shape"));
  const ImageWindow window(shape, axes);
  if (!window.always_meets_input()) return false;

  const bool is_planar =
      PlanarPoolAction::suits(window, builder.input(node.inputs[0]), target.kernels.lanes);
  const Operand x =
      is_planar ? target.row_major_input(node.inputs[0]) : input_by_pixels(node.inputs[0], builder);
  const Operand y = is_planar ? builder.output(node.outputs[0], row_major(rank))
                              : output_by_pixels(node.outputs[0], builder);
  Pooling pooling{target.kernels,
                  is_planar ? ImageWindow({shape[0] * shape[1], 1}, axes)
                            : ImageWindow(shape, axes, pixel_stride(x), pixel_stride(y)),
                  x.address, y.address};
  if (node.is("AveragePool")) {
    const bool counts_padding = attribute<bool>(node, "count_include_pad");
    pooling.y_counts = average_counts(window.y, counts_padding);
    pooling.x_counts = average_counts(window.x, counts_padding);
  }
  if (is_planar) {
    PlanarPoolAction action{std::move(pooling), {}};
    action.scratch = builder.scratch({target.threads(), action.scratch_size()}).address;
    builder.emit(std::move(action));
  } else {
    builder.emit(PoolAction{std::move(pooling)});
  }
  builder.name_kernel("pool");
  return true;
}

}  // namespace pellucid::cpu
