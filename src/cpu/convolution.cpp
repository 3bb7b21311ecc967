#include "cpu/convolution.h"

#include "cpu/copy.h"
#include "cpu/packing.h"
#include "cpu/product.h"

namespace pellucid::cpu {
namespace {

/// Up to this many channels, separate planes are read as fast as interleaved ones.
constexpr int64_t kFewChannels = 4;

/// The input with its padding as real zeros, so that the product needs no case for the borders.
Operand with_padding(const Operand& input, const Convolution& convolution, const Target& target) {
  Shape shape = input.shape;
  Shape corner(shape.size());
  for (size_t i = 0; i < convolution.window.size(); ++i) {
    const WindowAxis& axis = convolution.window[i];
    corner[i + 2] = axis.pad_begin;
    shape[i + 2] += axis.pad_begin + axis.pad_end;
  }
  if (shape == input.shape) return input;
  const Operand padded = target.builder.scratch(shape).viewed(Layout::dense(shape, input.order()));
  emit_padding(target, input, zero_filler(target.builder), corner, padded);
  return padded;
}

}  // namespace

std::pair<Operand, PlannedEpilogue> Convolution::plan_output(const Target& target) const {
  Operand output = target.builder.output(result, channels_last(rank()));
  const PlannedEpilogue planned =
      plan_epilogue(epilogue, output, std::span(node.inputs).first(2), target);
  return {std::move(output), planned};
}

std::optional<Convolution> match_convolution(const Node& node, const Target& target) {
  const Node& conv = product_node(node);
  if (!target.holds_floats(conv.inputs[0]) || !target.holds_floats(conv.inputs[1])) {
    return std::nullopt;
  }
  const auto epilogue = match_epilogue(
      node, {.bias = conv.has_input(2) ? std::string_view(conv.inputs[2]) : ""}, 1, target);
  if (!epilogue) return std::nullopt;
  const Shape input = target.shape(conv.inputs[0]);
  const Shape filters = target.shape(conv.inputs[1]);
  return Convolution{
      .node = conv,
      .result = node.outputs[0],
      .input = input,
      .output_channels = filters[0],
      .groups = conv.attributes.integer("group", 1),
      .window = window_of(conv, std::span(input).subspan(2), std::span(filters).subspan(2)),
      .epilogue = *epilogue,
  };
}

void plan_direct(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::vector<std::string>& inputs = convolution.node.inputs;
  Operand x = builder.input(inputs[0]);
  if (convolution.input_channels() > kFewChannels && x.strides[1] != 1) {
    x = builder.input(inputs[0], channels_last(x.rank()));
  }
  const Operand filters = builder.input(inputs[1], row_major(x.rank()));
  const auto [output, epilogue] = convolution.plan_output(target);
  x = with_padding(x, convolution, target);

  // A row of the product is an output pixel. Its depth runs over the taps, then the channels.
  const int64_t channels = filters.shape[1];
  Layout pixels{{x.shape[0]}, {x.strides[0]}};
  Layout patch;
  for (size_t i = 0; i < convolution.window.size(); ++i) {
    const WindowAxis& axis = convolution.window[i];
    pixels.shape.push_back(axis.output);
    pixels.strides.push_back(x.strides[i + 2] * axis.stride);
    patch.shape.push_back(axis.kernel);
    patch.strides.push_back(x.strides[i + 2] * axis.dilation);
  }
  const int64_t taps = patch.size();
  patch.shape.push_back(channels);
  patch.strides.push_back(x.strides[1]);

  const int64_t groups = convolution.groups;
  const int64_t columns = convolution.output_channels / groups;
  const int64_t depth = taps * channels;
  const Matrices weights{
      offsets_of({{groups}, {columns * depth}}), columns, depth, channels, taps, taps, 1};
  Products products{.columns = columns,
                    .a = x.address,
                    .depth_offsets = offsets_of(patch),
                    .b = plan_packing(inputs[1], filters, weights, target),
                    .c = output.address,
                    .c_stride = convolution.output_channels,
                    .epilogue = epilogue};
  products.set_rows(pixels);
  const int64_t packed_size = depth * Panels(target.kernels, columns).padded_columns();
  for (int64_t g = 0; g < groups; ++g) {
    products.members.push_back(
        {g * channels * x.strides[1], g * packed_size, g * columns, g * columns});
  }
  emit_products(std::move(products), target);
  builder.name_kernel(groups > 1 ? "conv_grouped" : taps == 1 ? "conv_pointwise" : "conv_direct");
}

bool lower_convolution(const Node& node, const Target& target) {
  const auto convolution = match_convolution(node, target);
  if (!convolution) return false;
  if (is_depthwise(*convolution, target)) {
    plan_depthwise(*convolution, target);
  } else if (const kernels::Winograd* winograd = choose_winograd(*convolution, target)) {
    plan_winograd(*convolution, *winograd, target);
  } else {
    plan_direct(*convolution, target);
  }
  return true;
}

}  // namespace pellucid::cpu
