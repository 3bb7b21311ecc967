// Determinants and identity matrices.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

void infer_det(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  require_least_rank(x, 2, "the input");
  outputs[0].type = x.type;
  if (!x.dims) return;
  merge_dims(x.dims->end()[-2], x.dims->back(), "the numbers of rows and columns");
  outputs[0].dims = Dims(x.dims->begin(), x.dims->end() - 2);
}

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  if (std::any_of(matrix, matrix + size * size, is_nan<double>)) return std::nan("");
  // The exponent is kept apart, as a product of pivots may leave the range and come back.
  double fraction = 1;
  int exponent = 0;
  double* const end = matrix + size * size;
  for (int64_t k = 0; k < size; ++k) {
    double* pivot = matrix + k * size;
    double* largest = pivot;
    for (double* row = pivot + size; row != end; row += size) {
      if (std::abs(row[k]) > std::abs(largest[k])) largest = row;
    }
    if (largest[k] == 0) return 0;
    if (largest != pivot) {
      std::swap_ranges(pivot + k, pivot + size, largest + k);
      fraction = -fraction;
    }
    int gained = 0;
    fraction = std::frexp(fraction * pivot[k], &gained);
    exponent += gained;
    for (double* row = pivot + size; row != end; row += size) {
      const double factor = row[k] / pivot[k];
      for (int64_t i = k + 1; i < size; ++i) row[i] -= factor * pivot[i];
    }
  }
  return std::ldexp(fraction, exponent);
}

void run_det(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t size = inputs[0].shape().back();
  std::vector<double> matrices = to_doubles(inputs[0]);
  std::vector<double> results(outputs[0].size());
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    results[i] = determinant(matrices.data() + i * size * size, size);
  }
  store_doubles(std::move(results), outputs[0]);
}

int64_t det_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  return saturating_product({2, size_of(inputs[0]), inputs[0].shape().back()}) / 3;
}

void infer_eye_like(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_rank(inputs[0], 2, "the input");
  const int64_t number = node.attributes.integer("dtype", static_cast<int64_t>(inputs[0].type));
  if (!is_element_type(number) || !kRunnableTypes.kSet.contains(static_cast<ElementType>(number))) {
    fail(ErrorKind::kInvalidGraph, "'dtype' must be a numeric type or bool, but is {}", number);
  }
  outputs[0] = {.type = static_cast<ElementType>(number), .dims = inputs[0].dims.value_or(Dims(2))};
}

void run_eye_like(const Node& node, Inputs<Tensor> /*inputs*/, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  const int64_t rows = y.shape()[0];
  const int64_t columns = y.shape()[1];
  const int64_t diagonal = std::clamp(attribute<int64_t>(node, "k"), -rows, columns);
  const Tensor one = scalar_of(y.type(), 1);
  const size_t width = one.byte_size();
  std::fill_n(y.data(), y.byte_size(), std::byte{0});
  for (int64_t row = std::max<int64_t>(0, -diagonal); row < std::min(rows, columns - diagonal);
       ++row) {
    std::copy_n(one.data(), width, y.data() + (row * columns + row + diagonal) * width);
  }
}

}  // namespace

std::span<const Operator> linear_algebra_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Det",
       .since = 11,
       .revisions = {22},
       .types = kReals,
       .infer = infer_det,
       .reference = run_det,
       .flops = det_flops},
      {.name = "EyeLike",
       .since = 9,
       .revisions = {22},
       .attributes = {type_attribute("dtype"), {"k", 0}},
       .infer = infer_eye_like,
       .reference = run_eye_like},
  };
  return kOperators;
}

}  // namespace pellucid
