// Running sums, products and logarithms of sums along an axis. Floats accumulate in double.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

int axis_from(const Tensor& axis, int rank) { return normalize_axis(to_integers(axis)[0], rank); }

void infer_cumulative(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_least_rank(inputs[0], 1, "the input");
  require_type(inputs[1], kIndexTypes, "the axis");
  require_one_element(inputs[1], "the axis");
  if (inputs[0].dims && inputs[1].value) axis_from(*inputs[1].value, inputs[0].rank());
  same_as_input(node, inputs, outputs);
}

template <const auto& kCombine, int kIdentity>
void run_cumulative(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const AroundAxis around = around_axis(x.shape(), axis_from(inputs[1], x.rank()));
  const bool exclusive = attribute<bool>(node, "exclusive");
  const bool reverse = attribute<bool>(node, "reverse");
  visit_type(kFloats + kWideIntegers, x.type(), [&]<typename T>(T) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    const T* from = x.values<T>().data();
    T* to = outputs[0].values<T>().data();
    const auto advance = [&](Total& total, int64_t i) {
      const Total before = total;
      total = kCombine(total, static_cast<Total>(from[i]));
      to[i] = static_cast<T>(exclusive ? before : total);
    };
    const int64_t stride = reverse ? -around.inner : around.inner;
    std::vector<Total> totals(around.inner);
    for (int64_t block = 0; block < around.outer; ++block) {
      const int64_t first = (block * around.size + (reverse ? around.size - 1 : 0)) * around.inner;
      if (around.inner == 1) {
        // A single total stays in a register.
        Total total{kIdentity};
        for (int64_t step = 0; step < around.size; ++step) advance(total, first + step * stride);
        continue;
      }
      std::ranges::fill(totals, Total{kIdentity});
      for (int64_t step = 0; step < around.size; ++step) {
        for (int64_t i = 0; i < around.inner; ++i) advance(totals[i], first + step * stride + i);
      }
    }
  });
}

/// log(exp(a) + exp(b)), without overflow.
double add_logarithms(double a, double b) {
  const double most = kMaximum(a, b);
  return std::isfinite(most) ? most + std::log1p(std::exp(std::min(a, b) - most)) : most;
}

int axis_of(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

void infer_log_sums(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_least_rank(inputs[0], 1, "the input");
  if (inputs[0].dims) axis_of(node, inputs[0].rank());
  same_as_input(node, inputs, outputs);
}

void run_log_sums(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto [outer, size, inner] = around_axis(inputs[0].shape(), axis_of(node, inputs[0].rank()));
  std::vector<double> values = to_doubles(inputs[0]);
  for (int64_t block = 0; block < outer; ++block) {
    double* y = &values[block * size * inner];
    for (int64_t i = inner; i < size * inner; ++i) y[i] = add_logarithms(y[i - inner], y[i]);
  }
  store_doubles(std::move(values), outputs[0]);
}

Operator cumulative(std::string_view name, int since, ReferenceKernel reference) {
  return {.name = name,
          .since = since,
          .inputs = {2, 2},
          .attributes = {{"exclusive", 0}, {"reverse", 0}},
          .types = kReals | kWideIntegers,
          .infer = infer_cumulative,
          .reference = reference,
          .flops = per_input_element,
          .computes_in_float32 = true};
}

}  // namespace

std::span<const Operator> cumulative_operators() {
  static const std::vector<Operator> kOperators = {
      cumulative("CumSum", 11, run_cumulative<kAdd, 0>).revised_in({14}).with(Trait::kSumsElements),
      cumulative("CumProd", 26, run_cumulative<kMultiply, 1>),
      {.name = "LogCumSumExp",
       .since = 29,
       .attributes = {{"axis", 0}},
       .types = kReals,
       .infer = infer_log_sums,
       .reference = run_log_sums,
       .flops = per_output_element<5>},
  };
  return kOperators;
}

}  // namespace pellucid
