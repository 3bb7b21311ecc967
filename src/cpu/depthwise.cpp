#include "cpu/convolution.h"
#include "cpu/image_window.h"

namespace pellucid::cpu {
namespace {

/// For each vector of channels, a vector for each tap.
Tensor pack_filters(const Tensor& filters, const kernels::Kernels& kernels) {
  const int64_t channels = filters.shape()[0];
  const int64_t taps = filters.size() / channels;
  Tensor packed(ElementType::kFloat32, {ceil_div(channels, kernels.lanes), taps, kernels.lanes});
  for (int64_t c = 0; c < channels; c += kernels.lanes) {
    kernels.pack_panel(&filters.values<float>()[c * taps], 1, taps, taps,
                       std::min(kernels.lanes, channels - c), &packed.values<float>()[c * taps]);
  }
  return packed;
}

struct DepthwiseAction {
  const kernels::Kernels& kernels;
  ImageWindow window;
  Address input;
  Address filters;
  Address output;
  PlannedEpilogue epilogue;

  void operator()(const Frame& frame) const {
    const int64_t row_size = window.output_row_size();
    const int64_t filter_row = window.x.kernel * kernels.lanes;
    frame.threads.for_ranges(window.output_rows(), ceil_div(kGrain / 4, row_size),
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t row = begin; row < end; ++row) {
                                 const TapRange taps(window.y, row % window.y.output);
                                 kernels.depthwise({
                                     .window = window.row_window(),
                                     .input = window.rows_under(frame.at(input), row, taps),
                                     .weights = frame.at(filters) + taps.begin * filter_row,
                                     .weights_stride = window.y.kernel * filter_row,
                                     .output = frame.at(output) + row * row_size,
                                     .epilogue = epilogue.at(frame, row * row_size),
                                 });
                               }
                             });
  }
};

}  // namespace

bool is_depthwise(const Convolution& convolution, const Target& target) {
  return convolution.groups > 1 && convolution.groups == convolution.input_channels() &&
         convolution.groups == convolution.output_channels && convolution.window.size() <= 2 &&
         target.builder.constant(convolution.node.inputs[1]) != nullptr;
}

void plan_depthwise(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input =
      builder.input(convolution.node.inputs[0], channels_last(convolution.rank()));
  const auto [output, epilogue] = convolution.plan_output(target);
  const Tensor& filters = *builder.constant(convolution.node.inputs[1]);
  const Address packed =
      builder.packed(filters, "depthwise", [&] { return pack_filters(filters, target.kernels); });
  builder.emit(DepthwiseAction{target.kernels, ImageWindow(convolution.input, convolution.window),
                               input.address, packed, output.address, epilogue});
  builder.name_kernel("conv_depthwise");
}

}  // namespace pellucid::cpu
