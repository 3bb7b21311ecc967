// Attention, a head at a time. Heads are found by their strides, so nothing is transposed, and only
// the scores of a few queries exist at once.

#include "cpu/attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/packing.h"
#include "cpu/product.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;
using kernels::Block;
using kernels::Source;

constexpr int64_t kMostQueries = 48;
/// So few queries do not repay packing the keys and values.
constexpr int64_t kMostQueriesInPlace = 6;

/// The keys or the values, as the right-hand sides of products.
class Factor {
 public:
  /// The left-hand side will have `rows` rows, whose elements are `step` apart.
  Factor(const kernels::Kernels& kernels, const Operand& operand, const Shape& heads, int64_t rows,
         int64_t step)
      : kernels_(kernels),
        stack_(operand, heads),
        matrix_{.columns = operand.shape.back(),
                .column_stride = operand.strides.back(),
                .run = operand.shape.end()[-2],
                .run_stride = operand.strides.end()[-2]},
        panels_(kernels, matrix_.columns),
        is_packed_(rows > kMostQueriesInPlace || step != 1 ||
                   (matrix_.column_stride != 1 && matrix_.run_stride != 1)),
        depth_offsets_(offsets_of({{depth()}, {is_packed_ ? step : matrix_.run_stride}})) {}

  int64_t depth() const { return matrix_.depth(); }
  int64_t columns() const { return matrix_.columns; }
  int64_t room() const { return is_packed_ ? depth() * panels_.padded_columns() : 0; }

  /// A head's matrix in the form that multiply() reads, for which it may use `room`.
  const float* prepare(const Frame& frame, int64_t head, float* room) const {
    if (!is_packed_) return stack_.at(frame, head);
    pack_matrix(kernels_, matrix_, stack_.at(frame, head), room);
    return room;
  }

  /// The columns to compute when `count` are wanted. Whole vectors are stored faster.
  int64_t columns_covering(int64_t count) const {
    if (!is_packed_) return count;
    return round_up(panels_.start(ceil_div(count, kernels_.panel_columns)), kernels_.lanes);
  }

  /// y = x b, with the first `used` rows of b.
  void multiply(Source x, const float* b, int64_t used, const Block& y) const {
    if (!is_packed_) return multiply_in_place(x, b, used, y);
    // Panels follow each other without a gap only if all their rows are used.
    const int64_t parts = used == depth() ? 1 : panels_.count();
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t begin = panels_.start(part);
      const int64_t end = part + 1 == parts ? y.columns : panels_.start(part + 1);
      kernels_.multiply({.a = x.data,
                         .a_stride = x.stride,
                         .depth_offsets = depth_offsets_.data(),
                         .depth = used,
                         .b = b + begin * depth(),
                         .c = {y.data + begin, y.stride, y.rows, end - begin}});
    }
  }

 private:
  void multiply_in_place(Source x, const float* b, int64_t used, const Block& y) const {
    for (int64_t r = 0; r < y.rows; ++r) {
      const float* weights = x.data + r * x.stride;
      float* row = y.data + r * y.stride;
      if (matrix_.run_stride == 1) {
        kernels_.dot_rows({b, matrix_.column_stride}, y.columns, used, weights, nullptr, row);
      } else {
        kernels_.combine_rows({b, depth_offsets_.data(), used}, weights, 0, nullptr, row,
                              y.columns);
      }
    }
  }

  const kernels::Kernels& kernels_;
  Stack stack_;
  Matrices matrix_;
  Panels panels_;
  bool is_packed_;
  /// Into the left-hand side if this one is packed, and otherwise into this one.
  std::vector<int64_t> depth_offsets_;
};

struct AttentionAction {
  const kernels::Kernels& kernels;
  Stack query;
  Factor keys;
  Factor values;
  Stack output;
  Scoring scoring;

  int64_t queries;
  int64_t blocks;
  /// The tasks among which a head's blocks of queries are divided.
  int64_t shares;
  Address scratch;

  int64_t score_stride() const { return round_up(keys.columns(), kernels.lanes); }
  int64_t scratch_size() const {
    return keys.room() + values.room() + std::min(queries, kMostQueries) * score_stride();
  }

  /// How many keys the queries before `end` can see.
  int64_t keys_seen(const Frame& frame, int64_t head, int64_t end) const {
    int64_t seen = keys.columns();
    if (scoring.first_sees) seen = std::min(seen, *scoring.first_sees + end - 1);
    if (scoring.lengths) seen = std::min(seen, *scoring.lengths.at<int64_t>(frame, head));
    return seen;
  }

  /// Does the part of the scoring that Kernels::weigh cannot, and returns the scale that remains.
  float adjust(const Frame& frame, int64_t head, int64_t first, const Block& scores) const {
    const Source current{scores.data, scores.stride};
    float scale = scoring.scale;
    const auto apply_scale = [&] {
      if (scale != 1) kernels.binary(Binary::kMul, current, {&scale, 0, true}, scores);
      scale = 1;
    };
    if (scoring.softcap != 0) {
      scale /= scoring.softcap;
      apply_scale();
      kernels.unary({kernels::Unary::kTanh}, current, scores);
      scale = scoring.softcap;
    }
    if (const Stack& bias = scoring.bias) {
      apply_scale();
      kernels.binary(Binary::kAdd, current, {bias.at(frame, head, first), bias.row_stride}, scores);
    }
    if (const Stack& condition = scoring.condition) {
      if (scoring.filler != -std::numeric_limits<float>::infinity()) apply_scale();
      const Source filler{&scoring.filler, 0, true};
      kernels.select({condition.at<uint8_t>(frame, head, first), condition.row_stride},
                     scoring.fills_where ? filler : current, scoring.fills_where ? current : filler,
                     scores);
    }
    return scale;
  }

  void attend(const Frame& frame, int64_t head, int64_t share, float* room) const {
    const float* key = keys.prepare(frame, head, room);
    const float* value = values.prepare(frame, head, room + keys.room());
    // Later blocks of causal attention take longer, so shares take turns.
    for (int64_t block = share; block < blocks; block += shares) {
      const int64_t first = block_start(queries, blocks, block);
      const int64_t rows = block_start(queries, blocks, block + 1) - first;
      const Block result{output.at(frame, head, first), output.row_stride, rows, values.columns()};
      const int64_t seen = keys_seen(frame, head, first + rows);
      if (seen <= 0) {
        const float zero = 0;
        kernels.unary({}, {&zero, 0, true}, result);
        continue;
      }

      const Block scores{room + keys.room() + values.room(), score_stride(), rows, seen};
      keys.multiply({query.at(frame, head, first), query.row_stride}, key, keys.depth(),
                    {scores.data, scores.stride, rows, keys.columns_covering(seen)});
      std::array<float, kMostQueries> factors;
      kernels.weigh({.scale = adjust(frame, head, first, scores),
                     .mask = {scoring.mask.at(frame, head, first), scoring.mask.row_stride},
                     .first_sees = scoring.first_sees.value_or(seen) + first,
                     .zeroes_nan = scoring.zeroes_nan,
                     .zeroes_hidden = scoring.zeroes_hidden},
                    scores, factors.data());
      values.multiply({scores.data, scores.stride}, value, seen, result);
      kernels.binary(Binary::kMul, {result.data, result.stride}, {factors.data(), 1, true}, result);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_each(std::ssize(output.offsets) * shares, [&](int64_t task, int seat) {
      attend(frame, task / shares, task % shares, frame.at(scratch) + seat * scratch_size());
    });
  }
};

}  // namespace

Stack::Stack(const Operand& operand, const Shape& heads)
    : address(operand.address),
      offsets(offsets_of(leading(operand, 2).broadcast(heads))),
      row_stride(operand.strides.end()[-2]) {}

void emit_attention(const Operand& query, const Operand& key, const Operand& value,
                    const Operand& output, Scoring scoring, const Target& target) {
  const Shape heads = leading(output, 2).shape;
  const int64_t queries = query.shape.end()[-2];
  const int64_t rows = std::clamp(l2_cache_floats() / 4 / key.shape.back() / kTileRows * kTileRows,
                                  kTileRows, kMostQueries);
  const int64_t blocks = ceil_div(queries, rows);
  // Each share packs the keys and values again, so heads are divided only when they are few.
  const int64_t wanted =
      target.threads() == 1 ? 1 : ceil_div(2 * target.threads(), element_count(heads));
  AttentionAction action{
      .kernels = target.kernels,
      .query = {query, heads},
      .keys = {target.kernels, key, heads, queries, query.strides.back()},
      .values = {target.kernels, value, heads, queries, 1},
      .output = {output, heads},
      .scoring = std::move(scoring),
      .queries = queries,
      .blocks = blocks,
      .shares = std::min(blocks, wanted),
  };
  action.scratch = target.builder.scratch({target.threads(), action.scratch_size()}).address;
  target.builder.emit(std::move(action));
  target.builder.name_kernel("attention");
}

}  // namespace pellucid::cpu
