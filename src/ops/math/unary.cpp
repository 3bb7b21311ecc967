// Elementwise mathematical functions of one input.

#include <cmath>
#include <utility>
#include <vector>

#include "ops/math/elementwise.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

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

// The address of a standard function may not be taken.
double square_root(double x) { return std::sqrt(x); }
double exponential(double x) { return std::exp(x); }
double logarithm(double x) { return std::log(x); }
double exponential_less_one(double x) { return std::expm1(x); }
double logarithm_of_one_plus(double x) { return std::log1p(x); }
double reciprocal(double x) { return 1 / x; }
double round_down(double x) { return std::floor(x); }
double round_upward(double x) { return std::ceil(x); }
double round_half_to_even(double x) { return std::nearbyint(x); }
double sine(double x) { return std::sin(x); }
double cosine(double x) { return std::cos(x); }
double tangent(double x) { return std::tan(x); }
double arc_sine(double x) { return std::asin(x); }
double arc_cosine(double x) { return std::acos(x); }
double arc_tangent(double x) { return std::atan(x); }
double hyperbolic_sine(double x) { return std::sinh(x); }
double hyperbolic_cosine(double x) { return std::cosh(x); }
double area_sine(double x) { return std::asinh(x); }
double area_cosine(double x) { return std::acosh(x); }
double area_tangent(double x) { return std::atanh(x); }

/// Opset 9 allows integers too.
void run_erf(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<double> values = to_doubles(inputs[0]);
  for (double& value : values) value = std::erf(value);
  store_doubles(std::move(values), outputs[0]);
}

void infer_predicate(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kBool, .dims = inputs[0].dims};
}

template <typename Predicate>
void test_reals(const Tensor& x, Tensor& y, Predicate predicate) {
  map_elements(kFloats, kFloats.kSet.contains(x.type()) ? x : convert(x, ElementType::kFloat32), y,
               predicate);
}

void run_is_nan(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  test_reals(inputs[0], outputs[0], [](double x) { return is_nan(x); });
}

void run_is_inf(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool negative = attribute<bool>(node, "detect_negative");
  const bool positive = attribute<bool>(node, "detect_positive");
  test_reals(inputs[0], outputs[0], [=](double x) {
    return (negative && x == kBottom<double>) || (positive && x == kTop<double>);
  });
}

Operator unary(std::string_view name, int since, TypeSet types, ReferenceKernel reference) {
  return elementwise(name, since, {}, types, same_as_input, reference);
}

}  // namespace

std::span<const Operator> unary_operators() {
  using enum Trait;
  static const std::vector<Operator> kOperators = {
      unary("Abs", 1, kNumbers + kHalfTypes, map_kernel<kNumbers, kAbs>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kExact),
      unary("Neg", 1, kSignedNumbers + kHalfTypes, map_kernel<kSignedNumbers, kNegate>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kExact),
      unary("Sign", 9, kNumbers + kHalfTypes, map_kernel<kNumbers, kSign>)
          .revised_in({13})
          .with(kDiscontinuous | kPiecewiseConstant),
      unary("Sqrt", 1, kReals, real_kernel<square_root>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kKeepsExact),
      unary("Exp", 1, kReals, real_kernel<exponential>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kKeepsExact),
      unary("Log", 1, kReals, real_kernel<logarithm>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kKeepsExact),
      unary("Expm1", 29, kReals, real_kernel<exponential_less_one>),
      unary("Log1p", 29, kReals, real_kernel<logarithm_of_one_plus>),
      unary("Erf", 9, kNumbers + kHalfTypes, run_erf).revised_in({13}).with(kFusibleElementwise),
      unary("Reciprocal", 1, kReals, real_kernel<reciprocal>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kKeepsExact),
      unary("Floor", 1, kReals, real_kernel<round_down>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kDiscontinuous | kPiecewiseConstant),
      unary("Ceil", 1, kReals, real_kernel<round_upward>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kDiscontinuous | kPiecewiseConstant),
      unary("Round", 11, kReals, real_kernel<round_half_to_even>)
          .revised_in({22})
          .with(kDiscontinuous | kPiecewiseConstant),
      unary("Sin", 7, kReals, real_kernel<sine>)
          .revised_in({22})
          .with(kFusibleElementwise | kCancels),
      unary("Cos", 7, kReals, real_kernel<cosine>)
          .revised_in({22})
          .with(kFusibleElementwise | kCancels),
      unary("Tan", 7, kReals, real_kernel<tangent>).revised_in({22}),
      unary("Asin", 7, kReals, real_kernel<arc_sine>).revised_in({22}),
      unary("Acos", 7, kReals, real_kernel<arc_cosine>).revised_in({22}),
      unary("Atan", 7, kReals, real_kernel<arc_tangent>).revised_in({22}).with(kFusibleElementwise),
      unary("Sinh", 9, kReals, real_kernel<hyperbolic_sine>).revised_in({22}),
      unary("Cosh", 9, kReals, real_kernel<hyperbolic_cosine>).revised_in({22}),
      unary("Asinh", 9, kReals, real_kernel<area_sine>).revised_in({22}),
      unary("Acosh", 9, kReals, real_kernel<area_cosine>).revised_in({22}),
      unary("Atanh", 9, kReals, real_kernel<area_tangent>).revised_in({22}),
      unary("Not", 1, kBools, map_kernel<kBools, kNot>).with(kExact),
      elementwise("IsNaN", 9, {}, kReals | kSmallFloats, infer_predicate, run_is_nan)
          .revised_in({13, 20})
          .with(kPiecewiseConstant),
      elementwise("IsInf", 10, {}, kReals | kSmallFloats, infer_predicate, run_is_inf)
          .revised_in({20})
          .with({{"detect_negative", 1}, {"detect_positive", 1}})
          .with(kDiscontinuous | kPiecewiseConstant),
  };
  return kOperators;
}

}  // namespace pellucid
