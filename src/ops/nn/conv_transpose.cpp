// Transposed convolution of any spatial rank: each input pixel times the weights is a patch, which
// is added to the output. Computed in double.

#include <algorithm>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reference_gemm.h"
#include "ops/nn/convolution.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/shapes/window.h"

namespace pellucid {
namespace {

void infer_conv_transpose(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = inputs[0].type};
  const std::optional<ConvOperands> operands = check_conv_operands(node, inputs);
  if (!operands) return;

  const auto& [x, w, groups] = *operands;
  const Dim channels = merge_dims(x[1], w[0], "the channels of the input and of the weights");
  if (channels.is_number() && channels.number() % groups != 0) {
    fail(ErrorKind::kRuntime, "{} channels do not divide into {} groups", channels.number(),
         groups);
  }
  const Dim filters = merge_with_bias(w[1] * groups, inputs);

  const std::optional<Shape> kernel = to_numbers(kernel_dims(node, w));
  Dims dims =
      kernel ? transposed_output_dims(node, std::span(x).subspan(2), *kernel) : Dims(x.size() - 2);
  dims.insert(dims.begin(), {x[0], filters});
  outputs[0].dims = std::move(dims);
}

void add_patches(const Node& node, const Tensor& input, const Tensor& weights, int64_t output_plane,
                 std::span<double> y) {
  const std::vector<WindowAxis> window =
      transposed_window_of(node, spatial_shape(input), spatial_shape(weights));
  const int64_t input_plane = element_count(spatial_shape(input));
  const int64_t groups = group_count(node);
  // For one group.
  const int64_t channels = weights.shape()[0] / groups;
  const int64_t filters = weights.shape()[1];
  const int64_t patch_size = filters * element_count(spatial_shape(weights));
  const std::vector<double> x = to_doubles(input);
  const std::vector<double> w = to_doubles(weights);

  // A few pixels at a time, so that their patches stay small.
  const int64_t block = std::min<int64_t>(input_plane, 32);
  std::vector<std::vector<int64_t>> places(block);
  std::vector<double> pixels(block * channels);
  std::vector<double> patches(block * patch_size);
  for (int64_t first = 0; first < input_plane; first += block) {
    const int64_t count = std::min(block, input_plane - first);
    for (int64_t i = 0; i < count; ++i) places[i] = places_under(window, first + i);
    for (int64_t slice = 0; slice < input.shape()[0] * groups; ++slice) {
      for (int64_t c = 0; c < channels; ++c) {
        const double* from = &x[(slice * channels + c) * input_plane + first];
        for (int64_t i = 0; i < count; ++i) pixels[i * channels + c] = from[i];
      }
      std::ranges::fill(patches, 0);
      add_gemm(pixels.data(), &w[slice % groups * channels * patch_size], patches.data(),
               {.rows = count, .depth = channels, .columns = patch_size});
      const double* next = patches.data();
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t filter = 0; filter < filters; ++filter) {
          double* plane = &y[(slice * filters + filter) * output_plane];
          for (const int64_t place : places[i]) {
            if (place != kInPadding) plane[place] += *next;
            ++next;
          }
        }
      }
    }
  }
}

void run_conv_transpose(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t plane = element_count(spatial_shape(outputs[0]));
  std::vector<double> y(outputs[0].size());
  if (inputs.find(2) != nullptr) {
    const std::vector<double> bias = to_doubles(inputs[2]);
    for (int64_t i = 0; i * plane < std::ssize(y); ++i) {
      std::fill_n(&y[i * plane], plane, bias[i % bias.size()]);
    }
  }
  if (inputs[0].size() > 0) add_patches(node, inputs[0], inputs[1], plane, y);
  store_doubles(std::move(y), outputs[0]);
}

int64_t conv_transpose_flops(const Node& /*node*/, Inputs<Fact> inputs,
                             std::span<const Fact> /*outputs*/) {
  const Shape weights = inputs[1].shape();
  return saturating_product({2, size_of(inputs[0]), element_count(std::span(weights).subspan(1))});
}

}  // namespace

std::span<const Operator> conv_transpose_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "ConvTranspose",
       .revisions = {11, 22},
       .inputs = {2, 3},
       .attributes = {{"auto_pad", "NOTSET"},
                      {"dilations", AttributeType::kIntList},
                      {"group", 1},
                      {"kernel_shape", AttributeType::kIntList},
                      {"output_padding", AttributeType::kIntList},
                      {"output_shape", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList}},
       .traits = Trait::kGemm,
       .types = kReals,
       .infer = infer_conv_transpose,
       .reference = run_conv_transpose,
       .flops = conv_transpose_flops},
  };
  return kOperators;
}

}  // namespace pellucid
