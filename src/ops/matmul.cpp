// Matrix products. Floats are computed in double and integers in int64.

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/matrix_product.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

constexpr Types<double, int64_t> kWideTypes;

Tensor widen(const Tensor& tensor) {
  const bool is_real = kReals.contains(tensor.type());
  return convert(tensor, is_real ? kElementTypeOf<double> : kElementTypeOf<int64_t>);
}

Tensor zeros(ElementType type, const Shape& shape) {
  Tensor result(type, shape);
  std::fill_n(result.data(), result.byte_size(), std::byte{0});
  return result;
}

/// The axes before those of the matrix or vector.
template <typename T>
std::span<const T> batch_of(const std::vector<T>& shape) {
  return std::span(shape).first(shape.size() - std::min<size_t>(shape.size(), 2));
}

/// Adds to `sums`, which is not empty, the product of `a` and `b` by the rules of MatMul.
void add_products(const Tensor& a, const Tensor& b, Tensor& sums) {
  const ProductSize size = {.rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1,
                            .depth = a.shape().back(),
                            .columns = b.rank() > 1 ? b.shape().back() : 1};
  const std::span<const int64_t> a_batch = batch_of(a.shape());
  const std::span<const int64_t> b_batch = batch_of(b.shape());
  const auto batch = std::span(sums.shape()).first(std::max(a_batch.size(), b_batch.size()));
  const Strides a_strides = broadcast_strides(a_batch, batch);
  const Strides b_strides = broadcast_strides(b_batch, batch);
  visit_type(kWideTypes, sums.type(), [&]<typename T>(T) {
    T* y = sums.values<T>().data();
    Shape index(batch.size(), 0);
    do {
      add_product(a.values<T>().data() + offset_of(index, a_strides) * size.rows * size.depth,
                  b.values<T>().data() + offset_of(index, b_strides) * size.depth * size.columns, y,
                  size);
      y += size.rows * size.columns;
    } while (next_index(index, batch));
  });
}

void infer_matmul(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  require_least_rank(inputs[0], 1, "A");
  require_least_rank(inputs[1], 1, "B");
  outputs[0] = {.type = inputs[0].type};
  if (!inputs[0].dims || !inputs[1].dims) return;
  const Dims& a = *inputs[0].dims;
  const Dims& b = *inputs[1].dims;
  merge_dims(a.back(), b[b.size() > 1 ? b.size() - 2 : 0], "the columns of A and the rows of B");
  Dims dims = broadcast_dims(batch_of(a), batch_of(b));
  if (a.size() > 1) dims.push_back(a[a.size() - 2]);
  if (b.size() > 1) dims.push_back(b.back());
  outputs[0].dims = std::move(dims);
}

void run_matmul(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (outputs[0].size() == 0) return;
  const Tensor a = widen(inputs[0]);
  Tensor sums = zeros(a.type(), outputs[0].shape());
  add_products(a, widen(inputs[1]), sums);
  convert_into(sums, outputs[0]);
}

int64_t matmul_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  return saturating_product({2, size_of(outputs[0]), inputs[0].shape().back()});
}

/// The rows and columns of a factor of Gemm, after the transposition that `flag` asks for.
Dims factor_dims(const Node& node, const Fact& factor, std::string_view flag) {
  Dims dims = factor.dims.value_or(Dims(2));
  if (attribute<bool>(node, flag)) std::swap(dims[0], dims[1]);
  return dims;
}

Tensor wide_factor(const Node& node, const Tensor& factor, std::string_view flag) {
  Tensor matrix = widen(factor);
  if (!attribute<bool>(node, flag)) return matrix;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Tensor transposed(matrix.type(), {columns, rows});
  visit_type(kWideTypes, matrix.type(), [&]<typename T>(T) {
    const T* from = matrix.values<T>().data();
    T* to = transposed.values<T>().data();
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) *to++ = from[row * columns + column];
    }
  });
  return transposed;
}

void infer_gemm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  require_rank(inputs[0], 2, "A");
  require_rank(inputs[1], 2, "B");
  const Dims a = factor_dims(node, inputs[0], "transA");
  const Dims b = factor_dims(node, inputs[1], "transB");
  merge_dims(a[1], b[0], "the columns of A and the rows of B");
  Dims dims = {a[0], b[1]};
  if (const Fact* c = inputs.find(2); c != nullptr && c->dims) {
    require_broadcasts_to(*c->dims, dims, "C");
  }
  outputs[0] = {.type = inputs[0].type, .dims = std::move(dims)};
}

void run_gemm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  if (y.size() == 0) return;
  const double alpha = attribute<float>(node, "alpha");
  const double beta = attribute<float>(node, "beta");
  const Tensor a = wide_factor(node, inputs[0], "transA");
  const Tensor b = wide_factor(node, inputs[1], "transB");
  // As in BLAS, a beta of 0 ignores C even where it is NaN.
  const Tensor* c = beta != 0 ? inputs.find(2) : nullptr;
  Tensor sums = zeros(a.type(), y.shape());

  // Without scaling, integers stay exact.
  if (alpha == 1 && (c == nullptr || beta == 1)) {
    if (c != nullptr) broadcast_into(widen(*c), sums);
    add_products(a, b, sums);
    convert_into(sums, y);
    return;
  }
  add_products(a, b, sums);
  // Unsigned sums must not be read as signed.
  std::vector<double> values =
      to_doubles(kReals.contains(y.type()) ? sums : convert(sums, y.type()));
  for (double& value : values) value *= alpha;
  if (c != nullptr) {
    const std::vector<double> addends = to_doubles(broadcast_to(*c, y.shape()));
    for (size_t i = 0; i < values.size(); ++i) values[i] += beta * addends[i];
  }
  store_doubles(std::move(values), y);
}

int64_t gemm_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const int64_t depth = factor_dims(node, inputs[0], "transA")[1].number();
  return saturating_product({2, size_of(outputs[0]), depth});
}

}  // namespace

std::span<const Operator> matmul_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "MatMul",
       .revisions = {9, 13},
       .inputs = {2, 2},
       .types = kReals | kWideIntegers,
       .infer = infer_matmul,
       .reference = run_matmul,
       .flops = matmul_flops},
      {.name = "Gemm",
       .revisions = {6, 7, 9, 11, 13, 29},
       .inputs = {2, 3},
       .attributes = {{"alpha", 1.0F},
                      {"beta", 1.0F},
                      AttributeSchema("broadcast", 0).before(7),
                      {"transA", 0},
                      {"transB", 0}},
       .types = kReals | kWideIntegers,
       .infer = infer_gemm,
       .reference = run_gemm,
       .flops = gemm_flops},
  };
  return kOperators;
}

}  // namespace pellucid
