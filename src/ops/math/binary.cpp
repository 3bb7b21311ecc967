// Elementwise arithmetic on two or more inputs that broadcast.

#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/elementwise.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

[[noreturn]] void fail_division_by_zero() { fail(ErrorKind::kRuntime, "integer division by zero"); }

// The processor traps when it divides the least integer by -1, so -1 is set apart.

constexpr auto kDivide = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail_division_by_zero();
    if (std::cmp_equal(b, -1)) return kNegate(a);
  }
  return static_cast<T>(a / b);
};

/// Has the sign of the dividend.
constexpr auto kRemainder = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail_division_by_zero();
    return std::cmp_equal(b, -1) ? T{0} : static_cast<T>(a % b);
  } else {
    return std::fmod(a, b);
  }
};

/// Has the sign of the divisor.
constexpr auto kModulo = []<typename T>(T a, T b) -> T {
  const T remainder = kRemainder(a, b);
  if (remainder == 0) return static_cast<T>(std::copysign(0.0, b));
  return (remainder > 0) == (b > 0) ? remainder : kAdd(remainder, b);
};

void infer_binary(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0] = {.type = inputs[0].type, .dims = broadcast_operand_dims(node, inputs)};
}

/// Also follows arithmetic on shapes: numbers by `kFunction`, so that they wrap as they would in a
/// run, and symbols by `OnDims`.
template <const auto& kFunction, typename OnDims>
void infer_arithmetic(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  infer_binary(node, inputs, outputs);
  const auto operands = broadcast_elements(node, inputs, outputs[0]);
  if (!operands) return;
  Dims elements = (*operands)[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    const Dim a = elements[i];
    const Dim b = (*operands)[1][i];
    if (a.is_number() && b.is_number()) {
      const int64_t number = kFunction(a.number(), b.number());
      elements[i] = outputs[0].type == ElementType::kInt32 ? static_cast<int32_t>(number) : number;
    } else {
      elements[i] = OnDims()(a, b);
    }
  }
  outputs[0].elements = std::move(elements);
}

template <const auto& kFunction, typename OnDims>
Operator arithmetic(std::string_view name) {
  return elementwise(name, 1, {2, 2}, kNumbers + kHalfTypes, infer_arithmetic<kFunction, OnDims>,
                     zip_kernel<kNumbers, kFunction>)
      .with({AttributeSchema("axis", AttributeType::kInt).before(7),
             AttributeSchema("broadcast", 0).before(7)});
}

void infer_mod(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int64_t fmod = attribute<int64_t>(node, "fmod");
  if (fmod != 0 && fmod != 1) fail(ErrorKind::kInvalidGraph, "attribute 'fmod' cannot be {}", fmod);
  if (fmod == 0 && node.opset < 28) {
    require_type(inputs[0], kIntegers, "without fmod before opset 28, the inputs");
  }
  infer_binary(node, inputs, outputs);
}

void run_mod(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (attribute<bool>(node, "fmod")) {
    zip_kernel<kNumbers, kRemainder>(node, inputs, outputs);
  } else {
    zip_kernel<kNumbers, kModulo>(node, inputs, outputs);
  }
}

void infer_pow(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kNumbers + kHalfTypes, "the exponent");
  outputs[0] = {.type = inputs[0].type, .dims = broadcast_operand_dims(node, inputs)};
}

/// Exact, where a double would round above 2^53.
int64_t integer_power(int64_t base, uint64_t exponent) {
  int64_t power = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 == 1) power = kMultiply(power, base);
    base = kMultiply(base, base);
  }
  return power;
}

void run_pow(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto [base, exponent] = broadcast_operands(node, inputs, outputs[0]);
  const bool exact = !kReals.contains(base.type()) && !kReals.contains(exponent.type());
  const ElementType wide = exact ? kElementTypeOf<int64_t> : kElementTypeOf<double>;
  const Operands operands = {convert(base, wide), convert(exponent, wide)};
  Tensor power(wide, outputs[0].shape());
  if (exact) {
    const bool is_signed = kSignedIntegers.kSet.contains(exponent.type());
    zip_elements(Types<int64_t>(), operands, power, [=](int64_t x, int64_t y) {
      // A negative power is the power of 1 / x, which is 0 or, for x = -1, follows y's parity.
      return integer_power(is_signed && y < 0 ? kDivide(int64_t{1}, x) : x, y);
    });
  } else {
    zip_elements(Types<double>(), operands, power,
                 [](double x, double y) { return std::pow(x, y); });
  }
  convert_into(power, outputs[0]);
}

void infer_variadic(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_all_present(inputs);
  require_same_type(inputs);
  outputs[0] = {.type = inputs[0].type, .dims = broadcast_input_dims(inputs)};
}

template <const auto& kTypes, const auto& kFunction>
void fold_inputs(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  broadcast_into(inputs[0], y);
  for (size_t i = 1; i < inputs.size(); ++i) {
    zip_elements(kTypes, {y, broadcast_to(inputs[i], y.shape())}, y, kFunction);
  }
}

void run_mean(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  fold_inputs<kFloats, kAdd>(node, inputs, outputs);
  const auto count = static_cast<double>(inputs.size());
  map_reals(outputs[0], outputs[0], [=](double sum) { return sum / count; });
}

/// `kMore` counts what follows the operations that combine the inputs.
template <int kMore>
int64_t fold_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  return saturating_product({static_cast<int64_t>(inputs.size()) - 1 + kMore, size_of(outputs[0])});
}

Operator variadic(std::string_view name, TypeSet types, ReferenceKernel reference,
                  CostRule flops = fold_flops<0>) {
  Operator result = elementwise(name, 1, {1, Arity::kAny}, types, infer_variadic, reference);
  result.flops = flops;
  return result;
}

}  // namespace

std::span<const Operator> binary_operators() {
  using enum Trait;
  static const std::vector<Operator> kOperators = {
      arithmetic<kAdd, std::plus<>>("Add")
          .revised_in({6, 7, 13, 14})
          .with(kFusibleElementwise | kKeepsExact | kSumsInputs),
      arithmetic<kSubtract, std::minus<>>("Sub")
          .revised_in({6, 7, 13, 14})
          .with(kFusibleElementwise | kKeepsExact | kSumsInputs),
      arithmetic<kMultiply, std::multiplies<>>("Mul")
          .revised_in({6, 7, 13, 14})
          .with(kFusibleElementwise | kKeepsExact),
      arithmetic<kDivide, std::divides<>>("Div")
          .revised_in({6, 7, 13, 14})
          .with(kFusibleElementwise | kKeepsExact),
      elementwise("Pow", 1, {2, 2}, kReals | Types<int32_t, int64_t>(), infer_pow, run_pow)
          .revised_in({7, 12, 13, 15})
          .with({AttributeSchema("axis", AttributeType::kInt).before(7),
                 AttributeSchema("broadcast", 0).before(7)})
          .with(kFusibleElementwise | kKeepsExact),
      elementwise("Mod", 10, {2, 2}, kNumbers + kHalfTypes, infer_mod, run_mod)
          .revised_in({13, 28})
          .with({{"fmod", 0}})
          .with(kDiscontinuous),
      variadic("Min", kNumbers + kHalfTypes, fold_inputs<kNumbers, kMinimum>)
          .revised_in({6, 8, 12, 13})
          .with(kFusibleElementwise | kExact),
      variadic("Max", kNumbers + kHalfTypes, fold_inputs<kNumbers, kMaximum>)
          .revised_in({6, 8, 12, 13})
          .with(kFusibleElementwise | kExact),
      variadic("Sum", kReals, fold_inputs<kFloats, kAdd>)
          .revised_in({6, 8, 13})
          .with(kFusibleElementwise | kKeepsExact | kSumsInputs),
      variadic("Mean", kReals, run_mean, fold_flops<1>)
          .revised_in({6, 8, 13})
          .with(kKeepsExact | kSumsInputs),
  };
  return kOperators;
}

}  // namespace pellucid
