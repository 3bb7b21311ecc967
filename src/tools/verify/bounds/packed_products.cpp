#include "tools/verify/bounds/packed_products.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/quantized/block_quantized.h"
#include "ops/quantized/matmul_bnb4.h"

namespace pellucid {
namespace {

/// For activations that are rounded to int8 by blocks. Equal ones round alike, but in a block with
/// any doubt the step may differ, and each element may then be off by half a step on either side.
void allow_other_levels(const Estimate& x, const Blocking& blocking, std::vector<double>& slack) {
  const std::vector<double> magnitudes = finite_magnitudes(x.value);
  for (int64_t row = 0; row < std::ssize(slack); row += blocking.depth) {
    for (int64_t k = 0; k < blocking.depth; k += blocking.block) {
      const int64_t end = row + std::min(blocking.depth, k + blocking.block);
      double largest = 0;
      bool is_certain = true;
      for (int64_t i = row + k; i < end; ++i) {
        largest = std::max(largest, magnitudes[i] + x.radius[i]);
        is_certain = is_certain && x.radius[i] == 0;
      }
      for (int64_t i = row + k; i < end && !is_certain; ++i) slack[i] += largest / INT8_MAX;
    }
  }
}

}  // namespace

bool is_packed_product(const Node& node) {
  return node.domain == kMicrosoftDomain &&
         (node.op_type == "MatMulNBits" || node.op_type == "MatMulBnb4");
}

void bound_packed_product(const Node& node, Estimates inputs, double tolerance, Estimate& result) {
  if (result.value.size() == 0) return;
  const Estimate& x = *inputs[0];
  std::vector<const Tensor*> tensors;
  for (const Estimate* input : inputs) tensors.push_back(input ? &input->value : nullptr);
  const Inputs<Tensor> given(tensors);

  std::vector<double> slack = finite_magnitudes(x.value);
  for (int64_t i = 0; i < std::ssize(slack); ++i) slack[i] = slack[i] * tolerance + x.radius_at(i);
  std::vector<double> radius(result.value.size());
  ColumnReader weights;
  if (node.op_type == "MatMulBnb4") {
    weights = Bnb4Matrix::of(node).reader(given[Bnb4Matrix::kCodes], given[Bnb4Matrix::kAbsmax]);
  } else {
    const Blocking blocking = matmul_nbits::blocking_of(node);
    weights = matmul_nbits::reader(blocking, given);
    if (matmul_nbits::rounds_activations(node) && !x.is_certain()) {
      allow_other_levels(x, blocking, slack);
      result.is_coarse = true;
    }
    if (const Tensor* bias = given.find(matmul_nbits::kBias)) {
      const std::vector<double> terms = finite_magnitudes(*bias);
      for (size_t i = 0; i < radius.size(); ++i) radius[i] = terms[i % terms.size()] * tolerance;
    }
  }
  const auto magnitudes = [&](int64_t column) {
    std::vector<double> values = weights(column);
    for (double& value : values) value = std::isfinite(value) ? std::abs(value) : 0;
    return values;
  };
  const int64_t depth = x.value.shape().back();
  add_gemm(slack.data(), magnitudes, radius.data(),
           {x.value.size() / depth, depth, result.value.shape().back()});
  result.widen(radius);
}

}  // namespace pellucid
