// The operators between booleans and floats: comparisons, Where, and Cast.

#include <array>

#include "cpu/elementwise/formula.h"
#include "cpu/elementwise/loop_nest.h"
#include "cpu/lowering.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

/// A node's inputs and then its output, walked together.
class Operands {
 public:
  Operands(const std::vector<Operand>& inputs, const Operand& output)
      : nest_(layouts_of(inputs, output), output.order()) {
    for (const Operand& input : inputs) addresses_.push_back(input.address);
    addresses_.push_back(output.address);
  }

  const LoopNest& nest() const { return nest_; }

  /// `Rows` is a Source or a Condition.
  template <typename Rows, typename T>
  Rows input(size_t index, const Frame& frame, const LoopNest::Piece& piece) const {
    return {start<T>(index, frame, piece), nest_.row_stride(index),
            nest_.column_stride(index) == 0};
  }

  /// `Rows` is a Block or Flags.
  template <typename Rows, typename T>
  Rows output(const Frame& frame, const LoopNest::Piece& piece) const {
    const size_t last = addresses_.size() - 1;
    return {start<T>(last, frame, piece), nest_.row_stride(last), piece.rows, piece.columns};
  }

 private:
  static std::vector<Layout> layouts_of(const std::vector<Operand>& inputs, const Operand& output) {
    std::vector<Layout> layouts;
    layouts.reserve(inputs.size() + 1);
    for (const Operand& input : inputs) layouts.push_back(input.broadcast(output.shape));
    layouts.push_back(output);
    return layouts;
  }

  template <typename T>
  T* start(size_t index, const Frame& frame, const LoopNest::Piece& piece) const {
    return frame.at<T>(addresses_[index]) + nest_.offset(index, piece);
  }

  LoopNest nest_;
  std::vector<Address> addresses_;
};

/// Plans the node's output, and its inputs to suit that. `more` are further inputs.
Operands plan_operands(const Node& node, PlanBuilder& builder, std::span<const float> more = {}) {
  const Shape shape = builder.fact(node.outputs[0]).shape();
  const Operand output =
      builder.output(node.outputs[0], prevailing_order(node.inputs, shape, builder));
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size() + more.size());
  for (const std::string& name : node.inputs) inputs.push_back(streamed(name, output, builder));
  for (const float value : more) {
    inputs.push_back({{}, ElementType::kFloat32, builder.embed(Tensor::of<float>({}, {value}))});
  }
  builder.name_kernel(StepKind::kElementwise);
  return {inputs, output};
}

void emit_selection(Operands operands, const Target& target) {
  target.builder.emit(
      [select = target.kernels.select, operands = std::move(operands)](const Frame& frame) {
        operands.nest().for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
          select(operands.input<kernels::Condition, uint8_t>(0, frame, piece),
                 operands.input<kernels::Source, float>(1, frame, piece),
                 operands.input<kernels::Source, float>(2, frame, piece),
                 operands.output<kernels::Block, float>(frame, piece));
        });
      });
}

}  // namespace

bool lower_comparison(const Node& node, const Target& target, kernels::Comparison comparison,
                      size_t left_input) {
  if (node.opset < kNumpyBroadcastingSince) return false;
  const bool integers = target.builder.fact(node.inputs[0]).type == ElementType::kInt32;
  target.builder.emit([=, compare = target.kernels.compare,
                       operands = plan_operands(node, target.builder)](const Frame& frame) {
    operands.nest().for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
      compare(comparison, integers,
              operands.input<kernels::Source, float>(left_input, frame, piece),
              operands.input<kernels::Source, float>(1 - left_input, frame, piece),
              operands.output<kernels::Flags, uint8_t>(frame, piece));
    });
  });
  return true;
}

/// Also a Cast of booleans, which chooses between 1 and 0.
bool lower_where(const Node& node, const Target& target) {
  const bool is_cast = node.is("Cast");
  static constexpr std::array kTruthValues{1.0F, 0.0F};
  emit_selection(
      plan_operands(node, target.builder, std::span(kTruthValues).first(is_cast ? 2 : 0)), target);
  return true;
}

}  // namespace pellucid::cpu
