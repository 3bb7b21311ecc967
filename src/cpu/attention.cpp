// Attention, a head at a time. Heads are found by their strides, so nothing is transposed, and only
// the scores of a few queries exist at once.

#include <algorithm>
#include <array>

#include "cpu/packing.h"
#include "cpu/product.h"

namespace pellucid::cpu {
namespace {

constexpr int64_t kMostQueries = 48;

/// A matrix for each head.
struct Stack {
  Stack() = default;
  Stack(const Operand& operand, const Shape& heads)
      : address(operand.address),
        offsets(offsets_of(leading(operand, 2).broadcast(heads))),
        row_stride(operand.strides.end()[-2]) {}

  float* at(const Frame& frame, int64_t head, int64_t row = 0) const {
    return offsets.empty() ? nullptr : frame.at(address) + offsets[head] + row * row_stride;
  }

  Address address;
  std::vector<int64_t> offsets;
  int64_t row_stride = 0;
};

Matrices right_hand_side(const Operand& operand) {
  return {{},
          operand.shape.back(),
          operand.strides.back(),
          operand.shape.end()[-2],
          operand.strides.end()[-2]};
}

struct AttentionAction {
  const kernels::Kernels& kernels;
  Stack query;
  Stack key;
  Stack value;
  Stack mask;
  Stack output;
  Matrices keys;
  Matrices values;
  std::vector<int64_t> query_offsets;
  std::vector<int64_t> score_offsets;
  kernels::Weighting weighting;

  int64_t queries;
  int64_t blocks;
  /// The tasks among which a head's blocks of queries are divided.
  int64_t shares;
  Address scratch;

  int64_t score_stride() const { return round_up(keys.columns, kernels.lanes); }
  int64_t keys_size() const { return keys.depth() * score_stride(); }
  int64_t values_size() const { return values.depth() * round_up(values.columns, kernels.lanes); }
  int64_t scratch_size() const {
    return keys_size() + values_size() + kMostQueries * score_stride();
  }

  void attend(const Frame& frame, int64_t head, int64_t share, float* room) const {
    float* const packed_keys = room;
    float* const packed_values = packed_keys + keys_size();
    pack_matrix(kernels, keys, key.at(frame, head), packed_keys);
    pack_matrix(kernels, values, value.at(frame, head), packed_values);

    for (int64_t block = blocks * share / shares; block < blocks * (share + 1) / shares; ++block) {
      const int64_t first = block_start(queries, blocks, block);
      const int64_t rows = block_start(queries, blocks, block + 1) - first;
      const kernels::Block scores{packed_values + values_size(), score_stride(), rows,
                                  keys.columns};
      kernels.multiply({.a = query.at(frame, head, first),
                        .a_stride = query.row_stride,
                        .depth_offsets = query_offsets.data(),
                        .depth = keys.depth(),
                        .b = packed_keys,
                        // Whole vectors are stored faster, and the rows have room for them.
                        .c = {scores.data, scores.stride, rows, scores.stride}});

      kernels::Weighting how = weighting;
      how.mask = {mask.at(frame, head, first), mask.row_stride};
      std::array<float, kMostQueries> factors;
      kernels.weigh(how, scores, factors.data());

      const kernels::Block result{output.at(frame, head, first), output.row_stride, rows,
                                  values.columns};
      kernels.multiply({.a = scores.data,
                        .a_stride = scores.stride,
                        .depth_offsets = score_offsets.data(),
                        .depth = values.depth(),
                        .b = packed_values,
                        .c = result});
      kernels.binary(kernels::Binary::kMul, {result.data, result.stride}, {factors.data(), 1, true},
                     result);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_each(std::ssize(output.offsets) * shares, [&](int64_t task, int seat) {
      attend(frame, task / shares, task % shares, frame.at(scratch) + seat * scratch_size());
    });
  }
};

/// The query's order but for the last axis, so that merging the heads again needs no copy.
AxisOrder output_order(const Operand& query, const Shape& shape) {
  Shape like_output = shape;
  like_output.back() = query.shape.back();
  AxisOrder order = query.broadcast(like_output).order();
  std::ranges::stable_partition(order, [&](int axis) { return axis + 1 < std::ssize(shape); });
  return order;
}

}  // namespace

bool lower_attention(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::array names{input_in_role(node, "query"), input_in_role(node, "key"),
                         input_in_role(node, "value")};
  const std::string_view mask_name = input_in_role(node, "mask");
  const auto is_matrices = [&](std::string_view name) {
    return target.holds_floats(name) && builder.fact(name).rank() >= 2;
  };
  if (!std::ranges::all_of(names, is_matrices)) return false;
  const Shape shape = target.shape(node.outputs[0]);
  const int64_t queries = target.shape(names[0]).end()[-2];
  const int64_t tokens = target.shape(names[1]).back();
  // A mask could also broadcast the scores to more rows or columns.
  if (shape.end()[-2] != queries || target.shape(names[2]).end()[-2] != tokens) return false;
  if (!mask_name.empty() &&
      (builder.fact(mask_name).rank() == 0 || target.shape(mask_name).back() != tokens)) {
    return false;
  }

  const Operand query = builder.input(names[0]);
  const Operand key = builder.input(names[1]);
  const Operand value = builder.input(names[2]);
  const Shape heads(shape.begin(), shape.end() - 2);
  Stack masks;
  if (!mask_name.empty()) {
    Operand mask = builder.input(mask_name);
    if (tokens > 1 && mask.strides.back() != 1) mask = target.row_major_input(mask_name);
    Shape scores = shape;
    scores.back() = tokens;
    masks = {mask.viewed(mask.broadcast(scores)), heads};
  }

  const int64_t cache = l2_cache_floats();
  const int64_t rows =
      std::clamp(cache / 4 / tokens / kTileRows * kTileRows, kTileRows, kMostQueries);
  const int64_t blocks = ceil_div(queries, rows);
  // Each share packs the keys and values again, so heads are divided only when they are few.
  const int64_t wanted =
      target.threads() == 1 ? 1 : ceil_div(2 * target.threads(), element_count(heads));
  AttentionAction action{
      .kernels = target.kernels,
      .query = {query, heads},
      .key = {key, heads},
      .value = {value, heads},
      .mask = masks,
      .output = {builder.output(node.outputs[0], output_order(query, shape)), heads},
      .keys = right_hand_side(key),
      .values = right_hand_side(value),
      .query_offsets = offsets_of({{query.shape.back()}, {query.strides.back()}}),
      .score_offsets = offsets_of({{tokens}, {1}}),
      .weighting = {node.attributes.real("scale", 1), {}, node.attributes.flag("zeroes_nan")},
      .queries = queries,
      .blocks = blocks,
      .shares = std::min(blocks, wanted),
  };
  action.scratch = builder.scratch({target.threads(), action.scratch_size()}).address;
  builder.emit(std::move(action));
  builder.name_kernel("attention");
  return true;
}

}  // namespace pellucid::cpu
