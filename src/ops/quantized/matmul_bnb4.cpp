#include "ops/quantized/matmul_bnb4.h"

#include <bit>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"

namespace pellucid {
namespace {
namespace bnb4 {

using enum Bnb4Matrix::Input;

/// A sign, two bits of exponent and one of fraction, over the largest value, which is 12.
constexpr std::array<float, 16> kFp4 = {
    0.0F,  1.0F / 192,  2.0F / 3,  1.0F,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    -0.0F, -1.0F / 192, -2.0F / 3, -1.0F, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};

/// QLoRA's NormalFloat: quantiles of the normal distribution, scaled to [-1, 1].
constexpr std::array<float, 16> kNf4 = {-1.0F,         -0.696192801F, -0.525073051F, -0.394917488F,
                                        -0.284441382F, -0.184773430F, -0.091050036F, 0.0F,
                                        0.079580300F,  0.160930201F,  0.246112302F,  0.337915242F,
                                        0.440709829F,  0.562617004F,  0.722956836F,  1.0F};

void require_size(const Fact& fact, Dim size, std::string_view what) {
  if (fact.dims && product(*fact.dims).differs_from(size)) {
    fail(ErrorKind::kRuntime, "{} must have {} elements, but has shape {}", what, size.number(),
         to_string(*fact.dims));
  }
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Bnb4Matrix matrix = Bnb4Matrix::of(node);
  require_same_type_at(inputs, {kInput, kAbsmax});
  require_type(inputs[kCodes], kSetOf<ElementType::kUint8>, "B");
  const Dim last = Dim(matrix.depth) * matrix.columns - 1;
  require_size(inputs[kCodes], last / 2 + 1, "B");
  require_size(inputs[kAbsmax], last / matrix.block_size + 1, "absmax");
  require_least_rank(inputs[kInput], 1, "A");
  outputs[0] = {.type = inputs[kInput].type, .dims = inputs[kInput].dims};
  if (!outputs[0].dims) return;
  merge_dims(outputs[0].dims->back(), matrix.depth, "the columns of A and the rows of B");
  outputs[0].dims->back() = matrix.columns;
}

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Bnb4Matrix matrix = Bnb4Matrix::of(node);
  count_table(inputs[kInput].size() + inputs[kAbsmax].size(), sizeof(double));
  const std::vector<double> x = to_doubles(inputs[kInput]);
  std::vector<double> y(outputs[0].size());
  add_gemm(x.data(), matrix.reader(inputs[kCodes], inputs[kAbsmax]), y.data(),
           {std::ssize(x) / matrix.depth, matrix.depth, matrix.columns});
  store_doubles(std::move(y), outputs[0]);
}

int64_t flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  return saturating_product({2, size_of(inputs[kInput]), outputs[0].shape().back()});
}

}  // namespace bnb4
}  // namespace

Bnb4Matrix Bnb4Matrix::of(const Node& node) {
  const auto kind = attribute<int64_t>(node, "quant_type");
  Bnb4Matrix matrix{.depth = attribute<int64_t>(node, "K"),
                    .columns = attribute<int64_t>(node, "N"),
                    .block_size = attribute<int64_t>(node, "block_size"),
                    .is_transposed = attribute<bool>(node, "transB"),
                    .table = kind == 0 ? &bnb4::kFp4 : &bnb4::kNf4};
  if (kind != 0 && kind != 1) {
    fail(ErrorKind::kInvalidGraph, "'quant_type' must be 0 (FP4) or 1 (NF4), but is {}", kind);
  }
  if (matrix.depth < 1 || matrix.columns < 1) {
    fail(ErrorKind::kInvalidGraph, "'K' and 'N' must be positive");
  }
  if (matrix.block_size < 16 || !std::has_single_bit(static_cast<uint64_t>(matrix.block_size))) {
    fail(ErrorKind::kInvalidGraph, "'block_size' must be a power of two from 16 up, but is {}",
         matrix.block_size);
  }
  if (!matrix.is_transposed) std::swap(matrix.depth, matrix.columns);
  return matrix;
}

ColumnReader Bnb4Matrix::reader(const Tensor& codes, const Tensor& absmax) const {
  return [*this, codes, scales = to_doubles(absmax)](int64_t column) {
    const std::span<const uint8_t> bytes = codes.values<uint8_t>();
    const int block_bits = std::countr_zero(static_cast<uint64_t>(block_size));
    std::vector<double> weights(depth);
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t at = is_transposed ? column * depth + k : k * columns + column;
      // The high half of a byte comes first.
      const int code = at % 2 == 0 ? bytes[at / 2] >> 4 : bytes[at / 2] & 15;
      weights[k] = (*table)[code] * scales[at >> block_bits];
    }
    return weights;
  };
}

std::span<const Operator> matmul_bnb4_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "MatMulBnb4",
       .domain = kMicrosoftDomain,
       .inputs = {3, 3},
       .attributes = {{"K", AttributeType::kInt},
                      {"N", AttributeType::kInt},
                      {"block_size", AttributeType::kInt},
                      {"quant_type", AttributeType::kInt},
                      {"training_mode", 0},
                      {"transB", 1}},
       .types = kHalfTypes + Types<float>(),
       .infer = bnb4::infer,
       .reference = bnb4::run,
       .flops = bnb4::flops},
  };
  return kOperators;
}

}  // namespace pellucid
