// Attention for many queries, as GEMMs. Only the scores of a block of queries exist at once.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/attention/fast_factors.h"
#include "cpu/matmul/gemm.h"
#include "cpu/packed/float_panels.h"

namespace pellucid::cpu {
namespace {

constexpr int64_t kMostQueries = FastFactors::kMostQueries;

/// The keys or the values in panels, as the right-hand side of GEMMs.
class Factor {
 public:
  /// `offsets` has the place of each step of depth in a row of the left-hand side.
  Factor(const kernels::Kernels& kernels, const float* data, int64_t depth, int64_t columns,
         const int64_t* offsets)
      : kernels_(kernels),
        data_(data),
        depth_(depth),
        panels_(kernels, columns),
        offsets_(offsets) {}

  /// The columns to compute when `count` are wanted. Whole vectors are stored faster.
  int64_t columns_covering(int64_t count) const {
    return round_up(panels_.start(ceil_div(count, kernels_.panel_columns)), kernels_.lanes);
  }

  /// The last column, up to `column`, at which a GEMM can start.
  int64_t start_before(int64_t column) const {
    return panels_.start(std::min(column / kernels_.panel_columns, panels_.count() - 1));
  }

  /// y = x times the columns from `start` on.
  void multiply_columns(kernels::Source x, int64_t start, const kernels::Block& y) const {
    multiply(x, data_ + start * depth_, depth_, y);
  }

  /// y = x times `used` rows from `skipped` on.
  void multiply_rows(kernels::Source x, int64_t skipped, int64_t used,
                     const kernels::Block& y) const {
    // Panels follow each other without a gap only if all their rows are used.
    if (used == depth_) return multiply(x, data_, used, y);
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const int64_t begin = panels_.start(panel);
      const int64_t columns = panels_.start(panel + 1) - begin;
      multiply(x, data_ + begin * depth_ + skipped * round_up(columns, kernels_.lanes), used,
               {y.data + begin, y.stride, y.rows, columns});
    }
  }

 private:
  void multiply(kernels::Source x, const float* b, int64_t depth, const kernels::Block& y) const {
    kernels_.multiply({.a = x.data,
                       .a_stride = x.stride,
                       .depth_offsets = offsets_,
                       .depth = depth,
                       .b = b,
                       .c = y});
  }

  const kernels::Kernels& kernels_;
  const float* data_;
  int64_t depth_;
  Panels panels_;
  const int64_t* offsets_;
};

struct PackedAttention : Heads {
  int64_t blocks = 0;
  /// The tasks among which a head's blocks of queries are divided.
  int64_t shares = 0;
  bool is_fast = false;
  /// For each thread: packed keys, packed values, room for scores or for widening, and
  /// FastFactors'.
  Address scratch;
  /// The offsets of a query's elements, then of a row's weights.
  Address tables;

  int64_t padded(int64_t floats) const { return round_up(floats, kernels.lanes); }
  int64_t key_room() const { return depth * padded(keys); }
  int64_t value_room() const { return keys * padded(width); }
  int64_t float_room() const {
    const int64_t widened = holds_halves() ? std::max(depth, width) : 0;
    return key_room() + value_room() +
           std::max(std::min(queries, kMostQueries), widened) * padded(keys);
  }
  int64_t scratch_size() const {
    return float_room() + (is_fast ? FastFactors::room_size(*this) : 0);
  }

  /// The group whose keys and values are in a thread's room.
  struct Packed {
    int64_t group;
    bool is_rounded;
  };

  /// Packs the keys and values of the first `length` tokens. Returns whether it rounded them too.
  bool pack(const Frame& frame, int64_t head, int64_t length, float* room) const {
    float* const spare = room + key_room() + value_room();
    const auto as_floats = [&](const std::byte* data, int64_t& token_stride, int64_t size) {
      if (!holds_halves()) return reinterpret_cast<const float*>(data);
      for (int64_t token = 0; token < length; ++token) {
        kernels.widen(storage, data + token * token_stride * cache_element_bytes(), size,
                      spare + token * size);
      }
      token_stride = size;
      return static_cast<const float*>(spare);
    };
    Matrices matrix{.columns = length,
                    .column_stride = key.column_stride,
                    .run = depth,
                    .run_stride = key.row_stride};
    const float* from = as_floats(key_at(frame, head, 0), matrix.column_stride, depth);
    pack_matrix(kernels, matrix, from, room);
    matrix = {.columns = width,
              .column_stride = value.column_stride,
              .run = length,
              .run_stride = value.row_stride};
    from = as_floats(value_at(frame, head, 0), matrix.run_stride, width);
    pack_matrix(kernels, matrix, from, room + key_room());
    return is_fast && FastFactors(*this, length, room + float_room())
                          .round(room, room + key_room(), {from, matrix.run_stride});
  }

  /// For the queries [first, end), of which the first sees a key.
  void attend_block(const Frame& frame, int64_t head, int64_t first, int64_t end,
                    const Factor& packed_keys, const Factor& packed_values,
                    const FastFactors* rounded, float* room) const {
    const int64_t seen = keys_seen(frame, head, end - 1).end;
    const int64_t skipped = packed_keys.start_before(keys_seen(frame, head, first).begin);
    const int64_t computed = packed_keys.columns_covering(seen) - skipped;
    const kernels::Block scores{room, computed, end - first, seen - skipped};
    const kernels::Source rows{query.at(frame, head, first), query.row_stride};
    const kernels::Block products{scores.data, scores.stride, scores.rows, computed};
    if (rounded == nullptr || !rounded->multiply_keys(rows, skipped, products)) {
      packed_keys.multiply_columns(rows, skipped, products);
    }

    std::array<kernels::RowWeights, kMostQueries> weights;
    weigh(frame, head, first, skipped, scores, weights.data());
    const kernels::Block result{output.at(frame, head, first), output.row_stride, scores.rows,
                                width};
    if (rounded != nullptr && skipped == 0) {
      rounded->multiply_values(scores, result);
    } else {
      packed_values.multiply_rows({scores.data, scores.stride}, skipped, scores.columns, result);
    }
    // A weight of zero does not hide a value that is not finite. That shows in every row, which
    // then gets only the values that it can see.
    if (!std::all_of(result.data, result.data + width, [](float x) { return std::isfinite(x); })) {
      for (int64_t r = 0; r < scores.rows; ++r) {
        const attention::KeyRange own = keys_seen(frame, head, first + r);
        const kernels::Block row{result.data + r * result.stride, result.stride, 1, width};
        if (own.is_empty()) {
          std::fill_n(row.data, width, 0.0F);
        } else {
          packed_values.multiply_rows({scores.data + r * scores.stride + own.begin - skipped},
                                      own.begin, own.end - own.begin, row);
        }
      }
    }
    std::array<float, kMostQueries> factors;
    for (int64_t r = 0; r < scores.rows; ++r) factors[r] = normalizer(frame, head, weights[r]);
    kernels.binary(kernels::Binary::kMul, {result.data, result.stride}, {factors.data(), 1, true},
                   result);
  }

  void attend(const Frame& frame, int64_t head, int64_t share, float* room, Packed& packed) const {
    const int64_t length = std::max<int64_t>(keys_seen(frame, head, queries - 1).end, 1);
    if (packed.group != head / members) packed = {head / members, pack(frame, head, length, room)};
    const FastFactors rounded(*this, length, room + float_room());
    const int64_t* offsets = frame.at<int64_t>(tables);
    const Factor packed_keys(kernels, room, depth, length, offsets);
    const Factor packed_values(kernels, room + key_room(), length, width, offsets + depth);
    // Later blocks of causal attention take longer, so shares take turns.
    for (int64_t block = share; block < blocks; block += shares) {
      int64_t first = block_start(queries, blocks, block);
      const int64_t end = block_start(queries, blocks, block + 1);
      for (; first < end && keys_seen(frame, head, first).is_empty(); ++first) {
        std::fill_n(output.at(frame, head, first), width, 0.0F);
      }
      if (first == end) continue;
      attend_block(frame, head, first, end, packed_keys, packed_values,
                   packed.is_rounded ? &rounded : nullptr, room + key_room() + value_room());
    }
  }

  void operator()(const Frame& frame) const {
    int64_t longest = 0;
    for (int64_t head = 0; head < count(); head += members) {
      longest = std::max(longest, keys_seen(frame, head, queries - 1).end);
    }
    int64_t* offsets = frame.at<int64_t>(tables);
    for (int64_t i = 0; i < depth; ++i) offsets[i] = i * query.column_stride;
    std::iota(offsets + depth, offsets + depth + longest, 0);

    // A thread's tasks follow each other, so it seldom packs a group that another has too.
    std::array<Packed, Threads::kMost> packed;
    std::fill_n(packed.begin(), frame.threads.count(), Packed{-1, false});
    frame.threads.for_each(count() * shares, [&](int64_t task, int thread_id) {
      attend(frame, task / shares, task % shares, frame.at(scratch) + thread_id * scratch_size(),
             packed[thread_id]);
    });
  }
};

}  // namespace

void emit_packed_attention(Heads heads, const Target& target) {
  PackedAttention action{std::move(heads)};
  // A block computes the keys that any of its queries sees, which in a short causal prompt wastes
  // more than small blocks cost.
  const bool is_wasteful = action.scoring.band.after == 0 && action.keys <= 1024;
  action.blocks = ceil_div(action.queries, is_wasteful ? kMostQueries / 2 : kMostQueries);
  const int64_t wanted = target.threads() == 1 ? 1 : ceil_div(6 * target.threads(), action.count());
  action.shares = std::min(action.blocks, wanted);
  action.is_fast = action.scoring.may_be_fast && FastFactors::suit(action);
  if (action.is_fast) set_fast_arithmetic(target);
  action.scratch = target.builder.scratch({target.threads(), action.scratch_size()}).address;
  action.tables = target.builder.scratch({action.depth + action.keys}, ElementType::kInt64).address;
  target.builder.emit(std::move(action));
}

}  // namespace pellucid::cpu
