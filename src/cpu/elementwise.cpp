// Operators that compute each element from those at the same place in their inputs.

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "cpu/formula.h"
#include "cpu/functions.h"
#include "ops/arguments.h"
#include "ops/fused.h"

namespace pellucid::cpu {
namespace {

bool broadcasts_as_numpy(const Node& node, const Target& target) {
  if (node.inputs.size() != 2) return true;
  const Shape second = target.shape(node.inputs[1]);
  return aligned_second_shape(node, target.shape(node.inputs[0]), second) == second;
}

bool has_known_statistics(const Node& node, const Target& target) {
  return node.is("BatchNormalization") && is_plain_batch_norm(node) &&
         target.builder.fact(node.inputs[0]).rank() >= 2 &&
         std::ranges::all_of(std::span(node.inputs).subspan(1), [&](const std::string& name) {
           return target.builder.constant(name) != nullptr;
         });
}

/// The inputs whose elements a Formula reads for `node`. None when it cannot compute the node.
std::span<const std::string> streamed_inputs(const Node& node, const Target& target) {
  const std::span<const std::string> inputs(node.inputs);
  if (function_of(node, target.builder) || has_known_statistics(node, target))
    return inputs.first(1);
  const bool combines =
      operation_of(node) && inputs.size() > 1 && broadcasts_as_numpy(node, target);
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
    const auto parameter = [&](size_t i) {
      return to_doubles(*target_.builder.constant(node.inputs[i]));
    };
    std::vector<double> scale = parameter(1);
    std::vector<double> shift = parameter(2);
    const std::vector<double> mean = parameter(3);
    const std::vector<double> variance = parameter(4);
    for (size_t c = 0; c < scale.size(); ++c) {
      scale[c] /= std::sqrt(variance[c] + node.attributes.real("epsilon", 1e-5F));
      shift[c] -= mean[c] * scale[c];
    }
    return formula_.affine(x, per_channel(scale), per_channel(shift));
  }

  Formula::Term per_channel(const std::vector<double>& values) {
    Shape column(output_.rank() - 1, 1);
    column[0] = std::ssize(values);
    const Tensor tensor = Tensor::of(column, std::vector<float>(values.begin(), values.end()));
    return formula_.input({Layout::dense(column, row_major(tensor.rank())), tensor.type(),
                           target_.builder.embed(tensor)});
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
  const Operand output = builder.output(node.outputs[0], prevailing_order(outside, shape, builder));
  Translation translation(output, target);
  for (const Node& inner : nodes) translation.add(inner);
  translation.emit();
  builder.name_kernel("elementwise");
  return true;
}

}  // namespace pellucid::cpu
