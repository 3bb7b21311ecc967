#include "tools/verify/bounds/fast_bounds.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "ops/schema/attribute_schema.h"
#include "ops/schema/traits.h"
#include "tools/verify/bounds/sensitivity.h"
#include "tools/verify/graph_values.h"

namespace pellucid {
namespace {

/// In int16 a row or column has a norm of at least this many levels, in slices of at most so many
/// terms.
constexpr double kLeastLevels = 32'700;
constexpr double kMostSlicedTerms = 512;
/// Scales stay normal floats, so smaller factors and results have the error that this would.
constexpr double kSmallestScaled = 1e-28;
/// Of the terms' magnitudes, for rounding both factors and the short sums to float16.
constexpr double kFloat16Share = 0x1p-8;
/// Of attention's queries and results, where the two products are not seen apart.
constexpr double kAttentionShare = 0x1p-9;

/// What an axis of a product's second factor counts.
enum class Role { kMatrices, kDepth, kColumns };

struct FactorAxes {
  Shape shape;
  std::vector<Role> roles;

  int64_t count(Role role) const {
    int64_t product = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      product *= roles[axis] == role ? shape[axis] : 1;
    return product;
  }

  /// In the place of each value, the sum of all that differ from it only along axes of this role.
  std::vector<double> sums_along(Role role, std::vector<double> values) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (roles[axis] != role) continue;
      const int64_t inner = element_count(std::span(shape).subspan(axis + 1));
      std::vector<double> sums(inner);
      for (auto block = values.begin(); block != values.end(); block += shape[axis] * inner) {
        std::ranges::fill(sums, 0);
        for (int64_t at = 0; at < shape[axis] * inner; at += inner) {
          for (int64_t i = 0; i < inner; ++i) sums[i] += block[at + i];
        }
        for (int64_t at = 0; at < shape[axis] * inner; at += inner)
          std::ranges::copy(sums, block + at);
      }
    }
    return values;
  }
};

std::vector<Role> einsum_roles(std::string equation, size_t rank) {
  std::erase(equation, ' ');
  const size_t comma = equation.find(',');
  const size_t arrow = std::min(equation.find('-'), equation.size());
  std::string labels = equation.substr(comma + 1, arrow - comma - 1);
  if (const size_t dots = labels.find("..."); dots != std::string::npos) {
    labels.replace(dots, 3, rank + 3 - labels.size(), '.');
  }
  std::vector<Role> roles;
  for (const char label : labels) {
    const bool is_kept = label == '.' || equation.find(label, arrow) != std::string::npos;
    roles.push_back(equation.find(label) > comma ? Role::kColumns
                    : is_kept                    ? Role::kMatrices
                                                 : Role::kDepth);
  }
  return roles;
}

FactorAxes axes_of(const Node& node, const Shape& shape) {
  using enum Role;
  if (node.is("Einsum")) {
    return {shape, einsum_roles(attribute<std::string>(node, "equation"), shape.size())};
  }
  if (node.is("Conv") || node.is("ConvTranspose")) {
    const auto groups = attribute<int64_t>(node, "group");
    const bool filters_first = node.is("Conv");
    return {
        {groups, shape[0] / groups, shape[1], element_count(std::span(shape).subspan(2))},
        {kMatrices, filters_first ? kColumns : kDepth, filters_first ? kDepth : kColumns, kDepth}};
  }
  if (shape.size() == 1) return {shape, {kDepth}};
  if (node.is("Gemm") && attribute<bool>(node, "transB")) return {shape, {kColumns, kDepth}};
  const int64_t depth = shape.end()[-2];
  return {{element_count(shape) / depth / shape.back(), depth, shape.back()},
          {kMatrices, kDepth, kColumns}};
}

std::vector<double> quotients(std::vector<double> values, const std::vector<double>& divisors) {
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = divisors[i] == 0 ? 0 : values[i] / divisors[i];
  return values;
}

/// Times the squares of a row x, and summed, these give |x e|^2 |w / e|^2 for each column w, where
/// e is any of the equalizers that kernels use: 1, or the size of each row of weights, as they are
/// or with their columns' norms made equal.
std::vector<double> norm_weights(const FactorAxes& axes, const std::vector<double>& squares) {
  const std::vector<double> norms = axes.sums_along(Role::kDepth, squares);
  std::vector<double> largest = norms;
  for (const std::vector<double>& sizes : {squares, quotients(squares, norms)}) {
    const std::vector<double> equalizers = axes.sums_along(Role::kColumns, sizes);
    const std::vector<double> rest = axes.sums_along(Role::kDepth, quotients(squares, equalizers));
    for (size_t i = 0; i < largest.size(); ++i)
      largest[i] = std::max(largest[i], equalizers[i] * rest[i]);
  }
  return largest;
}

std::vector<double> squares_of(const Tensor& tensor) {
  std::vector<double> values = to_doubles(tensor);
  for (double& value : values) value *= value;
  return values;
}

bool may_use_winograd(const Node& node, const Shape& filters) {
  return node.is("Conv") && attribute<int64_t>(node, "group") == 1 && filters.size() == 4 &&
         filters[2] == 3 && filters[3] == 3;
}

/// Winograd's method magnifies the rounding, and shares it among the windows of a tile, unless one
/// is much larger than another.
void share_within_tiles(const Shape& shape, std::vector<double>& norms) {
  constexpr int64_t kReach = 3;
  constexpr double kMostContrast = 8;
  constexpr double kMagnification = 2;
  Tensor nearby = Tensor::of(shape, norms);
  for (const auto& [down, across] :
       {std::pair(kReach, int64_t{0}), std::pair(int64_t{0}, kReach)}) {
    Node pool = plain_node("MaxPool", 1);
    pool.attributes.set("kernel_shape", std::vector{2 * down + 1, 2 * across + 1});
    pool.attributes.set("pads", std::vector{down, across, down, across});
    nearby = evaluate_with(pool, {nearby}).front();
  }
  const std::span<const double> largest = nearby.values<double>();
  for (size_t i = 0; i < norms.size(); ++i) {
    norms[i] = kMagnification * std::fmin(kMostContrast * norms[i], largest[i]);
  }
}

/// Rounding moves each element of a row by up to half a level, which meets the column's 1-norm, and
/// the reverse. By Cauchy-Schwarz, that and the float16 bound are multiples of the two 2-norms.
void bound_rounded_product(const Node& node, const Tensor& x, const Tensor& w,
                           Arithmetic arithmetic, Estimate& y) {
  if (w.size() == 0 || y.value.size() == 0) return;
  const FactorAxes axes = axes_of(node, w.shape());
  const bool is_depthwise = node.is("Conv") && w.shape()[1] == 1 && axes.count(Role::kColumns) == 1;
  if (is_depthwise && axes.count(Role::kMatrices) > 1) return;

  Node plain = node;
  plain.inputs.resize(2);
  if (node.is("Gemm")) plain.attributes.set("alpha", 1.0F);
  // A NaN or an infinity leaves the norm so, and nothing is then known of its row or column.
  const auto floored = [](const Shape& shape, std::vector<double> squares) {
    for (double& each : squares) each += kSmallestScaled * kSmallestScaled;
    return Tensor::of(shape, squares);
  };
  std::vector<double> norms =
      to_doubles(evaluate_with(plain, {floored(x.shape(), squares_of(x)),
                                       floored(w.shape(), norm_weights(axes, squares_of(w)))})
                     .front());
  const auto terms = static_cast<double>(axes.count(Role::kDepth));
  double share = arithmetic == Arithmetic::kFloat16
                     ? kFloat16Share
                     : std::sqrt(std::min(terms, kMostSlicedTerms)) / kLeastLevels;
  if (node.is("Gemm")) share *= std::abs(attribute<float>(node, "alpha"));
  for (double& norm : norms) norm = share * std::sqrt(norm) + kSmallestScaled;
  if (may_use_winograd(node, w.shape())) share_within_tiles(y.value.shape(), norms);
  y.widen(norms);
}

}  // namespace

void bound_rounded_factors(const Node& node, Estimates inputs, Arithmetic arithmetic,
                           std::span<Estimate> outputs) {
  Estimate& y = outputs[0];
  if (has_trait(node, Trait::kGemm) && inputs.size() >= 2) {
    bound_rounded_product(node, inputs[0]->value, inputs[1]->value, arithmetic, y);
  } else if (node.op_type.ends_with("Attention")) {
    add_sensitivity(node, inputs, kAttentionShare / 4, outputs.first(1));
    y.widen_by(kAttentionShare, kAttentionShare * typical_magnitude(y.value));
  } else {
    return;
  }
  y.exact.clear();
  y.is_coarse = true;
}

}  // namespace pellucid
