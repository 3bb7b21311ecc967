#include "cpu/quantized/integer_depthwise.h"

#include <algorithm>

#include "cpu/conv/depthwise.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;

struct IntegerDepthwiseAction {
  const kernels::Kernels& kernels;
  IntegerGemmBatch gemms;
  DepthwiseFilter filter;
  /// Output rows whose inputs are turned into floats together.
  int64_t band = 1;
  Address scratch;

  const ImageWindow& window() const { return filter.window(); }
  /// How many input rows so many output rows reach.
  int64_t reach(int64_t rows) const {
    const WindowAxis& y = window().y;
    return (rows - 1) * y.stride + (y.kernel - 1) * y.dilation + 1;
  }
  /// For each thread: each channel's offset and scale, a row of sums, and a band's inputs.
  int64_t scratch_size() const {
    return round_up(2 * window().channels + window().output_row_size() +
                        std::min(reach(band), window().y.input) * window().input_row_size(),
                    16);
  }

  void describe_channels(const Frame& frame, float* offsets, float* scales) const {
    const int32_t* integers = frame.at<int32_t>(gemms.offsets);
    const float* given = frame.at(gemms.scales);
    const float factor = value_or_one(frame, gemms.factor);
    const float divisor = value_or_one(frame, gemms.result.scales);
    for (int64_t c = 0; c < window().channels; ++c) {
      offsets[c] = integers == nullptr ? 0 : static_cast<float>(integers[c]);
      scales[c] = factor * given[gemms.scales_repeat ? 0 : c] / divisor;
    }
  }

  void finish_row(const Frame& frame, int64_t row, const float* scales, float* sums) const {
    const int64_t channels = window().channels;
    const int64_t start = row * window().output_row_size();
    const kernels::Block y{gemms.gives_int8 ? sums : frame.at(gemms.c) + start, channels,
                           window().x.output, channels};
    const kernels::Source so_far{y.data, channels};
    const kernels::Epilogue rest = gemms.epilogue.at(frame, start);
    // The residual may lie where the output does, so it is read first.
    const kernels::Block scaled{rest.residual == nullptr ? y.data : sums, channels, y.rows,
                                channels};
    if (rest.bias == nullptr) {
      kernels.binary(Binary::kMul, {sums, channels}, {scales}, scaled);
    } else {
      kernels.affine({sums, channels}, {scales}, {rest.bias}, scaled);
    }
    if (rest.residual != nullptr) {
      kernels.binary(Binary::kAdd, {sums, channels}, {rest.residual, channels}, y);
    }
    if (rest.function.kind != kernels::Unary::kIdentity) kernels.unary(rest.function, so_far, y);
    if (rest.slopes != nullptr) kernels.binary(Binary::kPRelu, so_far, {rest.slopes}, y);
    if (gemms.gives_int8) gemms.store_int8(frame, *kernels.quantized, y, start, channels);
  }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const WindowAxis& y = window().y;
    const int64_t row_size = window().input_row_size();
    float* const offsets = frame.at(scratch) + thread_id * scratch_size();
    float* const scales = offsets + window().channels;
    float* const sums = scales + window().channels;
    float* const inputs = sums + window().output_row_size();
    describe_channels(frame, offsets, scales);

    for (int64_t row = begin; row < end;) {
      const int64_t top = row % y.output;
      const int64_t rows = std::min({band, end - row, y.output - top});
      const int64_t origin = top * y.stride - y.pad_begin;
      const int64_t first = std::clamp<int64_t>(origin, 0, y.input);
      const int64_t last = std::clamp<int64_t>(origin + reach(rows), 0, y.input);
      kernels.quantized->dequantize(
          frame.at<uint8_t>(gemms.a) + (row / y.output * y.input + first) * row_size,
          (last - first) * row_size,
          unit_scaling(frame.at<uint8_t>(gemms.a_zero_point), gemms.a_is_signed), inputs);
      for (int64_t i = 0; i < rows; ++i, ++row) {
        const TapRange taps(y, top + i);
        const int64_t skipped =
            taps.count() == 0 ? 0 : origin + i * y.stride + taps.begin * y.dilation - first;
        filter.run_row(frame, taps,
                       {inputs + skipped * row_size, window().row_offsets.data(), taps.count()},
                       {.bias = offsets}, sums);
        finish_row(frame, row, scales, sums);
      }
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        window().output_rows(), ceil_div(kGrain / 4, window().output_row_size()),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }
};

}  // namespace

void emit_integer_depthwise(IntegerGemmBatch gemms, const ImageWindow& window,
                            const IntegerSource& filters, const Target& target) {
  const DepthwiseFilters format{.zero_points = filters.constant_zero_points};
  IntegerDepthwiseAction action{
      .kernels = target.kernels,
      .gemms = std::move(gemms),
      .filter = {window, embed_packed(filters.constant, format, target), target},
      .band = ceil_div(l2_cache_floats() / 4, window.input_row_size() * window.y.stride)};
  action.band = std::min(action.band, window.y.output);
  action.scratch = target.builder.scratch({target.threads(), action.scratch_size()}).address;
  target.builder.emit(std::move(action));
}

}  // namespace pellucid::cpu
