#include "cpu/conv/depthwise.h"

#include "cpu/movement/pixels.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {

bool is_depthwise(const Convolution& convolution, const Target& target) {
  return convolution.groups > 1 && convolution.groups == convolution.input_channels() &&
         convolution.groups == convolution.output_channels && convolution.window.size() <= 2 &&
         convolution.constant_filters(target);
}

DepthwiseFilter::DepthwiseFilter(const Convolution& convolution, ImageWindow window,
                                 const Target& target)
    : kernels_(target.kernels),
      window_(std::move(window)),
      filters_(embed_packed(convolution.constant_filters(target), DepthwiseFilters{}, target)) {}

void DepthwiseFilter::run_row(const Frame& frame, const TapRange& taps, kernels::WindowRows input,
                              const kernels::Epilogue& epilogue, float* output) const {
  const int64_t filter_row = window_.x.kernel * kernels_.lanes;
  kernels_.depthwise({
      .window = window_.row_window(),
      .input = input,
      .weights = frame.at(filters_) + taps.begin * filter_row,
      .weights_stride = window_.y.kernel * filter_row,
      .output = output,
      .epilogue = epilogue,
  });
}

void plan_depthwise(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = input_by_pixels(convolution.source, builder);
  const auto [output, epilogue] = convolution.plan_output_by_pixels(target);
  const ImageWindow images(convolution.input, convolution.window, pixel_stride(input),
                           pixel_stride(output));
  builder.emit([filter = DepthwiseFilter(convolution, images, target), rest = epilogue,
                x = input.address, y = output.address](const Frame& frame) {
    const ImageWindow& window = filter.window();
    const int64_t row_size = window.output_row_size();
    frame.threads.for_ranges(
        window.output_rows(), ceil_div(kGrain / 4, row_size), [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            const TapRange taps(window.y, row % window.y.output);
            filter.run_row(frame, taps, window.rows_under(frame.at(x), row, taps),
                           rest.at(frame, row * row_size), frame.at(y) + row * row_size);
          }
        });
  });
  builder.name_kernel("conv_depthwise");
}

}  // namespace pellucid::cpu
