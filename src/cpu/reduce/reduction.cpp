// Sums, means, norms and extremes over some axes, global pooling among them.

#include "cpu/reduce/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/elementwise/formula.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

using kernels::Reduction;
using kernels::Unary;

struct ReductionAction {
  const kernels::Kernels& kernels;
  Reduction kind;
  float divisor;
  Extents extents;
  Address input;
  Address output;

  void operator()(const Frame& frame) const {
    const auto reduce = extents.inner == 1 ? kernels.reduce_rows : kernels.reduce_columns;
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      reduce(kind, {frame.at(input) + strip.offset, strip.stride}, strip.rows, strip.columns,
             divisor, frame.at(output) + strip.first_result);
    });
  }
};

/// y = function(x), for `count` floats in a row.
void emit_map(const Target& target, Unary function, Address x, Address y, int64_t count) {
  target.builder.emit([=, unary = target.kernels.unary](const Frame& frame) {
    frame.threads.for_ranges(count, kGrain, [&](int64_t begin, int64_t end, int) {
      unary({function}, {frame.at(x) + begin}, {frame.at(y) + begin, 0, 1, end - begin});
    });
  });
}

/// y = last(the sum of first(x)).
struct Norm {
  Unary first;
  Unary last = Unary::kIdentity;
};
constexpr Norm kL1{Unary::kAbs};
constexpr Norm kL2{Unary::kSquare, Unary::kSqrt};
constexpr Norm kSumOfSquares{Unary::kSquare};

void emit_norm(const Target& target, Norm norm, Extents extents, const Operand& x,
               const Operand& y) {
  const Address terms = target.builder.scratch(x.shape).address;
  emit_map(target, norm.first, x.address, terms, x.size());
  target.builder.emit(
      ReductionAction{target.kernels, Reduction::kSum, 1, extents, terms, y.address});
  if (norm.last != Unary::kIdentity) emit_map(target, norm.last, y.address, y.address, y.size());
}

/// y = m + log(the sum of e^(x - m)), where m is the largest x. The powers that are 1 are counted
/// apart, so that the logarithm keeps its digits when the rest is tiny.
void emit_log_sum_exp(const Target& target, Extents extents, Address x, Address y) {
  PlanBuilder& builder = target.builder;
  const Shape shape{extents.outer, extents.length, extents.inner};
  const Shape reduced{extents.outer, 1, extents.inner};
  const auto reduce = [&](Reduction kind, Address terms) {
    Operand result = builder.scratch(reduced);
    builder.emit(ReductionAction{target.kernels, kind, 1, extents, terms, result.address});
    return result;
  };
  const Operand most = reduce(Reduction::kMax, x);
  const Operand powers = builder.scratch(shape);
  const Operand ones = builder.scratch(shape);
  builder.emit([=, &kernels = target.kernels, from = most.address, rest = powers.address,
                whole = ones.address](const Frame& frame) {
    const bool by_rows = extents.inner == 1;
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      const int64_t band = ceil_div(kGrain / 8, strip.columns);
      for (int64_t row = 0; row < strip.rows; row += band) {
        const int64_t at = strip.offset + row * strip.stride;
        const auto source = [&](Address address) {
          return kernels::Source{frame.at(address) + at, strip.stride};
        };
        const auto block = [&](Address address) {
          return kernels::Block{frame.at(address) + at, strip.stride,
                                std::min(band, strip.rows - row), strip.columns};
        };
        const float* shift = frame.at(from) + strip.first_result + (by_rows ? row : 0);
        kernels.binary(kernels::Binary::kSub, source(x), {shift, by_rows ? 1 : 0, by_rows},
                       block(rest));
        kernels.unary({Unary::kExp}, source(rest), block(rest));
        kernels.unary({Unary::kFloor}, source(rest), block(whole));
        kernels.binary(kernels::Binary::kSub, source(rest), source(whole), block(rest));
      }
    });
  });
  const Address rests = reduce(Reduction::kSum, powers.address).address;
  const Address counts = reduce(Reduction::kSum, ones.address).address;
  builder.emit([=, shifts = most.address, results = most.size()](const Frame& frame) {
    frame.threads.for_ranges(results, kGrain / 16, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const float shift = frame.at(shifts)[i];
        const double beyond_one = frame.at(counts)[i] - 1.0 + frame.at(rests)[i];
        frame.at(y)[i] =
            std::isfinite(shift) ? static_cast<float>(shift + std::log1p(beyond_one)) : shift;
      }
    });
  });
}

}  // namespace

std::optional<Extents> extents_of(const Shape& shape, const AxisOrder& order,
                                  const std::vector<bool>& reduced) {
  Extents extents;
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    if (reduced[axis] && extents.inner > 1) return std::nullopt;
    (reduced[axis]        ? extents.length
     : extents.length > 1 ? extents.inner
                          : extents.outer) *= shape[axis];
  }
  return extents;
}

AxisOrder reducible_order(const Layout& layout, const std::vector<bool>& reduced) {
  AxisOrder order = layout.order();
  if (!extents_of(layout.shape, order, reduced)) {
    std::ranges::stable_partition(order, [&](int axis) { return !reduced[axis]; });
  }
  return order;
}

AxisOrder remaining_order(const AxisOrder& order, const std::vector<bool>& reduced) {
  AxisOrder remaining;
  for (const int axis : order) {
    if (reduced[axis]) continue;
    remaining.push_back(
        static_cast<int>(std::count(reduced.begin(), reduced.begin() + axis, false)));
  }
  return remaining;
}

bool lower_reduction(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  std::vector<bool> reduced(shape.size());
  if (node.op_type.starts_with("Global")) {
    std::fill(reduced.begin() + 2, reduced.end(), true);
  } else if (const auto axes = reduced_axes(node, builder.input_facts(node))) {
    for (const int axis : *axes) reduced[axis] = true;
  } else {
    return false;
  }

  const AxisOrder order = reducible_order(builder.input(node.inputs[0]), reduced);
  const Extents extents = extents_of(shape, order, reduced).value();
  const Operand input = builder.input(node.inputs[0], order);
  const bool keeps_axes = builder.fact(node.outputs[0]).rank() == input.rank();
  const Operand output =
      builder.output(node.outputs[0], keeps_axes ? order : remaining_order(order, reduced));

  builder.name_kernel(extents.inner == 1 ? "reduce_rows" : "reduce_columns");

  if (node.is("ReduceL1") || node.is("ReduceL2") || node.is("ReduceSumSquare")) {
    const Norm norm = node.is("ReduceL1") ? kL1 : node.is("ReduceL2") ? kL2 : kSumOfSquares;
    emit_norm(target, norm, extents, input, output);
    return true;
  }
  if (node.is("ReduceLogSumExp")) {
    emit_log_sum_exp(target, extents, input.address, output.address);
    return true;
  }
  const bool is_mean = node.is("ReduceMean") || node.is("GlobalAveragePool");
  const Reduction kind = is_mean || node.is("ReduceSum") ? Reduction::kSum
                         : node.is("ReduceMin")          ? Reduction::kMin
                                                         : Reduction::kMax;
  const float divisor = is_mean ? static_cast<float>(extents.length) : 1;
  builder.emit(
      ReductionAction{target.kernels, kind, divisor, extents, input.address, output.address});
  return true;
}

/// A reduction to the norms, and a division by them.
bool lower_lp_normalization(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  Shape shape = target.shape(node.inputs[0]);
  std::vector<bool> reduced(shape.size());
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), static_cast<int>(shape.size()));
  reduced[axis] = true;
  const AxisOrder order = builder.input(node.inputs[0]).order();
  const Extents extents = extents_of(shape, order, reduced).value();
  const Operand input = builder.input(node.inputs[0], order);

  shape[axis] = 1;
  const Operand norms = builder.scratch(shape).viewed(Layout::dense(shape, order));
  emit_norm(target, attribute<int64_t>(node, "p") == 1 ? kL1 : kL2, extents, input, norms);
  // A norm of zero must give zeros, as a division by infinity does.
  builder.emit([address = norms.address, count = norms.size()](const Frame& frame) {
    std::replace(frame.at(address), frame.at(address) + count, 0.0F,
                 std::numeric_limits<float>::infinity());
  });
  Formula formula;
  const Formula::Term x = formula.input(input);
  formula.apply(kernels::Binary::kDiv, x, formula.input(norms));
  formula.emit(target, builder.output(node.outputs[0], order));
  builder.name_kernel("normalize");
  return true;
}

}  // namespace pellucid::cpu
