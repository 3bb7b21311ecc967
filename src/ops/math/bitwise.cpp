// Operations on the bits of integers.

#include <functional>
#include <utility>
#include <vector>

#include "ops/math/elementwise.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

// The processor takes the distance modulo the width; here every bit is shifted out, also by a
// negative distance.
constexpr auto kShiftLeft = []<typename T>(T x, T distance) {
  return static_cast<T>(
      std::cmp_less(distance, 0) || distance >= 64 ? 0 : static_cast<uint64_t>(x) << distance);
};
constexpr auto kShiftRight = []<typename T>(T x, T distance) {
  if (std::cmp_less(distance, 0) || std::cmp_greater_equal(distance, 8 * sizeof(T))) {
    return static_cast<T>(std::cmp_less(x, 0) ? -1 : 0);
  }
  return static_cast<T>(x >> distance);
};

void infer_bitwise(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0] = {.type = inputs[0].type, .dims = broadcast_operand_dims(node, inputs)};
}

template <typename Operation>
void run_bitwise(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Operands operands = broadcast_operands(node, inputs, outputs[0]);
  const int64_t count = outputs[0].size();
  visit_width(outputs[0].type(), [&]<typename T>(T) {
    const T* a = reinterpret_cast<const T*>(operands.a.data());
    const T* b = reinterpret_cast<const T*>(operands.b.data());
    T* y = reinterpret_cast<T*>(outputs[0].data());
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<T>(Operation()(a[i], b[i]));
  });
}

void run_not(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::byte* x = inputs[0].data();
  for (std::byte& y : std::span(outputs[0].data(), outputs[0].byte_size())) y = ~*x++;
}

bool shifts_left(const Node& node) {
  node.attributes.required<std::string>("direction");
  return choice_of(node, "direction", {"LEFT", "RIGHT"}) == 0;
}

void infer_shift(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  shifts_left(node);
  infer_bitwise(node, inputs, outputs);
}

void run_shift(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  (shifts_left(node) ? zip_kernel<kIntegers, kShiftLeft>
                     : zip_kernel<kIntegers, kShiftRight>)(node, inputs, outputs);
}

}  // namespace

std::span<const Operator> bitwise_operators() {
  static const std::vector<Operator> kOperators = {
      elementwise("BitShift", 11, {2, 2}, kIntegers, infer_shift, run_shift)
          .revised_in({28})
          .with({{"direction", AttributeType::kString}}),
      elementwise("BitwiseAnd", 18, {2, 2}, kIntegers, infer_bitwise, run_bitwise<std::bit_and<>>),
      elementwise("BitwiseOr", 18, {2, 2}, kIntegers, infer_bitwise, run_bitwise<std::bit_or<>>),
      elementwise("BitwiseXor", 18, {2, 2}, kIntegers, infer_bitwise, run_bitwise<std::bit_xor<>>),
      elementwise("BitwiseNot", 18, {}, kIntegers, same_as_input, run_not),
  };
  return kOperators;
}

}  // namespace pellucid
