// The operators that change features and leave each in its place.

#include <array>
#include <cmath>

#include "cpu/classical/classical.h"
#include "cpu/classical/rows.h"
#include "cpu/elementwise/formula.h"
#include "cpu/elementwise/loop_nest.h"
#include "ops/ml/tables.h"

namespace pellucid::cpu {
namespace {

/// One number for all features, or one for each.
Operand per_feature(std::span<const float> values, PlanBuilder& builder) {
  const Shape shape = values.size() == 1 ? Shape{} : Shape{std::ssize(values)};
  return embedded(Tensor::of(shape, std::vector(values.begin(), values.end())), builder);
}

/// y = the comparison of `left` and `right` ? yes : no, all broadcast to the node's output.
struct Choice {
  kernels::Comparison comparison;
  Operand left;
  Operand right;
  Operand yes;
  Operand no;
};

void emit_choice(const Node& node, const Choice& choice, const Target& target) {
  PlanBuilder& builder = target.builder;
  const AxisOrder order = row_major(builder.fact(node.outputs[0]).rank());
  const std::array operands{choice.left, choice.right, choice.yes, choice.no,
                            builder.output(node.outputs[0], order)};
  std::vector<Layout> layouts;
  layouts.reserve(operands.size());
  for (const Operand& operand : operands) layouts.push_back(operand.broadcast(operands[4].shape));
  builder.emit([operands, comparison = choice.comparison, &kernels = target.kernels,
                nest = LoopNest(layouts, order)](const Frame& frame) {
    nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
      const auto start = [&](size_t i) {
        return frame.at(operands[i].address) + nest.offset(i, piece);
      };
      const auto source = [&](size_t i) {
        return kernels::Source{start(i), nest.row_stride(i), nest.column_stride(i) == 0};
      };
      std::array<uint8_t, LoopNest::kPieceSize> flags;
      kernels.compare(comparison, false, source(0), source(1),
                      {flags.data(), piece.columns, piece.rows, piece.columns});
      kernels.select({flags.data(), piece.columns}, source(2), source(3),
                     {start(4), nest.row_stride(4), piece.rows, piece.columns});
    });
  });
  builder.name_kernel("elementwise");
}

struct NormalizerAction {
  const kernels::Kernels& kernels;
  NodeRows rows;
  bool is_max;
  bool is_l2;
  int64_t block_rows;

  void run_block(const Frame& frame, int64_t first, int64_t count) const {
    using kernels::Reduction;
    using kernels::Unary;
    const int64_t features = rows.features();
    const kernels::Source x{frame.at(rows.input().address) + first * features, features};
    const kernels::Block y{frame.at(rows.output(0).address) + first * features, features, count,
                           features};
    std::array<float, kMostBlockRows> norms;
    if (is_max) {
      kernels.reduce_rows(Reduction::kMax, x, count, features, 1, norms.data());
    } else {
      kernels.unary({is_l2 ? Unary::kSquare : Unary::kAbs}, x, y);
      kernels.reduce_rows(Reduction::kSum, {y.data, features}, count, features, 1, norms.data());
    }
    // Zeros, NaN, and sums that float32 cannot hold.
    std::array<bool, kMostBlockRows> is_unusual;
    for (int64_t row = 0; row < count; ++row) {
      is_unusual[row] = !std::isfinite(norms[row]) || std::abs(norms[row]) < 1e-25F;
    }
    if (is_l2) kernels.unary({Unary::kSqrt}, {norms.data()}, {norms.data(), 0, 1, count});
    kernels.binary(kernels::Binary::kDiv, x, {norms.data(), 1, true}, y);
    rows.run_reference(frame, first, std::span(is_unusual).first(count));
  }

  void operator()(const Frame& frame) const {
    for_each_block(frame, rows.count(), block_rows, rows.features(),
                   [&](int64_t first, int64_t count, int) { run_block(frame, first, count); });
  }
};

}  // namespace

/// The difference and the product are rounded each, as the reference's are.
bool lower_scaler(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::span<const float> offsets = list_of<float>(node, "offset");
  const std::span<const float> scales = list_of<float>(node, "scale");
  if (offsets.empty() && scales.empty()) return false;
  const Operand x = target.row_major_input(node.inputs[0]);
  Formula formula;
  Formula::Term y = formula.input(x);
  if (!offsets.empty()) {
    y = formula.apply(kernels::Binary::kSub, y, formula.input(per_feature(offsets, builder)));
  }
  if (!scales.empty()) {
    formula.apply(kernels::Binary::kMul, y, formula.input(per_feature(scales, builder)));
  }
  formula.emit(target, builder.output(node.outputs[0], row_major(x.rank())));
  builder.name_kernel("elementwise");
  return true;
}

bool lower_binarizer(const Node& node, const Target& target) {
  const auto number = [&](float value) { return per_feature({&value, 1}, target.builder); };
  emit_choice(node,
              {kernels::Comparison::kLess, number(attribute<float>(node, "threshold")),
               target.row_major_input(node.inputs[0]), number(1), number(0)},
              target);
  return true;
}

bool lower_imputer(const Node& node, const Target& target) {
  using enum kernels::Comparison;
  const std::span<const float> values = list_of<float>(node, "imputed_value_floats");
  if (values.empty()) return false;
  const Operand x = target.row_major_input(node.inputs[0]);
  const Operand fills = per_feature(values, target.builder);
  const float missing = attribute<float>(node, "replaced_value_float");
  emit_choice(node,
              std::isnan(missing)
                  ? Choice{kEqual, x, x, x, fills}
                  : Choice{kEqual, x, per_feature({&missing, 1}, target.builder), fills, x},
              target);
  return true;
}

bool lower_normalizer(const Node& node, const Target& target) {
  const NodeRows rows(node, target.builder);
  const std::string norm = attribute<std::string>(node, "norm");
  const int64_t block_rows =
      std::clamp<int64_t>(LoopNest::kPieceSize / rows.features(), 1, kMostBlockRows);
  target.builder.emit(
      NormalizerAction{target.kernels, rows, norm == "MAX", norm == "L2", block_rows});
  target.builder.name_kernel("normalize");
  return true;
}

}  // namespace pellucid::cpu
