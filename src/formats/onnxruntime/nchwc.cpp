// The operators on images whose channels are in blocks. BlockedValues says how many channels the
// plain form of each image has.

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "formats/onnxruntime/blocked_values.h"
#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

constexpr int kRank = 4;
constexpr int64_t kLargestBlock = 16;

Value append_zero_channels(Builder& b, const Value& x, int64_t count) {
  const std::vector<int64_t> pads = {0, 0, 0, 0, 0, count, 0, 0};
  return b.opset() < 11 ? b.op("Pad", {x}, {{"pads", pads}}) : b.op("Pad", {x, b.integers(pads)});
}

void write_reorder_input(Builder& b) {
  const Value& blocked = b.node().outputs[0];
  Value x = b.input(0);
  if (b.attributes().flag("channels_last")) x = channels_first(b, x, kRank);
  const Dim present = b.size(x, 1);
  int64_t needed = b.blocked().channels(blocked).needed;
  if (!present.is_number()) {
    if (needed == BlockedValues::kAll) Builder::refuse("an unknown number of channels");
    return b.set_output(0, slice(b, append_zero_channels(b, x, kLargestBlock), 1, 0, needed));
  }
  const int64_t count = present.number();
  b.blocked().note_true_channels(blocked, count);
  if (needed == BlockedValues::kAll) {
    needed = count % kLargestBlock == 0 ? count : round_up(count, b.blocked().block_size());
  }
  if (needed > count) x = append_zero_channels(b, x, needed - count);
  if (needed < count) x = slice(b, x, 1, 0, needed);
  b.set_output(0, x);
}

void write_reorder_output(Builder& b) {
  const int64_t count = b.attributes().required<int64_t>("channels");
  Value x = b.input(0);
  b.blocked().note_true_channels(x, count);
  if (b.blocked().channels(x).needed != count && !b.size(x, 1).same_as(count)) {
    x = slice(b, x, 1, 0, count);
  }
  b.set_output(0, b.attributes().flag("channels_last") ? channels_last(b, x, kRank) : x);
}

void write_blocked_conv(Builder& b) {
  const BlockedFilter filter = b.blocked().filter_of(b.node());
  const Value x = b.input(0);
  const int64_t outputs = b.blocked().channels(b.node().outputs[0]).needed;
  const bool is_dense = filter.groups() == 1 && b.blocked().contains(x);
  const int64_t inputs = is_dense ? b.blocked().channels(x).needed : filter.inputs();

  Attributes attributes = convolution_attributes(b);
  if (filter.is_depthwise()) attributes.set("group", outputs);
  Value bias = b.input(2);
  if (!bias.empty() && outputs < filter.outputs()) bias = slice(b, bias, 0, 0, outputs);
  const Value y =
      b.op("Conv", {x, b.constant(filter.plain(outputs, inputs)), bias}, std::move(attributes));
  b.set_output(0, activate(b, add(b, y, b.input(3))));
}

void write_pool(Builder& b) { b.set_output(0, pool(b, b.node().op_type, b.input(0))); }

void write_upsample(Builder& b) {
  const auto& factors = b.attributes().required<std::vector<int64_t>>("scales");
  if (factors.size() != kRank || factors[0] != 1 || factors[1] != 1) {
    fail(ErrorKind::kInvalidGraph, "'scales' must be [1, 1, h, w], not {}", to_string(factors));
  }
  const std::vector<float> scales(factors.begin(), factors.end());
  const std::string mapping = b.attributes().text("coordinate_transformation_mode", "asymmetric");
  if (mapping != "asymmetric") b.require_opset(11, "'coordinate_transformation_mode'");

  const Value x = b.input(0);
  Attributes attributes = b.attributes({"mode"});
  if (b.opset() < 9) {
    attributes.set("scales", scales);
    return b.set_output(0, b.op("Upsample", {x}, std::move(attributes)));
  }
  const Value listed = b.constant(Tensor::of({kRank}, scales));
  if (b.opset() < 11) {
    return b.set_output(
        0, b.op(b.opset() == 9 ? "Upsample" : "Resize", {x, listed}, std::move(attributes)));
  }
  attributes.set("coordinate_transformation_mode", mapping);
  attributes.set("nearest_mode", std::string("floor"));
  const Value no_region = b.opset() < 13 ? b.constant(Tensor(ElementType::kFloat32, {0})) : "";
  b.set_output(0, b.op("Resize", {x, no_region, listed}, std::move(attributes)));
}

constexpr Translation nchwc(std::string_view name, void (*write)(Builder&),
                            std::string_view attributes = "", Arity inputs = {}) {
  return {name, write, inputs, attributes, 1, kNchwcDomain};
}

constexpr std::array kBlockedOperators = {
    nchwc("ReorderInput", write_reorder_input, "channels_last"),
    nchwc("ReorderOutput", write_reorder_output, "channels channels_last"),
    nchwc("Conv", write_blocked_conv,
          "activation activation_params auto_pad dilations group kernel_shape pads strides",
          {2, 4}),
    nchwc("MaxPool", write_pool,
          "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"),
    nchwc("AveragePool", write_pool,
          "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"),
    nchwc("GlobalMaxPool", write_pool),
    nchwc("GlobalAveragePool", write_pool),
    nchwc("Upsample", write_upsample, "coordinate_transformation_mode mode scales"),
};

}  // namespace

std::span<const Translation> nchwc_translations() { return kBlockedOperators; }

}  // namespace pellucid::dialects
