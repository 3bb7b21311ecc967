// Elementwise mathematical functions of one input.

#include <array>
#include <cmath>
#include <utility>

#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

constexpr auto kSignedNumbers = kFloats + kSignedIntegers;

constexpr auto kAbs = []<typename T>(T x) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return std::cmp_less(x, 0) ? kNegate(x) : x;
  }
};
constexpr auto kSign = []<typename T>(T x) {
  return is_nan(x) ? x : static_cast<T>((T{0} < x) - (x < T{0}));
};
constexpr auto kNot = [](bool x) { return !x; };
constexpr auto kIsNan = [](auto x) { return is_nan(x); };

// The address of a standard function may not be taken.
double square_root(double x) { return std::sqrt(x); }
double exponential(double x) { return std::exp(x); }
double logarithm(double x) { return std::log(x); }
double reciprocal(double x) { return 1 / x; }
double round_down(double x) { return std::floor(x); }
double round_upward(double x) { return std::ceil(x); }
double round_half_to_even(double x) { return std::nearbyint(x); }
double sine(double x) { return std::sin(x); }
double cosine(double x) { return std::cos(x); }

/// Opset 9 allows integers too.
void run_erf(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<double> values = to_doubles(inputs[0]);
  for (double& value : values) value = std::erf(value);
  store_doubles(std::move(values), outputs[0]);
}

void infer_predicate(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kBool, .dims = inputs[0].dims};
}

Operator unary(std::string_view name, int since, TypeSet types, ReferenceKernel reference) {
  return elementwise(name, since, {}, types, same_as_input, reference);
}

}  // namespace

std::span<const Operator> unary_operators() {
  static const std::array kOperators = {
      unary("Abs", 1, kNumbers + kHalves, map_kernel<kNumbers, kAbs>),
      unary("Neg", 1, kSignedNumbers + kHalves, map_kernel<kSignedNumbers, kNegate>),
      unary("Sign", 9, kNumbers + kHalves, map_kernel<kNumbers, kSign>),
      unary("Sqrt", 1, kReals, real_kernel<square_root>),
      unary("Exp", 1, kReals, real_kernel<exponential>),
      unary("Log", 1, kReals, real_kernel<logarithm>),
      unary("Erf", 9, kNumbers + kHalves, run_erf),
      unary("Reciprocal", 1, kReals, real_kernel<reciprocal>),
      unary("Floor", 1, kReals, real_kernel<round_down>),
      unary("Ceil", 1, kReals, real_kernel<round_upward>),
      unary("Round", 11, kReals, real_kernel<round_half_to_even>),
      unary("Sin", 7, kReals, real_kernel<sine>),
      unary("Cos", 7, kReals, real_kernel<cosine>),
      unary("Not", 1, kBools, map_kernel<kBools, kNot>),
      elementwise("IsNaN", 9, {}, kReals, infer_predicate, map_kernel<kFloats, kIsNan>),
  };
  return kOperators;
}

}  // namespace pellucid
