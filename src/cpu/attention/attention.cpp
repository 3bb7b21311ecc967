// Attention, a head at a time. Heads are found by their strides, so nothing is transposed, and only
// the scores of a few queries exist at once.

#include "cpu/attention/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/matmul/gemm.h"
#include "cpu/matmul/packing.h"

namespace pellucid::cpu {
namespace {

using attention::Band;
using attention::KeyRange;
using kernels::Binary;
using kernels::Block;
using kernels::Source;

constexpr int64_t kMostQueries = 48;
/// So few queries do not repay packing the keys and values.
constexpr int64_t kMostQueriesInPlace = 6;

/// The keys or the values, as the right-hand sides of GEMMs.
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

  /// The last column, up to `column`, at which a GEMM can start.
  int64_t start_before(int64_t column) const {
    if (!is_packed_) return column;
    return panels_.start(std::min(column / kernels_.panel_columns, panels_.count() - 1));
  }
  const float* columns_from(const float* b, int64_t start) const {
    return b + start * (is_packed_ ? depth() : matrix_.column_stride);
  }

  /// y = x b, with `used` rows of b from row `skipped` on.
  void multiply(Source x, const float* b, int64_t skipped, int64_t used, const Block& y) const {
    if (!is_packed_) return multiply_in_place(x, b + skipped * matrix_.run_stride, used, y);
    // Panels follow each other without a gap only if all their rows are used.
    const int64_t parts = used == depth() ? 1 : panels_.count();
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t begin = panels_.start(part);
      const int64_t end = part + 1 == parts ? y.columns : panels_.start(part + 1);
      kernels_.multiply({.a = x.data,
                         .a_stride = x.stride,
                         .depth_offsets = depth_offsets_.data(),
                         .depth = used,
                         .b = b + begin * depth() + skipped * round_up(end - begin, kernels_.lanes),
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

  /// The keys that a row of queries can see.
  KeyRange keys_seen(const Frame& frame, int64_t head, int64_t row) const {
    const Band& band = scoring.band;
    const int64_t length =
        scoring.lengths ? *scoring.lengths.at<int64_t>(frame, head) : keys.columns();
    return band.around(band.first_position(length) + (band.queries == 1 ? 0 : row),
                       std::min(length, keys.columns()));
  }

  /// Does the part of the scoring that Kernels::weigh cannot, and returns the scale that remains.
  float adjust(const Frame& frame, int64_t head, int64_t first, int64_t skipped,
               const Block& scores) const {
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
      kernels.binary(Binary::kAdd, current,
                     {bias.at(frame, head, first) + skipped, bias.row_stride}, scores);
    }
    if (const Stack& condition = scoring.condition) {
      if (scoring.filler != -std::numeric_limits<float>::infinity()) apply_scale();
      const Source filler{&scoring.filler, 0, true};
      kernels.select({condition.at<uint8_t>(frame, head, first) + skipped, condition.row_stride},
                     scoring.fills_where ? filler : current, scoring.fills_where ? current : filler,
                     scores);
    }
    for (int64_t r = 0; r < scores.rows && scoring.band.before != Band::kFar; ++r) {
      const int64_t hidden =
          std::min(keys_seen(frame, head, first + r).begin - skipped, scores.columns);
      std::fill_n(scores.data + r * scores.stride, hidden, -std::numeric_limits<float>::infinity());
    }
    return scale;
  }

  /// For the queries [first, end), of which the first sees a key.
  void attend_block(const Frame& frame, int64_t head, int64_t first, int64_t end, const float* key,
                    const float* value, float* room) const {
    const KeyRange leading = keys_seen(frame, head, first);
    const int64_t seen = keys_seen(frame, head, end - 1).end;
    const int64_t skipped = keys.start_before(leading.begin);
    const Block scores{room, score_stride(), end - first, seen - skipped};
    keys.multiply({query.at(frame, head, first), query.row_stride}, keys.columns_from(key, skipped),
                  0, keys.depth(),
                  {scores.data, scores.stride, scores.rows, keys.columns_covering(seen) - skipped});

    const Stack& mask = scoring.mask;
    std::array<float, kMostQueries> factors;
    kernels.weigh(
        {.scale = adjust(frame, head, first, skipped, scores),
         .mask = {mask ? mask.at(frame, head, first) + skipped : nullptr, mask.row_stride},
         .first_sees = leading.end - skipped,
         .zeroes_nan = scoring.zeroes_nan,
         .zeroes_hidden = scoring.zeroes_hidden},
        scores, factors.data());
    const Block result{output.at(frame, head, first), output.row_stride, scores.rows,
                       values.columns()};
    values.multiply({scores.data, scores.stride}, value, skipped, scores.columns, result);
    // A weight of zero does not hide a value that is not finite. That shows in every row, which
    // then gets only the values that it can see.
    const auto is_finite = [](float x) { return std::isfinite(x); };
    if (!std::all_of(result.data, result.data + result.columns, is_finite)) {
      for (int64_t r = 0; r < scores.rows; ++r) {
        const KeyRange own = keys_seen(frame, head, first + r);
        const Block row{result.data + r * result.stride, result.stride, 1, result.columns};
        if (own.is_empty()) {
          std::fill_n(row.data, row.columns, 0.0F);
        } else {
          values.multiply({scores.data + r * scores.stride + own.begin - skipped, scores.stride},
                          value, own.begin, own.end - own.begin, row);
        }
      }
    }
    kernels.binary(Binary::kMul, {result.data, result.stride}, {factors.data(), 1, true}, result);
  }

  void attend(const Frame& frame, int64_t head, int64_t share, float* room) const {
    const float* key = keys.prepare(frame, head, room);
    const float* value = values.prepare(frame, head, room + keys.room());
    // Later blocks of causal attention take longer, so shares take turns.
    for (int64_t block = share; block < blocks; block += shares) {
      int64_t first = block_start(queries, blocks, block);
      const int64_t end = block_start(queries, blocks, block + 1);
      for (; first < end && keys_seen(frame, head, first).is_empty(); ++first) {
        std::fill_n(output.at(frame, head, first), values.columns(), 0.0F);
      }
      if (first == end) continue;
      attend_block(frame, head, first, end, key, value, room + keys.room() + values.room());
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_each(std::ssize(output.offsets) * shares, [&](int64_t task, int thread_id) {
      attend(frame, task / shares, task % shares, frame.at(scratch) + thread_id * scratch_size());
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
