// Matrix products. Floats are computed in double and integers in int64.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ops/math/arithmetic.h"
#include "ops/math/reference_gemm.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"
#include "ops/tensor/indexed_blocks.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

Tensor widen(const Tensor& tensor) {
  const bool is_real = kReals.contains(tensor.type());
  return convert(tensor, is_real ? kElementTypeOf<double> : kElementTypeOf<int64_t>);
}

/// The axes before those of the matrix or vector.
template <typename T>
std::span<const T> batch_of(const std::vector<T>& shape) {
  return std::span(shape).first(shape.size() - std::min<size_t>(shape.size(), 2));
}

/// Adds to `sums`, which is not empty, the product of `a` and `b` by the rules of MatMul.
void add_gemms(const Tensor& a, const Tensor& b, Tensor& sums) {
  const GemmSize size = {.rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1,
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
      add_gemm(a.values<T>().data() + offset_of(index, a_strides) * size.rows * size.depth,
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
  add_gemms(a, widen(inputs[1]), sums);
  convert_into(sums, outputs[0]);
}

int64_t matmul_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  return saturating_product({2, size_of(outputs[0]), inputs[0].shape().back()});
}

/// The dims of a factor, whose last two axes `flag` may swap.
Dims factor_dims(const Node& node, Dims dims, std::string_view flag) {
  if (dims.size() > 1 && attribute<bool>(node, flag)) std::swap(dims.end()[-2], dims.back());
  return dims;
}

Tensor wide_factor(const Node& node, const Tensor& factor, std::string_view flag) {
  if (factor.rank() == 1 || !attribute<bool>(node, flag)) return widen(factor);
  Shape shape = factor.shape();
  Strides strides = row_major_strides(shape);
  std::swap(shape.end()[-2], shape.back());
  std::swap(strides.end()[-2], strides.back());
  Tensor transposed(factor.type(), shape);
  if (factor.size() > 0) copy_strided(factor, 0, shape, strides, transposed);
  return widen(transposed);
}

void infer_gemm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  const bool takes_any_rank = node.opset >= 29;
  if (!takes_any_rank) require_rank(inputs[0], 2, "A");
  require_least_rank(inputs[0], 1, "A");
  const Dims b = factor_dims(node, dims_of_rank(&inputs[1], 2, "B"), "transB");
  outputs[0] = {.type = inputs[0].type};
  if (takes_any_rank && !inputs[0].dims) return;
  Dims dims = factor_dims(node, inputs[0].dims.value_or(Dims(2)), "transA");
  merge_dims(dims.back(), b[0], "the columns of A and the rows of B");
  dims.back() = b[1];
  if (const Fact* c = inputs.find(2); c != nullptr && c->dims) {
    require_broadcasts_to(*c->dims, dims, "C");
  }
  outputs[0].dims = std::move(dims);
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
    add_gemms(a, b, sums);
    convert_into(sums, y);
    return;
  }
  add_gemms(a, b, sums);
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
  const int64_t depth = factor_dims(node, inputs[0].dims.value(), "transA").back().number();
  return saturating_product({2, size_of(outputs[0]), depth});
}

namespace grouped {

enum Input : size_t { kTokens, kWeights, kGroups, kBias };

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type_at(inputs, {kTokens, kWeights, kBias});
  require_type(inputs[kGroups], kIndexTypes, "group_indices");
  const Dims x = dims_of_rank(&inputs[kTokens], 2, "the input");
  const Dims w = factor_dims(node, dims_of_rank(&inputs[kWeights], 3, "the weights"), "transB");
  const Dims groups = dims_of_rank(&inputs[kGroups], 2, "group_indices");
  merge_dims(x[1], w[1], "the columns of the input and the rows of the weights");
  require_dims(inputs.find(kBias), {w[0], w[2]}, "the bias");
  const Dim tokens = merge_dims(x[0], groups[0], "the rows of the input and of group_indices");
  outputs[0] = {.type = inputs[kTokens].type, .dims = Dims{tokens, groups[1], w[2]}};
}

/// Goes group by group, so that only the weights that are chosen are read, and each once.
void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& weights = inputs[kWeights];
  const int64_t count = weights.shape()[0];
  const std::vector<int64_t> groups = to_integers(inputs[kGroups]);
  std::map<int64_t, std::vector<int64_t>> choosers;
  for (int64_t row = 0; row < std::ssize(groups); ++row) {
    if (groups[row] < 0 || groups[row] >= count) fail_index(groups[row], count);
    choosers[groups[row]].push_back(row);
  }

  const int64_t choices = outputs[0].shape()[1];
  const GemmSize size{1, inputs[kTokens].shape()[1], outputs[0].shape()[2]};
  const std::vector<double> x = to_doubles(inputs[kTokens]);
  const std::vector<double> bias = values_or_zeros(inputs.find(kBias), 0);
  std::vector<double> y(outputs[0].size());
  Tensor matrix(weights.type(), {weights.shape()[1], weights.shape()[2]});
  for (const auto& [group, rows] : choosers) {
    copy_elements(weights, group * matrix.size(), matrix, 0, matrix.size());
    const Tensor factor = wide_factor(node, matrix, "transB");
    for (const int64_t row : rows) {
      double* sums = &y[row * size.columns];
      if (!bias.empty()) std::copy_n(&bias[group * size.columns], size.columns, sums);
      add_gemm(x.data() + row / choices * size.depth, factor.values<double>().data(), sums, size);
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

}  // namespace grouped

}  // namespace

std::span<const Operator> matmul_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "MatMul",
       .revisions = {9, 13},
       .inputs = {2, 2},
       .traits = Trait::kGemm,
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
       .traits = Trait::kGemm,
       .types = kReals | kWideIntegers,
       .infer = infer_gemm,
       .reference = run_gemm,
       .flops = gemm_flops},
      {.name = "GroupedMatMul",
       .since = 29,
       .inputs = {3, 4},
       .attributes = {{"transB", 0}},
       .types = kReals,
       .infer = grouped::infer,
       .reference = grouped::run,
       .flops = matmul_flops},
  };
  return kOperators;
}

}  // namespace pellucid
