// Products with quantized weights.

#include <array>

#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

void write_quantized_conv(Builder& b) {
  const bool is_last = b.attributes().flag("channels_last");
  const int rank = is_last ? b.rank(b.input(3)) : 0;
  std::vector<Value> inputs = b.node().inputs;
  if (is_last) inputs[0] = channels_first(b, inputs[0], rank);
  const Value y = b.op("QLinearConv", std::move(inputs), convolution_attributes(b));
  b.set_output(0, is_last ? channels_last(b, y, rank) : y);
}

void write_quantized_gemm(Builder& b) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return b.attributes().flag(flag) ? transpose(b, b.input(index), {1, 0}) : b.input(index);
  };
  const Value left = operand(0, "transA");
  const Value right = operand(3, "transB");
  const Value factor =
      scale(b, b.op("Mul", {b.input(1), b.input(4)}), b.attributes().real("alpha", 1));
  Value y = integer_gemm(b, left, right, b.input(2), b.input(5), factor);
  if (b.node().has_input(6)) {
    y = add(b, y, b.op("Mul", {cast(b, b.input(6), ElementType::kFloat32), factor}));
  }
  if (b.node().has_input(7)) y = b.op("QuantizeLinear", {y, b.input(7), b.required_input(8)});
  b.set_output(0, y);
}

void write_integer_matmul(Builder& b) {
  const Value factor = b.op("Mul", {b.input(2), b.input(3)});
  const Value y = integer_gemm(b, b.input(0), b.input(1), b.input(4), b.input(5), factor);
  b.set_output(0, add(b, y, b.input(6)));
}

void write_dynamic_matmul(Builder& b) {
  const std::vector<Value> left = b.op_with_outputs(3, "DynamicQuantizeLinear", {b.input(0)});
  const Value factor = b.op("Mul", {left[1], b.input(2)});
  const Value y = integer_gemm(b, left[0], b.input(1), left[2], b.input(3), factor);
  b.set_output(0, add(b, y, b.input(4)));
}

/// The standard LSTM has no integer form, so its input and state are not quantized.
void write_lstm(Builder& b) {
  // Weights are [directions, inputs, gates], with parameters for each direction or each gate.
  const auto weights = [&](size_t index, size_t scale_index) {
    const auto parameter = [&](size_t at) {
      return reshape(b, cast(b, b.required_input(at), ElementType::kFloat32), {0, -1, 1});
    };
    const Value levels = transpose(b, cast(b, b.input(index), ElementType::kFloat32), {0, 2, 1});
    return b.op("Mul", {b.op("Sub", {levels, parameter(scale_index + 1)}), parameter(scale_index)});
  };
  const std::vector<Value> outputs =
      b.op_with_outputs(3, "LSTM",
                        {b.input(0), weights(1, 8), weights(2, 10), b.input(3), b.input(4),
                         b.input(5), b.input(6), b.input(7)},
                        b.attributes());
  for (size_t i = 0; i < outputs.size(); ++i) b.set_output(i, outputs[i]);
}

constexpr std::array kQuantizedGemms = {
    Translation{"QLinearConv",
                write_quantized_conv,
                {8, 9},
                "auto_pad channels_last dilations group kernel_shape pads strides"},
    Translation{"QGemm", write_quantized_gemm, {6, 9}, "alpha transA transB"},
    Translation{"MatMulIntegerToFloat", write_integer_matmul, {4, 7}},
    Translation{"DynamicQuantizeMatMul", write_dynamic_matmul, {3, 5}},
    Translation{"DynamicQuantizeLSTM",
                write_lstm,
                {3, 12},
                "activation_alpha activation_beta activations clip direction hidden_size "
                "input_forget",
                3},
};

}  // namespace

std::span<const Translation> quantized_gemm_translations() { return kQuantizedGemms; }

}  // namespace pellucid::dialects
