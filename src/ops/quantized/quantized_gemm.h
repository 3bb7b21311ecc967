#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "graph/node.h"

namespace pellucid {

/// The positions among a node's inputs of a quantized tensor and of what gives it its meaning.
struct QuantizedInputs {
  static constexpr size_t kNone = static_cast<size_t>(-1);

  size_t values = kNone;
  size_t scale = kNone;
  size_t zero_point = kNone;
};

struct QuantizedGemmForm {
  std::string_view op_type;
  bool is_convolution = false;
  std::array<QuantizedInputs, 2> factors;
  QuantizedInputs result;
  size_t bias = QuantizedInputs::kNone;
};

/// For MatMulInteger, ConvInteger, QLinearMatMul and QLinearConv; null for any other node.
const QuantizedGemmForm* quantized_gemm_form(const Node& node);

}  // namespace pellucid
