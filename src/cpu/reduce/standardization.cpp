#include "cpu/reduce/standardization.h"

#include <algorithm>
#include <cmath>

#include "cpu/elementwise/formula.h"
#include "cpu/reduce/reduction.h"

namespace pellucid::cpu {
namespace {

/// Finds, for each run of values, the three numbers of (x - center) * factor + offset. A center is
/// only near the mean; the offset holds the rest, which a float beside a large mean would lose.
struct StatisticsAction {
  const kernels::Kernels& kernels;
  Extents extents;
  /// So many neighbouring runs share their statistics.
  int64_t group;
  double epsilon;
  Address input;
  Address centers;
  Address factors;
  Address offsets;

  /// Takes the sums of deviations in `offset` and of their squares in `factor`.
  void finish_group(const float* center, float* factor, float* offset) const {
    const auto length = static_cast<double>(extents.length);
    const auto count = length * static_cast<double>(group);
    double mean = 0;
    for (int64_t i = 0; i < group; ++i) mean += (center[i] * length + offset[i]) / count;
    double variance = 0;
    for (int64_t i = 0; i < group; ++i) {
      const double apart = center[i] - mean;
      variance += (factor[i] + apart * (2.0 * offset[i] + apart * length)) / count;
    }
    const double scale = 1 / std::sqrt(std::max(variance, 0.0) + epsilon);
    for (int64_t i = 0; i < group; ++i) {
      factor[i] = static_cast<float>(scale);
      offset[i] = static_cast<float>((center[i] - mean) * scale);
    }
  }

  void operator()(const Frame& frame) const {
    const auto length = static_cast<float>(extents.length);
    const bool by_rows = extents.inner == 1;
    const auto reduce = by_rows ? kernels.reduce_rows : kernels.reduce_columns;
    const auto deviate = by_rows ? kernels.deviate_rows : kernels.deviate_columns;
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      const kernels::Source x{frame.at(input) + strip.offset, strip.stride};
      float* center = frame.at(centers) + strip.first_result;
      reduce(kernels::Reduction::kSum, x, strip.rows, strip.columns, length, center);
      deviate(
          x, strip.rows, strip.columns,
          {center, frame.at(offsets) + strip.first_result, frame.at(factors) + strip.first_result});
    });
    for (int64_t i = 0; i < extents.outer * extents.inner; i += group) {
      finish_group(frame.at(centers) + i, frame.at(factors) + i, frame.at(offsets) + i);
    }
  }
};

/// Plans the statistics of `x` over its axes from `axis`, and returns the standardized `x`.
Formula::Term standardize(const Node& node, const Operand& x, const AxisOrder& order, int axis,
                          int64_t group, Formula& formula, const Target& target) {
  Shape shape = x.shape;
  std::fill(shape.begin() + axis, shape.end(), 1);
  std::vector<bool> reduced(shape.size());
  std::fill(reduced.begin() + axis, reduced.end(), true);
  const auto statistic = [&] {
    return target.builder.scratch(shape).viewed(Layout::dense(shape, order));
  };
  const Operand centers = statistic();
  const Operand factors = statistic();
  const Operand offsets = statistic();
  target.builder.emit(StatisticsAction{target.kernels, extents_of(x.shape, order, reduced).value(),
                                       group, attribute<float>(node, "epsilon"), x.address,
                                       centers.address, factors.address, offsets.address});
  target.builder.name_kernel("standardize");
  return formula.rescale(formula.input(x), formula.input(centers), formula.input(factors),
                         formula.input(offsets));
}

}  // namespace

bool lower_channel_norm(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const int rank = static_cast<int>(shape.size());
  if (rank < 3) return false;
  const int64_t channels = shape[1];
  // Before opset 21, GroupNormalization has one scale for each group.
  const auto is_per_channel = [&](const std::string& name) {
    return target.holds_floats(name) && target.shape(name) == Shape{channels};
  };
  if (!std::ranges::all_of(std::span(node.inputs).subspan(1), is_per_channel)) return false;

  const bool interleaved = builder.input(node.inputs[0]).strides[1] == 1;
  const AxisOrder order = interleaved ? channels_last(rank) : row_major(rank);
  const Operand x = builder.input(node.inputs[0], order);
  Shape column(rank - 1, 1);
  column[0] = channels;
  Formula formula;
  const auto per_channel = [&](const std::string& name) {
    return formula.input(
        target.row_major_input(name).viewed(Layout::dense(column, row_major(rank - 1))));
  };
  const Formula::Term scale = per_channel(node.inputs[1]);
  const Formula::Term bias = per_channel(node.inputs[2]);
  const int64_t group = channels / node.attributes.integer("num_groups", channels);
  formula.affine(standardize(node, x, order, 2, group, formula, target), scale, bias);
  formula.emit(target, builder.output(node.outputs[0], order));
  return true;
}

void plan_strided_layer_norm(const Node& node, int axis, std::string_view scale,
                             std::string_view bias, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand given = builder.input(node.inputs[0]);
  std::vector<bool> reduced(given.rank());
  std::fill(reduced.begin() + axis, reduced.end(), true);
  const AxisOrder order = reducible_order(given, reduced);
  const Operand x = builder.input(node.inputs[0], order);
  const Operand output = builder.output(node.outputs[0], order);

  Formula formula;
  std::vector<std::pair<kernels::Binary, Formula::Term>> maps;
  if (!scale.empty())
    maps.emplace_back(kernels::Binary::kMul, formula.input(streamed(scale, output, builder)));
  if (!bias.empty())
    maps.emplace_back(kernels::Binary::kAdd, formula.input(streamed(bias, output, builder)));
  Formula::Term result = standardize(node, x, order, axis, 1, formula, target);
  for (const auto& [operation, term] : maps) result = formula.apply(operation, result, term);
  formula.emit(target, output);
}

}  // namespace pellucid::cpu
