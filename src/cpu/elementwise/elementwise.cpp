// Operators that compute each element from those at the same place in their inputs.

#include <algorithm>

#include "cpu/elementwise/formula.h"
#include "cpu/elementwise/functions.h"
#include "cpu/movement/pixels.h"
#include "ops/schema/fused.h"

namespace pellucid::cpu {
namespace {

/// The inputs whose elements a Formula reads for `node`. None when it cannot compute the node.
std::span<const std::string> streamed_inputs(const Node& node, const Target& target) {
  const std::span<const std::string> inputs(node.inputs);
  if (function_of(node, target.builder) || has_known_statistics(node, target.builder))
    return inputs.first(1);
  const bool combines =
      operation_of(node) && inputs.size() > 1 && broadcasts_as_numpy(node, target.builder);
  return inputs.first(combines ? inputs.size() : 0);
}

/// Builds the formula of some nodes that streamed_inputs() accepts, in their order.
class Translation {
 public:
  Translation(const Operand& output, const Target& target) : output_(output), target_(target) {}

  void add(const Node& node) {
    Formula::Term result = term(node.inputs[0]);
    if (const auto function = function_of(node, target_.builder)) {
      result = formula_.apply(*function, result);
    } else if (const auto operation = operation_of(node)) {
      for (const std::string& name : std::span(node.inputs).subspan(1)) {
        result = formula_.apply(*operation, result, term(name));
      }
    } else {
      result = batch_norm(node, result);
    }
    terms_[node.outputs[0]] = result;
  }

  void emit() const { formula_.emit(target_, output_); }

 private:
  Formula::Term term(std::string_view name) {
    const auto [entry, is_new] = terms_.try_emplace(name);
    if (is_new) entry->second = formula_.input(streamed(name, output_, target_.builder));
    return entry->second;
  }

  Formula::Term batch_norm(const Node& node, Formula::Term x) {
    const auto [mean, scale, shift] = batch_norm_map(node, target_.builder);
    const auto input = [&](const Tensor& column) {
      return formula_.input(embedded(column, target_.builder));
    };
    const Formula::Term center = input(mean);
    const Formula::Term factor = input(scale);
    return formula_.rescale(x, center, factor, input(shift));
  }

  const Operand& output_;
  const Target& target_;
  Formula formula_;
  std::unordered_map<std::string_view, Formula::Term> terms_;
};

}  // namespace

bool lower_elementwise(const Node& node, const Target& target) {
  const auto nodes =
      node.is_fused(fused::kElementwise) ? std::span(node.body) : std::span(&node, 1);
  const Shape shape = target.shape(node.outputs[0]);
  std::vector<std::string> outside;
  for (const Node& inner : nodes) {
    const auto names = streamed_inputs(inner, target);
    if (names.empty() || target.shape(inner.outputs[0]) != shape) return false;
    std::ranges::copy_if(names, std::back_inserter(outside), [&](const std::string& name) {
      return std::ranges::none_of(nodes,
                                  [&](const Node& other) { return other.outputs[0] == name; });
    });
  }

  PlanBuilder& builder = target.builder;
  const AxisOrder order = prevailing_order(outside, shape, builder);
  const bool has_pixels =
      shape.size() > 2 && order == channels_last(static_cast<int>(shape.size()));
  const Operand output = has_pixels ? output_by_pixels(node.outputs[0], builder)
                                    : builder.output(node.outputs[0], order);
  Translation translation(output, target);
  for (const Node& inner : nodes) translation.add(inner);
  translation.emit();
  builder.name_kernel(StepKind::kElementwise);
  return true;
}

}  // namespace pellucid::cpu
