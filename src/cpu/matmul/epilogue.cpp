#include "cpu/matmul/epilogue.h"

#include <algorithm>

#include "cpu/elementwise/functions.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"

namespace pellucid::cpu {
namespace {

/// `rounding` of the result of `function`, as one function.
std::optional<kernels::Function> rounding_after(const kernels::Function& function,
                                                kernels::Function rounding) {
  if (function.kind == kernels::Unary::kIdentity) return rounding;
  if (function.kind != kernels::Unary::kClamp) return std::nullopt;
  const auto within = [rounding](float x) { return std::clamp(x, rounding.alpha, rounding.beta); };
  rounding.alpha = within(function.alpha);
  rounding.beta = within(function.beta);
  return rounding;
}

}  // namespace

bool EpilogueTerms::add(std::string_view name, const Shape& output, int channel_axis,
                        const Target& target) {
  const bool as_bias = bias.empty() && is_per_channel(target.shape(name), output, channel_axis);
  if (!as_bias && !residual.empty()) return false;
  (as_bias ? bias : residual) = name;
  return true;
}

std::optional<EpilogueTerms> match_epilogue(const Node& node, EpilogueTerms terms, int channel_axis,
                                            const Target& target) {
  if (node.is_fused(fused::kPackedGemm)) return terms;
  const Shape shape = target.shape(gemm_node(node).outputs[0]);
  if (target.shape(node.outputs[0]) != shape) return std::nullopt;
  for (size_t i = 1; i < node.body.size(); ++i) {
    const Node& inner = node.body[i];
    const std::string& previous = node.body[i - 1].outputs[0];
    if (std::ranges::count(inner.inputs, previous) != 1) return std::nullopt;

    const bool is_activated =
        terms.function.kind != kernels::Unary::kIdentity || !terms.slopes.empty();
    if (inner.is_fused(fused::kRounding) && terms.slopes.empty()) {
      const auto both = rounding_after(terms.function, *function_of(inner, target.builder));
      if (!both) return std::nullopt;
      terms.function = *both;
      continue;
    }
    if (is_activated) return std::nullopt;
    if (inner.is("Add") && inner.opset >= kNumpyBroadcastingSince) {
      const std::string& other = inner.inputs[inner.inputs[0] == previous ? 1 : 0];
      if (!terms.add(other, shape, channel_axis, target)) return std::nullopt;
      continue;
    }
    if (inner.inputs[0] != previous) return std::nullopt;
    if (const auto function = function_of(inner, target.builder)) {
      terms.function = *function;
    } else if (inner.is("PRelu") && inner.opset >= kNumpyBroadcastingSince &&
               is_per_channel(target.shape(inner.inputs[1]), shape, channel_axis)) {
      terms.slopes = inner.inputs[1];
    } else {
      return std::nullopt;
    }
  }
  return terms;
}

PlannedEpilogue plan_epilogue(const EpilogueTerms& terms, const Operand& output,
                              std::initializer_list<std::string_view> factors,
                              const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto per_channel = [&](std::string_view name) {
    return name.empty() ? Address{} : target.row_major_input(name).address;
  };
  PlannedEpilogue planned{per_channel(terms.bias), {}, per_channel(terms.slopes), terms.function};
  if (terms.residual.empty()) return planned;

  if (target.shape(terms.residual) != output.shape) {
    const Operand small = builder.input(terms.residual);
    builder.emit_copy(small.viewed(small.broadcast(output.shape)), output);
    planned.residual = output.address;
    return planned;
  }
  const AxisOrder order = output.order();
  const Operand residual =
      output.is_dense(order) ? builder.input(terms.residual, order) : builder.input(terms.residual);
  planned.residual = residual.address;
  const auto overlaps = [&](std::string_view name) {
    return !name.empty() && builder.lies_in(name, residual.address.buffer);
  };
  if (std::ranges::none_of(factors, overlaps) && !overlaps(terms.bias) && !overlaps(terms.slopes)) {
    builder.allow_in_place(output, residual);
  }
  return planned;
}

}  // namespace pellucid::cpu
