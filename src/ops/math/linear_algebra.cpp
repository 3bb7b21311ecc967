// Determinants, inverses and identity matrices.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

void require_square_matrices(const Fact& x) {
  require_least_rank(x, 2, "the input");
  if (x.dims) merge_dims(x.dims->end()[-2], x.dims->back(), "the numbers of rows and columns");
}

/// Of the rows from `first` to `end`, the one whose element `k` has the largest magnitude.
double* best_pivot(double* first, const double* end, int64_t row_length, int64_t k) {
  double* largest = first;
  for (double* row = first + row_length; row != end; row += row_length) {
    if (std::abs(row[k]) > std::abs(largest[k])) largest = row;
  }
  return largest;
}

void infer_det(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  require_square_matrices(x);
  outputs[0].type = x.type;
  if (x.dims) outputs[0].dims = Dims(x.dims->begin(), x.dims->end() - 2);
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
    double* largest = best_pivot(pivot, end, size, k);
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

void infer_inverse(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_square_matrices(inputs[0]);
  same_as_input(node, inputs, outputs);
}

/// In place, by Gauss-Jordan elimination with partial pivoting. A pivot of zero leaves infinities
/// and NaN.
void invert(double* matrix, int64_t size) {
  double* const end = matrix + size * size;
  std::vector<int64_t> swapped_with(size);
  for (int64_t k = 0; k < size; ++k) {
    double* pivot = matrix + k * size;
    double* largest = best_pivot(pivot, end, size, k);
    swapped_with[k] = (largest - matrix) / size;
    if (largest != pivot) std::swap_ranges(pivot, pivot + size, largest);
    // Column k would become the identity's, so it holds the inverse's instead.
    const double divisor = std::exchange(pivot[k], 1);
    for (int64_t i = 0; i < size; ++i) pivot[i] /= divisor;
    for (double* row = matrix; row != end; row += size) {
      if (row == pivot) continue;
      const double factor = std::exchange(row[k], 0);
      for (int64_t i = 0; i < size; ++i) row[i] -= factor * pivot[i];
    }
  }
  // Swapping a matrix's rows swaps its inverse's columns.
  for (double* row = matrix; row != end; row += size) {
    for (int64_t k = size; k-- > 0;) std::swap(row[k], row[swapped_with[k]]);
  }
}

void run_inverse(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t size = inputs[0].shape().back();
  std::vector<double> matrices = to_doubles(inputs[0]);
  for (int64_t at = 0; at < std::ssize(matrices); at += size * size) invert(&matrices[at], size);
  store_doubles(std::move(matrices), outputs[0]);
}

int64_t inverse_flops(const Node& /*node*/, Inputs<Fact> inputs,
                      std::span<const Fact> /*outputs*/) {
  return saturating_product({2, size_of(inputs[0]), inputs[0].shape().back()});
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
      {.name = "Inverse",
       .domain = kMicrosoftDomain,
       .types = kReals,
       .infer = infer_inverse,
       .reference = run_inverse,
       .flops = inverse_flops},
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
