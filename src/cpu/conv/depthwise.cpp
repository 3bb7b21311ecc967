#include "cpu/conv/depthwise.h"

#include <algorithm>

#include "cpu/movement/pixels.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {

bool is_depthwise(const Convolution& convolution, const Target& target) {
  return convolution.groups > 1 && convolution.groups == convolution.input_channels() &&
         convolution.groups == convolution.output_channels && convolution.window.size() <= 3 &&
         convolution.constant_filters(target);
}

DepthwiseFilter::DepthwiseFilter(const Convolution& convolution, int64_t input_stride,
                                 int64_t output_stride, const Target& target)
    : kernels_(target.kernels),
      window_(convolution.input,
              std::span(convolution.window).last(std::min<size_t>(2, convolution.window.size())),
              input_stride, output_stride),
      slices_(convolution.window.size() == 3 ? convolution.window.front() : WindowAxis{}),
      filters_(embed_packed(convolution.constant_filters(target), DepthwiseFilters{}, target)) {}

void DepthwiseFilter::run_row(const Frame& frame, const TapRange& taps, kernels::WindowRows input,
                              const kernels::Epilogue& epilogue, float* output,
                              int64_t slice_tap) const {
  const int64_t filter_row = window_.x.kernel * kernels_.lanes;
  kernels_.depthwise({
      .window = window_.row_window(),
      .input = input,
      .weights = frame.at(filters_) + (slice_tap * window_.y.kernel + taps.begin) * filter_row,
      .weights_stride = slices_.kernel * window_.y.kernel * filter_row,
      .output = output,
      .epilogue = epilogue,
  });
}

void DepthwiseFilter::run_whole_row(const Frame& frame, const float* input, int64_t row,
                                    const kernels::Epilogue& epilogue, float* output) const {
  const int64_t y = row % window_.y.output;
  const int64_t volume = row / window_.y.output / slices_.output;
  const int64_t z = row / window_.y.output % slices_.output;
  const TapRange taps(window_.y, y);
  const TapRange slice_taps(slices_, z);
  if (slice_taps.count() == 0) return run_row(frame, taps, {input}, epilogue, output);
  // Each slice under the window adds to the sums of those before it.
  for (int64_t tap = slice_taps.begin; tap < slice_taps.end; ++tap) {
    kernels::Epilogue part = tap + 1 == slice_taps.end ? epilogue : kernels::Epilogue{};
    part.bias = tap == slice_taps.begin ? epilogue.bias : nullptr;
    part.residual = tap == slice_taps.begin ? epilogue.residual : output;
    const int64_t slice =
        volume * slices_.input + z * slices_.stride - slices_.pad_begin + tap * slices_.dilation;
    const float* image = input + slice * window_.y.input * window_.input_row_size();
    run_row(frame, taps, window_.rows_under(image, y, taps), part, output, tap);
  }
}

void plan_depthwise(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = input_by_pixels(convolution.source, builder);
  const auto [output, epilogue] = convolution.plan_output_by_pixels(target);
  builder.emit([filter =
                    DepthwiseFilter(convolution, pixel_stride(input), pixel_stride(output), target),
                rest = epilogue, x = input.address, y = output.address](const Frame& frame) {
    const int64_t row_size = filter.window().output_row_size();
    frame.threads.for_ranges(
        filter.output_rows(), ceil_div(kGrain / 4, row_size), [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            filter.run_whole_row(frame, frame.at(x), row, rest.at(frame, row * row_size),
                                 frame.at(y) + row * row_size);
          }
        });
  });
  builder.name_kernel("conv_depthwise");
}

}  // namespace pellucid::cpu
