// Products with quantized weights.

#include <array>

#include "core/convert.h"
#include "core/fail.h"
#include "core/shape.h"
#include "dialects/standard_forms.h"
#include "dialects/translation.h"

namespace pellucid::dialects {
namespace {

void write_conv(Builder& b) {
  const bool is_last = b.attributes().flag("channels_last");
  const int rank = is_last ? b.rank(b.input(3)) : 0;
  std::vector<Value> inputs = b.node().inputs;
  if (is_last) inputs[0] = channels_first(b, inputs[0], rank);
  const Value y = b.op("QLinearConv", std::move(inputs), convolution_attributes(b));
  b.set_output(0, is_last ? channels_last(b, y, rank) : y);
}

void write_gemm(Builder& b) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return b.attributes().flag(flag) ? transpose(b, b.input(index), {1, 0}) : b.input(index);
  };
  const Value left = operand(0, "transA");
  const Value right = operand(3, "transB");
  const Value factor =
      scale(b, b.op("Mul", {b.input(1), b.input(4)}), b.attributes().real("alpha", 1));
  Value y = integer_product(b, left, right, b.input(2), b.input(5), factor);
  if (b.node().has_input(6)) {
    y = add(b, y, b.op("Mul", {cast(b, b.input(6), ElementType::kFloat32), factor}));
  }
  if (b.node().has_input(7)) y = b.op("QuantizeLinear", {y, b.input(7), b.required_input(8)});
  b.set_output(0, y);
}

void write_integer_matmul(Builder& b) {
  const Value factor = b.op("Mul", {b.input(2), b.input(3)});
  const Value y = integer_product(b, b.input(0), b.input(1), b.input(4), b.input(5), factor);
  b.set_output(0, add(b, y, b.input(6)));
}

void write_dynamic_matmul(Builder& b) {
  const std::vector<Value> left = b.op_with_outputs(3, "DynamicQuantizeLinear", {b.input(0)});
  const Value factor = b.op("Mul", {left[1], b.input(2)});
  const Value y = integer_product(b, left[0], b.input(1), left[2], b.input(3), factor);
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

/// MatMulNBits' weights: for each column, blocks of levels that share a scale and a zero point.
class BlockWeights {
 public:
  explicit BlockWeights(const Builder& b)
      : rows_(b.attributes().required<int64_t>("K")),
        columns_(b.attributes().required<int64_t>("N")),
        bits_(b.attributes().integer("bits", 4)),
        block_(b.attributes().required<int64_t>("block_size")),
        levels_(b.constant_value(b.input(1))) {
    if (bits_ != 2 && bits_ != 4 && bits_ != 8) Builder::refuse(fmt::format("'bits' {}", bits_));
    if (rows_ < 1 || columns_ < 1 || block_ < 1 || block_ % 16 != 0) {
      fail(ErrorKind::kInvalidGraph,
           "'K' and 'N' must be positive, and 'block_size' a positive multiple of 16");
    }
    blocks_ = (rows_ - 1) / block_ + 1;
    require_size(levels_, {columns_, blocks_, block_ / 8 * bits_}, "weights");
    const Tensor& scales = b.constant_value(b.input(2));
    require_size(scales, {columns_, blocks_}, "scales");
    scales_ = to_doubles(scales);
    zeros_.assign(scales_.size(), 1 << (bits_ - 1));
    if (b.node().has_input(3)) read_zeros(b.constant_value(b.input(3)));
  }

  /// [K, N].
  Tensor dequantized() const {
    Tensor result(ElementType::kFloat32, {rows_, columns_});
    const std::span<float> weights = result.values<float>();
    const std::span<const uint8_t> levels = levels_.values<uint8_t>();
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < columns_; ++column) {
        const int64_t block = column * blocks_ + row / block_;
        const int level = unpack(levels, column * blocks_ * block_ + row);
        weights[row * columns_ + column] =
            static_cast<float>((level - zeros_[block]) * scales_[block]);
      }
    }
    return result;
  }

 private:
  static void require_size(const Tensor& tensor, const Shape& shape, std::string_view what) {
    if (tensor.size() == element_count(shape)) return;
    fail(ErrorKind::kInvalidGraph, "the {} must have shape {}, but have {}", what, to_string(shape),
         to_string(tensor.shape()));
  }

  /// The first of a byte's numbers is in its lowest bits.
  int unpack(std::span<const uint8_t> bytes, int64_t index) const {
    return (bytes[index * bits_ / 8] >> (index * bits_ % 8)) & ((1 << bits_) - 1);
  }

  void read_zeros(const Tensor& zeros) {
    if (zeros.type() != ElementType::kUint8) {
      require_size(zeros, {columns_, blocks_}, "zero points");
      zeros_ = to_doubles(zeros);
      return;
    }
    const int64_t bytes = ceil_div(blocks_ * bits_, 8);
    require_size(zeros, {columns_, bytes}, "zero points");
    for (int64_t i = 0; i < columns_ * blocks_; ++i) {
      zeros_[i] = unpack(zeros.values<uint8_t>().subspan(i / blocks_ * bytes), i % blocks_);
    }
  }

  int64_t rows_;
  int64_t columns_;
  int64_t bits_;
  int64_t block_;
  int64_t blocks_ = 0;
  Tensor levels_;
  std::vector<double> scales_;
  std::vector<double> zeros_;
};

void write_matmul_n_bits(Builder& b) {
  if (b.node().has_input(4)) Builder::refuse("the input 'g_idx'");
  const Value weights = b.constant(convert(BlockWeights(b).dequantized(), b.type(b.input(2))));
  b.set_output(0, add(b, b.op("MatMul", {b.input(0), weights}), b.input(5)));
}

constexpr std::array kTranslations = {
    Translation{"QLinearConv",
                write_conv,
                {8, 9},
                "auto_pad channels_last dilations group kernel_shape pads strides"},
    Translation{"QGemm", write_gemm, {6, 9}, "alpha transA transB"},
    Translation{"MatMulIntegerToFloat", write_integer_matmul, {4, 7}},
    Translation{"DynamicQuantizeMatMul", write_dynamic_matmul, {3, 5}},
    Translation{"DynamicQuantizeLSTM",
                write_lstm,
                {3, 12},
                "activation_alpha activation_beta activations clip direction hidden_size "
                "input_forget",
                3},
    Translation{"MatMulNBits", write_matmul_n_bits, {3, 6}, "K N accuracy_level bits block_size"},
};

}  // namespace

std::span<const Translation> quantized_product_translations() { return kTranslations; }

}  // namespace pellucid::dialects
