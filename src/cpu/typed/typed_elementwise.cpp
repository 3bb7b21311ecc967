// Elementwise operators on plain loops, in the layout of their inputs.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "cpu/elementwise/formula.h"
#include "cpu/elementwise/loop_nest.h"
#include "cpu/typed/element_loops.h"
#include "cpu/typed/typed.h"
#include "ops/schema/arguments.h"
#include "ops/schema/operator_id.h"

namespace pellucid::cpu {
namespace {

constexpr size_t kMostInputs = 3;
/// Of the widest operand, in one call of a loop.
constexpr int64_t kBytesAtOnce = 4096;
static_assert(LoopNest::kPieceSize <= kMostLooped);

struct LoopInput {
  Address address;
  int64_t width = 0;
  SpreadLoop spread = nullptr;
};

/// Loops read only dense rows. So an input that repeats or has gaps is written out here first, and
/// read again for as long as it stays the same.
struct SpreadInput {
  const std::byte* source = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  alignas(64) std::array<std::byte, kBytesAtOnce> elements;
};

using SpreadInputs = std::array<SpreadInput, kMostInputs>;

struct ElementwiseAction {
  ElementLoop loop;
  /// Of the inputs, and then the output.
  LoopNest nest;
  std::vector<LoopInput> inputs;
  Address output;
  int64_t output_width;
  int64_t at_once;

  void operator()(const Frame& frame) const {
    std::atomic<bool> divides_by_zero = false;
    nest.for_each_piece_with<SpreadInputs>(frame.threads, [&](const auto& piece, auto& spreads) {
      if (!compute(frame, piece, spreads)) divides_by_zero = true;
    });
    if (divides_by_zero) fail(ErrorKind::kRuntime, "integer division by zero");
  }

  bool compute(const Frame& frame, const LoopNest::Piece& piece, SpreadInputs& spreads) const {
    std::array<int64_t, kMostInputs> starts{};
    for (size_t i = 0; i < inputs.size(); ++i) starts[i] = nest.offset(i, piece);
    std::byte* y = frame.at<std::byte>(output) + nest.offset(inputs.size(), piece) * output_width;
    std::array<const void*, kMostInputs> arguments{};

    // Short rows go several at a time.
    constexpr int64_t kLongRow = 64;
    const int64_t band = piece.columns < kLongRow ? at_once / piece.columns : 1;
    for (int64_t row = 0; row < piece.rows; row += band) {
      const int64_t rows = std::min(band, piece.rows - row);
      for (int64_t column = 0; column < piece.columns; column += at_once) {
        const int64_t columns = std::min(at_once, piece.columns - column);
        for (size_t i = 0; i < inputs.size(); ++i) {
          const int64_t stride = nest.row_stride(i);
          const bool repeats = nest.column_stride(i) == 0;
          const std::byte* x =
              frame.at<std::byte>(inputs[i].address) +
              (starts[i] + row * stride + (repeats ? 0 : column)) * inputs[i].width;
          if (!repeats && (rows == 1 || stride == columns)) {
            arguments[i] = x;
            continue;
          }
          SpreadInput& spread = spreads[i];
          if (spread.source != x || spread.rows < rows || spread.columns < columns) {
            inputs[i].spread(x, stride, repeats, rows, columns, spread.elements.data());
            spread.source = x;
            spread.rows = rows;
            spread.columns = columns;
          }
          arguments[i] = spread.elements.data();
        }
        if (!loop(arguments.data(), y, rows * columns)) return false;
        y += rows * columns * output_width;
      }
    }
    return true;
  }
};

struct TypedRow {
  OperatorId op;
  ElementFunction function;
  size_t inputs = 2;
  bool swaps_inputs = false;
};

constexpr auto kTypedRows = std::to_array<TypedRow>({
    {"Abs", ElementFunction::kAbs, 1},
    {"Acos", ElementFunction::kAcos, 1},
    {"Add", ElementFunction::kSum},
    {"And", ElementFunction::kAnd},
    {"Asin", ElementFunction::kAsin, 1},
    {"BitwiseAnd", ElementFunction::kBitwiseAnd},
    {"BitwiseOr", ElementFunction::kBitwiseOr},
    {"BitwiseXor", ElementFunction::kBitwiseXor},
    {"Ceil", ElementFunction::kCeil, 1},
    {"Div", ElementFunction::kQuotient},
    {"Equal", ElementFunction::kEqual},
    {"Floor", ElementFunction::kFloor, 1},
    {"Greater", ElementFunction::kLess, 2, true},
    {"GreaterOrEqual", ElementFunction::kLessOrEqual, 2, true},
    {"IsInf", ElementFunction::kIsInf, 1},
    {"IsNaN", ElementFunction::kIsNan, 1},
    {"Less", ElementFunction::kLess},
    {"LessOrEqual", ElementFunction::kLessOrEqual},
    {"Max", ElementFunction::kMax},
    {"Min", ElementFunction::kMin},
    {"Mod", ElementFunction::kModulo},
    {"Mul", ElementFunction::kProduct},
    {"Neg", ElementFunction::kNeg, 1},
    {"Not", ElementFunction::kNot, 1},
    {"Or", ElementFunction::kOr},
    {"Pow", ElementFunction::kPow},
    {"Reciprocal", ElementFunction::kReciprocal, 1},
    {"Round", ElementFunction::kRound, 1},
    {"Sign", ElementFunction::kSign, 1},
    {"Softsign", ElementFunction::kSoftsign, 1},
    {"Sqrt", ElementFunction::kSqrt, 1},
    {"Sub", ElementFunction::kDifference},
    {"Sum", ElementFunction::kSum},
    {"Xor", ElementFunction::kXor},
});

/// A loop, and the values that it reads.
struct LoopCall {
  ElementLoop loop = nullptr;
  std::span<const std::string> inputs;
  bool swaps_inputs = false;
  /// Scalars that follow the inputs.
  std::vector<Tensor> constants;
};

LoopCall power_call(const Node& node, PlanBuilder& builder) {
  const ElementType type = builder.fact(node.inputs[0]).type;
  const ElementType exponent_type = builder.fact(node.inputs[1]).type;
  // With an exponent of floats, a power of integers saturates instead of wrapping around.
  if (kIntegers.kSet.contains(type) && !kIntegers.kSet.contains(exponent_type)) return {};
  const ElementLoop general = function_loop(ElementFunction::kPow, type);
  if (element_count(builder.fact(node.inputs[1]).shape()) == 1 && builder.weight(node.inputs[1])) {
    const double value = to_doubles(*builder.constant(node.inputs[1])).front();
    const auto base = std::span(node.inputs).first(1);
    if (value == 0.5) return {function_loop(ElementFunction::kPowHalf, type), base};
    if (value == -1) return {function_loop(ElementFunction::kReciprocal, type), base};
    if (value == 2) return {function_loop(ElementFunction::kSquare, type), base};
    if (value == 3) return {function_loop(ElementFunction::kCube, type), base};
    if (const auto narrow = static_cast<float>(value); narrow == value) {
      return {general, base, false, {Tensor::of<float>({}, {narrow})}};
    }
  }
  return {exponent_type == type ? general : nullptr, node.inputs};
}

LoopCall clip_call(const Node& node, PlanBuilder& builder) {
  const ElementType type = builder.fact(node.inputs[0]).type;
  const auto bounds = clip_bounds(node, builder.input_facts(node));
  // A double does not hold every int64.
  const auto is_exact = [](double bound) { return std::abs(bound) < 0x1p53 || std::isinf(bound); };
  if (!bounds || !is_exact(bounds->least) || !is_exact(bounds->most)) return {};
  const ElementLoop loop = function_loop(ElementFunction::kClip, type);
  if (loop == nullptr) return {};
  const auto scalar = [&](double bound) { return convert(Tensor::of<double>({}, {bound}), type); };
  return {
      loop, std::span(node.inputs).first(1), false, {scalar(bounds->least), scalar(bounds->most)}};
}

LoopCall call_of(const Node& node, PlanBuilder& builder) {
  const auto type_of = [&](const std::string& name) { return builder.fact(name).type; };
  if (node.is("Cast")) {
    return {cast_loop(type_of(node.inputs[0]), type_of(node.outputs[0])), node.inputs};
  }
  if (node.is("Clip")) return clip_call(node, builder);
  if (node.is("Where")) return {choice_loop(type_of(node.outputs[0])), node.inputs};
  const TypedRow* row = find_row(kTypedRows, node);
  if (row == nullptr || node.inputs.size() != row->inputs) return {};
  if (row->inputs == 2 && node.opset < kNumpyBroadcastingSince) return {};

  ElementFunction function = row->function;
  if (function == ElementFunction::kPow) return power_call(node, builder);
  if (function == ElementFunction::kModulo && attribute<bool>(node, "fmod")) {
    function = ElementFunction::kRemainder;
  }
  if (function == ElementFunction::kIsInf &&
      !(attribute<bool>(node, "detect_negative") && attribute<bool>(node, "detect_positive"))) {
    return {};
  }
  return {function_loop(function, type_of(node.inputs[0])), node.inputs, row->swaps_inputs};
}

}  // namespace

bool lower_typed_elementwise(const Node& node, const Target& target) {
  if (!node.has_output(0) || !is_worth_a_loop(node.outputs[0], target)) return false;
  PlanBuilder& builder = target.builder;
  const LoopCall call = call_of(node, builder);
  if (call.loop == nullptr) return false;

  const Shape shape = target.shape(node.outputs[0]);
  const int64_t count = element_count(shape);
  std::vector<Operand> operands;
  operands.reserve(kMostInputs);
  for (const std::string& name : call.inputs) operands.push_back(builder.input(name));
  // The usual case is one long row, which takes far less time to plan.
  const bool is_flat = std::ranges::all_of(operands, [&](const Operand& x) {
    return x.size() == 1 || (x.size() == count && x.is_row_major());
  });
  const AxisOrder order = is_flat ? row_major(static_cast<int>(shape.size()))
                                  : prevailing_order(call.inputs, shape, builder);
  const Operand output = builder.output(node.outputs[0], order);
  for (size_t i = 0; !is_flat && i < operands.size(); ++i) {
    operands[i] = streamed(call.inputs[i], output, builder);
  }
  if (call.swaps_inputs) std::swap(operands[0], operands[1]);
  for (const Tensor& constant : call.constants) operands.push_back(embedded(constant, builder));

  const auto walked = [&](const Operand& x) {
    return is_flat ? Layout{{count}, {x.size() == 1 ? 0 : 1}} : x.broadcast(shape);
  };
  const int64_t output_width = bits_of(output.type) / 8;
  int64_t widest = output_width;
  std::vector<Layout> layouts;
  std::vector<LoopInput> inputs;
  layouts.reserve(operands.size() + 1);
  inputs.reserve(operands.size());
  for (const Operand& x : operands) {
    layouts.push_back(walked(x));
    inputs.push_back({x.address, bits_of(x.type) / 8, spread_loop(x.type)});
    widest = std::max(widest, inputs.back().width);
  }
  layouts.push_back(walked(output));
  builder.emit(ElementwiseAction{call.loop, LoopNest(layouts, is_flat ? row_major(1) : order),
                                 std::move(inputs), output.address, output_width,
                                 kBytesAtOnce / widest});
  if (node.is("Cast")) {
    builder.name_kernel("cast");
  } else {
    builder.name_kernel(StepKind::kElementwise);
  }
  return true;
}

}  // namespace pellucid::cpu
