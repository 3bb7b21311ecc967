#pragma once

// Reads an int8 product in any of its spellings, with all that is fused with it.

#include <optional>
#include <string_view>

#include "cpu/bytes/byte_terms.h"
#include "cpu/matmul/epilogue.h"

namespace pellucid::cpu {

/// The names of a quantized tensor's parts; empty where there is none.
struct QuantizedNames {
  std::string_view values;
  std::string_view scale;
  std::string_view zero_point;
};

/// Adds int8 of the output's shape to the requantized product, which is `arithmetic.a`.
struct QuantizedSum {
  std::string_view addend;
  kernels::ByteSum arithmetic;
};

/// In the order in which they apply.
struct ProductTerms {
  /// The node with the GEMM's attributes and shape.
  const Node* gemm = nullptr;
  bool is_convolution = false;
  QuantizedNames a;
  QuantizedNames b;
  /// Int32, by channel, added to the sums.
  std::string_view offsets;
  /// In float32. Where the result is bytes, its residual has the output's shape.
  EpilogueTerms epilogue;
  /// Stands in for the epilogue's residual. It has the output's shape, and a constant scale and
  /// zero point.
  QuantizedNames residual;
  /// Named when the product is requantized. With a `sum` or a `table`, its values are never stored.
  QuantizedNames result;
  /// The QuantizeLinear that does so, which has a Grid. Null for QLinearConv and QLinearMatMul.
  const Node* quantize = nullptr;
  std::optional<QuantizedSum> sum;
  /// 256 bytes.
  const Tensor* table = nullptr;

  bool transposes_b() const { return gemm->is("Gemm") && attribute<bool>(*gemm, "transB"); }
};

/// For MatMulInteger, ConvInteger, QLinearMatMul, QLinearConv and the fused kinds made of them.
/// Nothing where an epilogue cannot express what is fused.
std::optional<ProductTerms> product_terms(const Node& node, const Target& target);

}  // namespace pellucid::cpu
