// Products with what ONNX Runtime fuses into them, and its forms of GELU.

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

void write_fused_conv(Builder& b) {
  const Value y = b.op("Conv", {b.input(0), b.input(1), b.input(2)}, convolution_attributes(b));
  b.set_output(0, activate(b, add(b, y, b.input(3))));
}

void write_fused_gemm(Builder& b) {
  const bool needs_bias = b.opset() < 11 && b.input(2).empty();
  const Value y =
      b.op("Gemm", {b.input(0), b.input(1), needs_bias ? b.number(0, b.input(1)) : b.input(2)},
           b.attributes({"alpha", "beta", "transA", "transB"}));
  b.set_output(0, activate(b, y));
}

/// `moves_batch` puts the first axis before the last; `swaps` then exchanges the last two.
Value operand(Builder& b, const Value& x, bool moves_batch, bool swaps) {
  if (!moves_batch && !swaps) return x;
  if (!moves_batch && !b.fact(x).dims) {
    return b.op("Einsum", {x}, {{"equation", std::string("...ij->...ji")}});
  }
  const int rank = b.rank(x);
  if (rank < 2) return x;
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swaps) std::swap(order[rank - 2], order[rank - 1]);
  return transpose(b, x, order);
}

void write_matmul(Builder& b) {
  const Attributes& given = b.attributes();
  const Value y =
      b.op("MatMul", {operand(b, b.input(0), given.flag("transBatchA"), given.flag("transA")),
                      operand(b, b.input(1), given.flag("transBatchB"), given.flag("transB"))});
  b.set_output(0, scale(b, y, given.real("alpha", 1)));
}

/// x (gate + 1) / 2.
Value gated(Builder& b, const Value& x, const Value& gate) {
  return scale(b, b.op("Mul", {x, b.op("Add", {gate, b.number(1, x)})}), 0.5);
}

constexpr int kGeluSince = 20;

void write_gelu(Builder& b) {
  const Value x = add(b, b.input(0), b.input(1));
  if (b.opset() >= kGeluSince) return b.set_output(0, b.op("Gelu", {x}));
  const Value gate = b.op("Erf", {b.op("Div", {x, b.number(std::numbers::sqrt2, x)})});
  b.set_output(0, gated(b, x, gate));
}

void write_fast_gelu(Builder& b) {
  const Value x = add(b, b.input(0), b.input(1));
  if (b.opset() >= kGeluSince) {
    return b.set_output(0, b.op("Gelu", {x}, {{"approximate", std::string("tanh")}}));
  }
  const Value cubic = add(b, x, scale(b, b.op("Pow", {x, b.number(3, x)}), 0.044715));
  const Value gate =
      b.op("Tanh", {scale(b, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  b.set_output(0, gated(b, x, gate));
}

void write_quick_gelu(Builder& b) {
  const Value x = b.input(0);
  const Value gate = b.op("Sigmoid", {scale(b, x, b.attributes().real("alpha", 1.702F))});
  b.set_output(0, b.op("Mul", {x, gate}));
}

constexpr std::array kFusions = {
    Translation{"FusedConv",
                write_fused_conv,
                {2, 4},
                "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    Translation{"FusedGemm",
                write_fused_gemm,
                {2, 3},
                "activation activation_alpha activation_beta activation_gamma alpha beta transA "
                "transB"},
    Translation{"FusedMatMul", write_matmul, {2, 2}, "alpha transA transB transBatchA transBatchB"},
    Translation{"TransposeMatMul", write_matmul, {2, 2}, "alpha transA transB"},
    Translation{"Gelu", write_gelu},
    Translation{"BiasGelu", write_gelu, {2, 2}},
    Translation{"FastGelu", write_fast_gelu, {1, 2}},
    Translation{"QuickGelu", write_quick_gelu, {1, 1}, "alpha"},
};

}  // namespace

std::span<const Translation> fusion_translations() { return kFusions; }

}  // namespace pellucid::dialects
