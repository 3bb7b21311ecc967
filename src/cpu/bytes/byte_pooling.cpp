// Maxima and means of int8 with channels last, over windows or whole axes.

#include <algorithm>
#include <cstring>

#include "cpu/bytes/byte_terms.h"
#include "cpu/conv/image_window.h"
#include "kernels/integer/quantized.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

struct BytePooling {
  const kernels::ByteKernels& kernels;
  ImageWindow window;
  Address input;
  Address output;

  /// The first row of the image that is under output row `row`.
  const uint8_t* first_row(const Frame& frame, int64_t row, const TapRange& taps) const {
    return frame.at<uint8_t>(input) + window.first_row_under(row, taps) * window.input_row_size();
  }
  int64_t row_stride() const { return window.y.dilation * window.input_row_size(); }
  int64_t grain() const { return ceil_div(kGrain, window.output_row_size()); }
};

/// First down, then across at every position, of which the stride picks some.
struct ByteMaximumAction : BytePooling {
  int64_t positions() const { return (window.x.output - 1) * window.x.stride + 1; }
  int64_t padded_size() const {
    const WindowAxis& x = window.x;
    return std::max(positions() + (x.kernel - 1) * x.dilation, x.pad_begin + x.input) *
           window.channels;
  }
  /// For each thread: a padded row, and its results at every position.
  int64_t scratch_size() const {
    return round_up(padded_size() + positions() * window.channels, 64);
  }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const WindowAxis& x = window.x;
    const int64_t channels = window.channels;
    uint8_t* padded = frame.at<uint8_t>(scratch) + thread_id * scratch_size();
    uint8_t* results = padded + padded_size();
    std::memset(padded, is_signed ? kernels::kSignBit : 0, padded_size());
    for (int64_t row = begin; row < end; ++row) {
      const TapRange taps(window.y, row % window.y.output);
      uint8_t* to = frame.at<uint8_t>(output) + row * window.output_row_size();
      kernels.maximum(first_row(frame, row, taps), row_stride(), taps.count(),
                      window.input_row_size(), is_signed, padded + x.pad_begin * channels);
      kernels.maximum(padded, x.dilation * channels, x.kernel, positions() * channels, is_signed,
                      x.stride == 1 ? to : results);
      if (x.stride > 1) {
        kernels.copy_rows(results, x.stride * channels, x.output, channels, 0, to, channels);
      }
      if (!table.empty()) kernels.look_up(table.data(), to, window.output_row_size(), to);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        window.output_rows(), grain(),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }

  bool is_signed = false;
  /// Empty if the result has the input's scale.
  std::vector<uint8_t> table;
  Address scratch;
};

struct ByteAverageAction : BytePooling {
  void run_row(const Frame& frame, int64_t row) const {
    const WindowAxis& x = window.x;
    const int64_t channels = window.channels;
    const TapRange down(window.y, row % window.y.output);
    const uint8_t* from = first_row(frame, row, down);
    uint8_t* to = frame.at<uint8_t>(output) + row * window.output_row_size();
    for (int64_t i = 0; i < x.output; ++i) {
      const TapRange across(x, i);
      const int64_t column = i * x.stride - x.pad_begin + across.begin * x.dilation;
      kernels.average({from + column * channels, down.count(), row_stride(), across.count(),
                       x.dilation * channels, channels},
                      term, y_counts[row % window.y.output] * x_counts[i], result,
                      to + i * channels);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(window.output_rows(), grain(), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) run_row(frame, row);
    });
  }

  kernels::ByteTerm term;
  kernels::ByteResult result;
  std::vector<float> y_counts;
  std::vector<float> x_counts;
};

struct PooledImage {
  ImageWindow window;
  AxisOrder input_order;
  AxisOrder output_order;
};

/// Whole axes are one tall window over an image that is one pixel wide.
std::optional<PooledImage> pooled_image(const Node& pool, const Target& target) {
  const Shape shape = target.shape(pool.inputs[0]);
  const int rank = static_cast<int>(shape.size());
  if (element_count(shape) == 0 || !pool.has_output(0) || !has_only_first_output(pool)) {
    return std::nullopt;
  }
  if (pool.attributes.has("kernel_shape")) {
    if (rank > 4) return std::nullopt;
    const ImageWindow window(shape, window_of(pool, std::span(shape).subspan(2),
                                              pool.attributes.integers("kernel_shape")));
    if (!window.always_meets_input()) return std::nullopt;
    return PooledImage{window, channels_last(rank), channels_last(rank)};
  }
  AxisRange range{2, rank};
  if (pool.op_type.starts_with("Reduce")) {
    const auto axes = reduced_axes(pool, target.builder.input_facts(pool));
    if (!axes || axes->empty()) return std::nullopt;
    range = {axes->front(), axes->back() + 1};
    if (range.end - range.begin != std::ssize(*axes)) return std::nullopt;
  }
  const auto size_of = [&](int begin, int end) {
    return element_count(Shape(shape.begin() + begin, shape.begin() + end));
  };
  const bool is_spatial = range.begin == 2 && range.end == rank && rank > 2;
  const Shape image = is_spatial ? Shape{shape[0], shape[1]}
                                 : Shape{size_of(0, range.begin), size_of(range.end, rank)};
  // Floats round ties differently, so the choice must not depend on the instruction set.
  constexpr int64_t kLeastChannels = 4;
  if (!is_spatial && image[1] < kLeastChannels) return std::nullopt;
  WindowAxis axes[2];
  axes[0].input = axes[0].kernel = size_of(range.begin, range.end);
  return PooledImage{{image, axes},
                     is_spatial ? channels_last(rank) : row_major(rank),
                     row_major(target.builder.fact(pool.outputs[0]).rank())};
}

BytePooling plan_pooling(const Node& node, const PooledImage& image, const Target& target) {
  PlanBuilder& builder = target.builder;
  builder.name_kernel("pool_integer");
  return {*target.kernels.bytes, image.window,
          builder.input(node.inputs[0], image.input_order).address,
          builder.output(node.outputs[0], image.output_order).address};
}

void emit_maximum(const Node& node, const PooledImage& image, std::vector<uint8_t> table,
                  const Target& target) {
  PlanBuilder& builder = target.builder;
  ByteMaximumAction action{plan_pooling(node, image, target),
                           builder.fact(node.inputs[0]).type == ElementType::kInt8,
                           std::move(table),
                           {}};
  action.scratch =
      builder.scratch({target.threads(), action.scratch_size()}, ElementType::kUint8).address;
  builder.emit(std::move(action));
}

std::vector<uint8_t> requantizing_table(const ByteScale& from, const ByteScale& to) {
  if (from == to) return {};
  std::vector<uint8_t> table(256);
  for (int bits = 0; bits < 256; ++bits) {
    const int value = from.is_signed && bits > INT8_MAX ? bits - 256 : bits;
    table[bits] =
        static_cast<uint8_t>(to.quantize(static_cast<float>(value - from.zero) * from.step));
  }
  return table;
}

}  // namespace

bool lower_byte_max_pool(const Node& node, const Target& target) {
  const std::optional<PooledImage> image = pooled_image(node, target);
  if (image) emit_maximum(node, *image, {}, target);
  return image.has_value();
}

bool lower_quantized_pool(const Node& node, const Target& target) {
  const Node& pool = node.body[1];
  const std::optional<PooledImage> image = pooled_image(pool, target);
  if (!image) return false;
  const ByteScale x(node.body.front(), target);
  const ByteScale y(node.body.back(), target);
  if (pool.is("MaxPool") || pool.is("GlobalMaxPool") || pool.is("ReduceMax")) {
    emit_maximum(node, *image, requantizing_table(x, y), target);
    return true;
  }
  const ImageWindow& window = image->window;
  const kernels::ByteTerm term = x.in_steps_of(y);
  if (term.ratio > kernels::kMostRatio ||
      window.y.kernel > INT32_MAX / UINT8_MAX / window.x.kernel) {
    return false;
  }
  const bool counts_padding = pool.is("AveragePool") && attribute<bool>(pool, "count_include_pad");
  target.builder.emit(ByteAverageAction{plan_pooling(node, *image, target), term, y.result(),
                                        average_counts(window.y, counts_padding),
                                        average_counts(window.x, counts_padding)});
  return true;
}

}  // namespace pellucid::cpu
