// MaxPool and AveragePool over one or two axes.

#include <algorithm>
#include <limits>

#include "core/system/memory_budget.h"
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
/// with vectors along their rows, a band of rows at a time.
class PlanarPoolAction : Pooling {
 public:
  static bool suits(const ImageWindow& window, const Layout& input, int64_t lanes) {
    const WindowAxis& x = window.x;
    const bool has_few = 2 * window.channels <= lanes && x.stride * window.channels <= lanes;
    const bool lies_so = input.is_row_major() && x.output >= 3 * lanes && x.stride <= 2;
    return (has_few || lies_so) && x.input >= 2 * lanes && x.kernel * x.dilation <= x.input;
  }

  PlanarPoolAction(Pooling pooling, const Target& target) : Pooling(std::move(pooling)) {
    // A band stays in the first-level cache.
    constexpr int64_t kBandSize = 2048;
    const WindowAxis& x = window.x;
    const int64_t reach =
        round_up(x.output, kernels.lanes) * x.stride + (x.kernel - 1) * x.dilation;
    padded_width_ = round_up(std::max(reach, x.pad_begin + x.input), 16);
    band_rows_ = std::min(window.y.output, ceil_div(kBandSize, padded_width_));
    scratch_ = target.builder.scratch({target.threads(), band_rows_, padded_width_}).address;
    count_table(window.y.output, 2 * sizeof(int64_t));
    for (int64_t y = 0; y < window.y.output; ++y) {
      const TapRange taps(window.y, y);
      tops_.push_back(window.first_row_under(y, taps) * x.input);
      heights_.push_back(taps.count());
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        window.output_rows(), ceil_div(kGrain, window.x.input),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }

 private:
  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const bool averages = !x_counts.empty();
    float* padded = frame.at(scratch_) + thread_id * band_rows_ * padded_width_;
    std::fill_n(padded, band_rows_ * padded_width_,
                averages ? 0 : -std::numeric_limits<float>::infinity());
    for (int64_t row = begin; row < end;) {
      const int64_t y = row % window.y.output;
      const int64_t rows = std::min({band_rows_, window.y.output - y, end - row});
      kernels.pool_band({
          .window = window.row_window(),
          .plane = frame.at(input) + row / window.y.output * window.y.input * window.x.input,
          .tops = &tops_[y],
          .heights = &heights_[y],
          .row_step = window.y.dilation * window.x.input,
          .counts = averages ? x_counts.data() : nullptr,
          .row_counts = averages ? &y_counts[y] : nullptr,
          .padded = {padded, padded_width_, rows, padded_width_},
          .output = frame.at(output) + row * window.x.output,
      });
      row += rows;
    }
  }

  int64_t padded_width_;
  int64_t band_rows_;
  Address scratch_;
  std::vector<int64_t> tops_;
  std::vector<int64_t> heights_;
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
    builder.emit(PlanarPoolAction(std::move(pooling), target));
  } else {
    builder.emit(PoolAction{std::move(pooling)});
  }
  builder.name_kernel("pool");
  return true;
}

}  // namespace pellucid::cpu
