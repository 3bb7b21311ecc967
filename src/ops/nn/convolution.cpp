// Convolution of any spatial rank, as a product of the weights with gathered windows, in double.

#include "ops/nn/convolution.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reference_gemm.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/shapes/window.h"

namespace pellucid {
namespace {

void infer_conv(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = inputs[0].type};
  const std::optional<ConvOperands> operands = check_conv_operands(node, inputs);
  if (!operands) return;

  const auto& [x, w, groups] = *operands;
  merge_dims(x[1], w[1] * groups, "the channels of the input and of the weights");
  const Dim filters = merge_with_bias(w[0], inputs);
  if (filters.is_number() && filters.number() % groups != 0) {
    fail(ErrorKind::kRuntime, "{} filters do not divide into {} groups", filters.number(), groups);
  }

  const std::optional<Shape> kernel = to_numbers(kernel_dims(node, w));
  Dims dims =
      kernel ? window_output_dims(node, std::span(x).subspan(2), *kernel) : Dims(x.size() - 2);
  dims.insert(dims.begin(), {x[0], filters});
  outputs[0].dims = std::move(dims);
}

/// For each of `taps` kernel positions, and then for the `count` outputs from `first`: the place in
/// an input channel that is read, or kInPadding.
std::vector<int64_t> window_sources(std::span<const WindowAxis> window, int64_t taps, int64_t first,
                                    int64_t count) {
  const auto source_of = [&](int64_t tap, int64_t output) {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t i = window.size(); i-- > 0;) {
      const WindowAxis& axis = window[i];
      const int64_t at =
          output % axis.output * axis.stride - axis.pad_begin + tap % axis.kernel * axis.dilation;
      if (at < 0 || at >= axis.input) return kInPadding;
      source += at * stride;
      stride *= axis.input;
      output /= axis.output;
      tap /= axis.kernel;
    }
    return source;
  };
  std::vector<int64_t> sources;
  sources.reserve(taps * count);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0; i < count; ++i) sources.push_back(source_of(tap, first + i));
  }
  return sources;
}

void run_conv(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (outputs[0].size() == 0) return;
  const auto spatial = [](const Tensor& tensor) { return std::span(tensor.shape()).subspan(2); };
  const std::vector<WindowAxis> window = window_of(node, spatial(inputs[0]), spatial(inputs[1]));
  const int64_t input_plane = element_count(spatial(inputs[0]));
  const int64_t output_plane = element_count(spatial(outputs[0]));
  const int64_t groups = attribute<int64_t>(node, "group");
  const int64_t images = inputs[0].shape()[0];
  // For one group.
  const int64_t filters = inputs[1].shape()[0] / groups;
  const int64_t channels = inputs[1].shape()[1];
  const int64_t taps = channels > 0 ? element_count(spatial(inputs[1])) : 0;
  const int64_t depth = channels * taps;

  const std::vector<double> x = to_doubles(inputs[0]);
  const std::vector<double> w = to_doubles(inputs[1]);
  const std::vector<double> bias =
      inputs.find(2) ? to_doubles(inputs[2]) : std::vector<double>(groups * filters);
  std::vector<double> y(outputs[0].size());

  // A few outputs at a time, so that the gathered windows stay small.
  const int64_t block = std::min<int64_t>(output_plane, 128);
  std::vector<double> windows(depth * block);
  std::vector<double> sums(filters * block);
  for (int64_t first = 0; first < output_plane; first += block) {
    const int64_t count = std::min(block, output_plane - first);
    const std::vector<int64_t> sources = window_sources(window, taps, first, count);
    for (int64_t slice = 0; slice < images * groups; ++slice) {
      double* gathered = windows.data();
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double* plane = x.data() + (slice * channels + channel) * input_plane;
        for (const int64_t source : sources) *gathered++ = source == kInPadding ? 0 : plane[source];
      }
      const int64_t first_filter = slice % groups * filters;
      for (int64_t filter = 0; filter < filters; ++filter) {
        std::fill_n(&sums[filter * count], count, bias[first_filter + filter]);
      }
      add_gemm(w.data() + first_filter * depth, windows.data(), sums.data(),
               {.rows = filters, .depth = depth, .columns = count});
      for (int64_t filter = 0; filter < filters; ++filter) {
        std::copy_n(&sums[filter * count], count,
                    &y[(slice * filters + filter) * output_plane + first]);
      }
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

int64_t conv_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Shape weights = inputs[1].shape();
  return saturating_product({2, size_of(outputs[0]), element_count(std::span(weights).subspan(1))});
}

}  // namespace

std::optional<ConvOperands> check_conv_operands(const Node& node, Inputs<Fact> inputs) {
  require_same_type(inputs);
  require_least_rank(inputs[0], 3, "the input");
  require_least_rank(inputs[1], 3, "the weights");
  const int64_t groups = group_count(node);
  if (!inputs[0].dims && !inputs[1].dims) return std::nullopt;

  const int rank = inputs[inputs[0].dims ? 0 : 1].rank();
  require_rank(inputs[1], rank, "the weights");
  return ConvOperands{.input = inputs[0].dims.value_or(Dims(rank)),
                      .weights = inputs[1].dims.value_or(Dims(rank)),
                      .groups = groups};
}

Dim merge_with_bias(Dim filters, Inputs<Fact> inputs) {
  const Fact* bias = inputs.find(2);
  if (bias == nullptr || !bias->dims) return filters;
  require_rank(*bias, 1, "the bias");
  return merge_dims(filters, bias->dims->front(), "the numbers of filters and of biases");
}

std::span<const Operator> convolution_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Conv",
       .revisions = {11, 22},
       .inputs = {2, 3},
       .attributes = {{"auto_pad", "NOTSET"},
                      {"dilations", AttributeType::kIntList},
                      {"group", 1},
                      {"kernel_shape", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList}},
       .traits = Trait::kGemm,
       .types = kReals,
       .infer = infer_conv,
       .reference = run_conv,
       .flops = conv_flops},
  };
  return kOperators;
}

}  // namespace pellucid
