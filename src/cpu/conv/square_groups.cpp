// The 3 x 3 convolutions of ResNeXt and its kin, whose groups are too narrow for a GEMM's tile and
// for Winograd's transforms to pay.

#include <algorithm>

#include "cpu/conv/convolution.h"
#include "cpu/conv/image_window.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {

bool has_square_groups(const Convolution& convolution, const Target& target) {
  if (convolution.window.size() != 2 || convolution.groups == 1 ||
      convolution.input_channels() != convolution.output_channels ||
      !convolution.constant_filters(target)) {
    return false;
  }
  const int64_t lanes = target.kernels.lanes;
  const WindowAxis& x = convolution.window[1];
  return lanes % convolution.group_inputs() == 0 && convolution.output_channels % lanes == 0 &&
         x.kernel == 3 && x.stride <= 2 && x.dilation == 1 &&
         std::max(x.pad_begin, x.pad_end) <= 1 && x.output >= kernels::kGroupedOutputs;
}

void plan_square_groups(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const kernels::Kernels& kernels = target.kernels;
  const Operand input = builder.input(convolution.source, channels_last(4));
  const auto [output, epilogue] = convolution.plan_output(target);
  builder.emit(
      [&kernels, window = ImageWindow(convolution.input, convolution.window),
       width = convolution.group_inputs(),
       filters = embed_packed(convolution.constant_filters(target), DepthwiseFilters{}, target),
       zeros = builder.embed(Tensor::of({kernels.lanes}, std::vector<float>(kernels.lanes))),
       rest = epilogue, x = input.address, y = output.address](const Frame& frame) {
        const int64_t row_size = window.output_row_size();
        const int64_t filter_row = window.x.kernel * kernels.lanes;
        const auto run_rows = [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            const TapRange taps(window.y, row % window.y.output);
            kernels.convolution->grouped({
                .window = window.row_window(),
                .input = window.rows_under(frame.at(x), row, taps),
                .width = width,
                .weights = frame.at(filters) + taps.begin * filter_row,
                .weights_stride = window.y.kernel * filter_row,
                .zeros = frame.at(zeros),
                .output = frame.at(y) + row * row_size,
                .output_pixel_stride = window.channels,
                .epilogue = rest.at(frame, row * row_size),
            });
          }
        };
        frame.threads.for_ranges(window.output_rows(), ceil_div(kGrain / 4, width * row_size),
                                 run_rows);
      });
  builder.name_kernel("conv_square_groups");
}

}  // namespace pellucid::cpu
