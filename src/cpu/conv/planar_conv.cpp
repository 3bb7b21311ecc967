// Convolution with too few output channels to fill a vector, such as a mask or an RGB image. It is
// vectorised along the rows of separate planes instead.

#include "cpu/conv/convolution.h"

namespace pellucid::cpu {
namespace {

struct PlanarAction {
  const kernels::Kernels& kernels;
  Address input;
  Address filters;
  Address output;
  PlannedEpilogue epilogue;
  /// For each row of the output, where its first window starts.
  std::vector<int64_t> row_offsets;
  std::vector<int64_t> depth_offsets;
  int64_t channels;
  int64_t rows_per_plane;
  int64_t width;

  void run_row(const Frame& frame, int64_t row) const {
    const int64_t channel = row / rows_per_plane % channels;
    const int64_t depth = std::ssize(depth_offsets);
    const kernels::Epilogue rest = epilogue.at(frame, row * width, channel);
    const kernels::Block y{frame.at(output) + row * width, width, 1, width};
    kernels.combine_rows({.data = frame.at(input) + row_offsets[row],
                          .offsets = depth_offsets.data(),
                          .count = depth},
                         frame.at(filters) + channel * depth, rest.bias == nullptr ? 0 : *rest.bias,
                         rest.residual, y.data, width);
    if (rest.function.kind != kernels::Unary::kIdentity) kernels.unary(rest.function, {y.data}, y);
    if (rest.slopes != nullptr)
      kernels.binary(kernels::Binary::kPRelu, {y.data}, {rest.slopes, 0, true}, y);
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(std::ssize(row_offsets),
                             ceil_div(8 * kGrain, width * std::ssize(depth_offsets)),
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t row = begin; row < end; ++row) run_row(frame, row);
                             });
  }
};

}  // namespace

bool suits_planes(const Convolution& convolution, const Target& target) {
  const WindowAxis& x = convolution.window.back();
  return 2 * convolution.output_channels <= target.kernels.lanes && x.kernel > 1 && x.stride == 1 &&
         x.output >= 2 * target.kernels.lanes;
}

void plan_planar(const Convolution& convolution, const Target& target) {
  const Operand input = target.row_major_input(convolution.source);
  const Operand filters = target.row_major_input(convolution.filters);
  const auto [output, epilogue] = convolution.plan_output(target, row_major(input.rank()));
  const Operand x = with_padding(input, convolution, target, input.order());

  const int64_t groups = convolution.groups;
  const int64_t channels = filters.shape[1];
  Layout rows{{x.shape[0], groups, convolution.output_channels / groups},
              {x.strides[0], channels * x.strides[1], 0}};
  Layout patch{{channels}, {x.strides[1]}};
  append_window(convolution, x, rows, patch);
  rows = leading(rows, 1);

  const int64_t width = output.shape.back();
  target.builder.emit(
      PlanarAction{target.kernels, x.address, filters.address, output.address, epilogue,
                   offsets_of(rows), offsets_of(patch), convolution.output_channels,
                   output.size() / (output.shape[0] * output.shape[1] * width), width});
  target.builder.name_kernel("conv_planar");
}

}  // namespace pellucid::cpu
