// Operations on the bits of integers, for which only the width matters.

#include <functional>
#include <vector>

#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

// The processor takes the distance modulo the width; here every bit is shifted out.
struct ShiftLeft {
  uint64_t operator()(uint64_t x, uint64_t distance) const {
    return distance < 64 ? x << distance : 0;
  }
};
struct ShiftRight {
  uint64_t operator()(uint64_t x, uint64_t distance) const {
    return distance < 64 ? x >> distance : 0;
  }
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
  (shifts_left(node) ? run_bitwise<ShiftLeft> : run_bitwise<ShiftRight>)(node, inputs, outputs);
}

}  // namespace

std::span<const Operator> bitwise_operators() {
  static const std::vector<Operator> kOperators = {
      elementwise("BitShift", 11, {2, 2}, kUnsignedIntegers, infer_shift, run_shift)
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
