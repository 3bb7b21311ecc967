#include "cpu/blocks/block_weights.h"

#include "cpu/packed/formats.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {
namespace {

std::string_view optional_input(const Node& node, size_t index) {
  return node.has_input(index) ? node.inputs[index] : std::string_view();
}

std::optional<BlockWeights> if_suitable(const BlockWeights& weights, const Target& target) {
  PlanBuilder& builder = target.builder;
  for (const std::string_view name : {weights.levels, weights.scales, weights.zero_points}) {
    if (!name.empty() && !(builder.weight(name) && builder.weight(name).size() > 0)) return {};
  }
  const Blocking& blocking = weights.blocking;
  const bool suits =
      blocking.bits <= 8 && quantized_range(builder.fact(weights.levels).type) &&
      (kHalfTypes + Types<float>()).kSet.contains(builder.fact(weights.scales).type) &&
      blocking.block > 0 && blocking.block % kernels::kLeastBlock == 0;
  return suits ? std::optional(weights) : std::nullopt;
}

}  // namespace

std::optional<BlockWeights> matmul_weights(const Node& node, const Target& target) {
  using namespace matmul_nbits;
  return if_suitable({blocking_of(node), node.inputs[kLevels], node.inputs[kScales],
                      optional_input(node, kZeroPoints)},
                     target);
}

std::optional<BlockWeights> gathered_weights(const Node& node, const Target& target) {
  using namespace gather_block_quantized;
  const Shape shape = target.shape(node.inputs[kLevels]);
  const auto axis = [&](std::string_view name) {
    return normalize_axis(attribute<int64_t>(node, name), 2);
  };
  if (shape.size() != 2 || axis("gather_axis") != 0 || axis("quantize_axis") != 1) return {};
  const ElementType type = target.builder.fact(node.inputs[kLevels]).type;
  const bool packs_bytes = type == ElementType::kUint8;
  const int bits = packs_bytes ? attribute<int64_t>(node, "bits") : stored_bits_of(type);
  return if_suitable({.blocking = {.depth = shape[1] * stored_bits_of(type) / bits,
                                   .columns = shape[0],
                                   .block = attribute<int64_t>(node, "block_size"),
                                   .bits = bits},
                      .levels = node.inputs[kLevels],
                      .scales = node.inputs[kScales],
                      .zero_points = optional_input(node, kZeroPoints),
                      .packs_bytes = packs_bytes},
                     target);
}

std::optional<BlockWeights> dequantized_weights(const Node& node, int depth_axis,
                                                const Target& target) {
  const Shape shape = target.shape(node.inputs[0]);
  if (shape.size() != 2 || quantized_axis(node, 2) != depth_axis) return {};
  return if_suitable(
      {.blocking = {.depth = shape[depth_axis],
                    .columns = shape[1 - depth_axis],
                    .block = attribute<int64_t>(node, "block_size"),
                    .bits = stored_bits_of(target.builder.fact(node.inputs[0]).type)},
       .levels = node.inputs[0],
       .scales = node.inputs[1],
       .zero_points = optional_input(node, 2),
       .by_columns = depth_axis == 1,
       .packs_bytes = false},
      target);
}

PlannedBlocks::PlannedBlocks(const BlockWeights& weights, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Blocking& blocking = weights.blocking;
  const auto flat = [&](std::string_view name) {
    const Weight& weight = builder.weight(name);
    return weight.reshaped({weight.size()});
  };
  const auto grid_of = [&](const Weight& weight) {
    const bool is_packed = weights.packs_bytes && weight.type() == ElementType::kUint8;
    return NumberGrid{
        .columns = blocking.columns,
        .count = weight.size() / blocking.columns * (is_packed ? 8 / blocking.bits : 1),
        .by_columns = weights.by_columns,
        .packed_bits = is_packed ? blocking.bits : 0};
  };
  const auto plan_table = [&](std::string_view name, kernels::BlockTable& table) {
    const Weight weight = flat(name);
    const BlockTableStrips format{grid_of(weight)};
    const Weight form = packed(weight, format, target);
    table = {.storage = storage_of(form.type()), .stride = format.grid.count};
    return builder.embed(form);
  };

  const Weight levels = flat(weights.levels);
  const NumberGrid grid = grid_of(levels);
  // A block that is longer than the depth means the same as one that just covers it.
  const int64_t block =
      std::min(blocking.block, round_up(blocking.depth, 2 * kernels::kLeastBlock));
  sizes_ = {.words = round_up(grid.count, 2 * kernels::kLeastBlock) * blocking.bits / 32,
            .bits = blocking.bits,
            .depth = blocking.depth,
            .block = block,
            .zero_point = static_cast<float>(weights.packs_bytes ? blocking.middle_level()
                                                                 : level_offset(levels.type()))};
  scales_ = plan_table(weights.scales, sizes_.scales);
  if (!weights.zero_points.empty()) {
    zero_points_ = plan_table(weights.zero_points, sizes_.zero_points);
  }
  levels_ = embed_packed(levels, LevelStrips{grid, blocking.bits, sizes_.words}, target);
}

}  // namespace pellucid::cpu
