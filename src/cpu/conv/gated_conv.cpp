// A pointwise convolution of a map whose channels are first scaled, as by squeeze-and-excitation.
// Scaling the weights instead touches fewer numbers, as long as the pixels outnumber the filters.
// At fast precision the gates join the factors that the input is rounded with.

#include "cpu/conv/convolution.h"
#include "cpu/matmul/packing.h"
#include "cpu/movement/pixels.h"

namespace pellucid::cpu {
namespace {

/// Writes a copy of the packed `weights` for each image, with row k scaled by that image's gate k.
struct GateAction {
  const kernels::Kernels& kernels;
  Panels panels;
  int64_t images;
  int64_t depth;
  Address weights;
  Address gates;
  Address scaled;

  void operator()(const Frame& frame) const {
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t panel = 0; panel < panels.count(); ++panel) {
        const int64_t start = panels.start(panel);
        const int64_t width = panels.padded_width(panel);
        float* to = frame.at(scaled) + (image * panels.padded_columns() + start) * depth;
        kernels.binary(kernels::Binary::kMul, {frame.at(weights) + start * depth, width},
                       {frame.at(gates) + image * depth, 1, true}, {to, width, depth, width});
      }
    }
  }
};

}  // namespace

bool lower_gated_conv(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  auto convolution = match_convolution(node.body.back(), target);
  if (!convolution || !convolution->is_pointwise()) return false;
  const Shape& shape = convolution->input;
  const int64_t images = shape[0];
  const int64_t depth = shape[1];
  const int64_t pixels = element_count(shape) / images / depth;
  Shape per_channel(shape.size(), 1);
  std::copy_n(shape.begin(), 2, per_channel.begin());
  const std::string_view gate = input_in_role(node, "gate");
  convolution->source = node.inputs[0];
  if (target.shape(convolution->source) != shape || target.shape(gate) != per_channel ||
      (pixels <= convolution->output_channels && !convolution->is_fast)) {
    return false;
  }

  const Operand gates = target.row_major_input(gate);
  Operand image = direct_input(*convolution, target);
  image.shape[0] = convolution->input[0] = 1;
  const auto [output, epilogue] = convolution->plan_output_by_pixels(target);
  GemmBatch gemms = direct_gemms(*convolution, image, output.address, epilogue, target);
  gemms.c_stride = pixel_stride(output);

  const Panels panels(target.kernels, gemms.columns);
  const int64_t packed_size = depth * panels.padded_columns();
  if (gemms.fast) {
    gemms.fast->gate(gates.address, images, target);
  } else {
    const Address scaled = builder.scratch({images, packed_size}).address;
    builder.emit(GateAction{target.kernels, panels, images, depth, gemms.b, gates.address, scaled});
    gemms.b = scaled;
  }
  gemms.members.clear();
  for (int64_t i = 0; i < images; ++i) {
    gemms.members.push_back({i * image.strides[0], i * packed_size, i * pixels * gemms.c_stride});
  }
  emit_gemms(std::move(gemms), target);
  builder.name_kernel("conv_gated");
  return true;
}

}  // namespace pellucid::cpu
