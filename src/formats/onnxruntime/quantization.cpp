// Operators on quantized tensors, as DequantizeLinear, the operator on floats, and QuantizeLinear.

#include <array>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

/// The input `index`, which its scale and zero point follow.
Value real_input(Builder& b, size_t index) {
  return b.op("DequantizeLinear",
              {b.required_input(index), b.required_input(index + 1), b.input(index + 2)});
}

/// By the scale at input `index` and the zero point after it, whose default has the input's type.
Value quantize(Builder& b, const Value& y, size_t index) {
  const Value zero = b.node().has_input(index + 1) ? b.input(index + 1) : b.number(0, b.input(0));
  return b.op("QuantizeLinear", {y, b.required_input(index), zero});
}

/// The standard operator of "QLinearAdd" is "Add".
std::string_view float_operator(const Builder& b) {
  return std::string_view(b.node().op_type).substr(std::string_view("QLinear").size());
}

void write_unary(Builder& b) {
  b.set_output(0, quantize(b, b.op(float_operator(b), {real_input(b, 0)}, b.attributes()), 3));
}

void write_binary(Builder& b) {
  b.set_output(0, quantize(b, b.op(float_operator(b), {real_input(b, 0), real_input(b, 3)}), 6));
}

void write_where(Builder& b) {
  b.set_output(0, quantize(b, b.op("Where", {b.input(0), real_input(b, 1), real_input(b, 4)}), 7));
}

void write_concat(Builder& b) {
  std::vector<Value> parts;
  for (size_t i = 2; i < b.node().inputs.size(); i += 3) parts.push_back(real_input(b, i));
  b.set_output(0, quantize(b, b.op("Concat", std::move(parts), b.attributes()), 0));
}

void write_softmax(Builder& b) {
  // Before opset 13, Softmax takes all the axes from `axis` on together.
  const bool flattens = b.attributes().required<int64_t>("opset") < 13;
  int64_t axis = b.attributes().integer("axis", -1);
  if (b.opset() < 11) axis = normalize_axis(axis, b.rank(b.input(0)));
  if (flattens != (b.opset() < 13) && axis != -1 && axis != b.rank(b.input(0)) - 1) {
    Builder::refuse("an 'opset' in which Softmax differs from that of the model");
  }
  b.set_output(0, quantize(b, b.op("Softmax", {real_input(b, 0)}, {{"axis", axis}}), 3));
}

int rank_of_image(const Builder& b) {
  const std::vector<int64_t> window = b.attributes().integers("kernel_shape");
  return window.empty() ? b.rank(b.input(0)) : static_cast<int>(window.size()) + 2;
}

void write_average_pool(Builder& b) {
  const bool is_last = b.attributes().flag("channels_last");
  const int rank = is_last ? rank_of_image(b) : 0;
  const Value x =
      b.op("DequantizeLinear",
           {is_last ? channels_first(b, b.input(0), rank) : b.input(0), b.input(1), b.input(2)});
  const Value y = quantize(b, pool(b, float_operator(b), x), 3);
  b.set_output(0, is_last ? channels_last(b, y, rank) : y);
}

void write_max_pool(Builder& b) {
  const int rank = rank_of_image(b);
  const Value x = channels_first(b, b.input(0), rank);
  // MaxPool takes integers since opset 12.
  const Value y = pool(b, "MaxPool", b.opset() < 12 ? cast(b, x, ElementType::kFloat32) : x);
  b.set_output(0, channels_last(b, b.opset() < 12 ? cast(b, y, b.type(x)) : y, rank));
}

// ONNX Runtime's own QuantizeLinear and DequantizeLinear have, in any opset, the types and the
// axis that the standard ones gained later. Before that they are arithmetic.

bool has_axis(const Builder& b) {
  const Fact& scale = b.fact(b.input(1));
  return !scale.dims || !product(*scale.dims).same_as(1);
}

bool is_standard(const Builder& b, ElementType quantized) {
  if (b.opset() >= 21) return true;
  if (kNarrowTypes.contains(quantized)) b.require_opset(21, name_of(quantized));
  const bool is_float32 = b.type(b.input(1)) == ElementType::kFloat32;
  return bits_of(quantized) != 16 && b.opset() >= (!is_float32 ? 19 : has_axis(b) ? 13 : 10);
}

Value as_standard(Builder& b, std::vector<Value> inputs) {
  return b.op(b.node().op_type, std::move(inputs), b.opset() >= 13 ? b.attributes() : Attributes());
}

/// The scale or the zero point as float32, in a shape that broadcasts along the axis.
Value parameter(Builder& b, const Value& given) {
  std::vector<int64_t> shape;
  if (has_axis(b)) {
    const int rank = b.rank(b.input(0));
    shape.assign(rank - normalize_axis(b.attributes().integer("axis", 1), rank), 1);
    shape[0] = -1;
  }
  return reshape(b, cast(b, given, ElementType::kFloat32), shape);
}

/// The input `index`. Before opset 21 a 4-bit constant becomes bytes of the same values.
Value without_nibbles(Builder& b, size_t index) {
  if (!b.node().has_input(index) || b.opset() >= 21) return b.input(index);
  const Fact& fact = b.fact(b.input(index));
  const bool is_nibbles = fact.type == ElementType::kInt4 || fact.type == ElementType::kUint4;
  if (!is_nibbles || !fact.value) return b.input(index);
  return b.constant(convert(*fact.value, ElementType::kInt8));
}

void write_dequantize(Builder& b) {
  const Value levels = without_nibbles(b, 0);
  const Value zero = without_nibbles(b, 2);
  if (is_standard(b, b.type(levels))) {
    return b.set_output(0, as_standard(b, {levels, b.input(1), zero}));
  }
  Value x = cast(b, levels, ElementType::kFloat32);
  if (!zero.empty()) x = b.op("Sub", {x, parameter(b, zero)});
  b.set_output(0, cast(b, b.op("Mul", {x, parameter(b, b.input(1))}), b.type(b.input(1))));
}

void write_quantize(Builder& b) {
  const ElementType type = b.node().has_input(2) ? b.type(b.input(2)) : ElementType::kUint8;
  if (is_standard(b, type)) return b.set_output(0, as_standard(b, b.node().inputs));
  if (bits_of(type) > 16) Builder::refuse(fmt::format("a zero point of {}", name_of(type)));
  const Value x = cast(b, b.input(0), ElementType::kFloat32);
  Value y = b.op("Round", {b.op("Div", {x, parameter(b, b.input(1))})});
  if (b.node().has_input(2)) y = add(b, y, parameter(b, b.input(2)));
  const auto levels = static_cast<float>(1 << bits_of(type));
  const float least = kSignedIntegers.kSet.contains(type) ? -levels / 2 : 0;
  b.set_output(0, cast(b, clip(b, y, least, least + levels - 1), type));
}

constexpr std::array kQuantizations = {
    Translation{"QLinearAdd", write_binary, {2, 8}},
    Translation{"QLinearMul", write_binary, {2, 8}},
    Translation{"QLinearSigmoid", write_unary, {2, 5}},
    Translation{"QLinearLeakyRelu", write_unary, {2, 5}, "alpha"},
    Translation{"QLinearSoftmax", write_softmax, {2, 5}, "axis opset"},
    Translation{"QLinearWhere", write_where, {9, 9}},
    Translation{"QLinearConcat", write_concat, {5, Arity::kAny}, "axis"},
    Translation{"QLinearGlobalAveragePool", write_average_pool, {2, 5}, "channels_last"},
    Translation{"QLinearAveragePool",
                write_average_pool,
                {2, 5},
                "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    Translation{"NhwcMaxPool",
                write_max_pool,
                {1, 1},
                "auto_pad ceil_mode dilations kernel_shape pads strides"},
    Translation{"QuantizeLinear", write_quantize, {2, 3}, "axis"},
    Translation{"DequantizeLinear", write_dequantize, {2, 3}, "axis"},
};

}  // namespace

std::span<const Translation> quantization_translations() { return kQuantizations; }

}  // namespace pellucid::dialects
