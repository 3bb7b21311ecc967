// Attention for few queries, which waits for memory. The heads of a group read its keys and values
// together. The keys are cut into chunks, each with a softmax of its own, which are merged
// afterwards. The length alone decides the chunks, so results do not depend on the threads.

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/attention/heads.h"
#include "kernels/attention/attention.h"

namespace pellucid::cpu {
namespace {

/// Shorter chunks stream more slowly.
constexpr int64_t kMostChunkKeys = 512;
/// Leaves room for whole vectors after any key.
constexpr int64_t kChunkStride = kMostChunkKeys + 16;
/// Further rows would gain nothing from sharing their keys.
constexpr int64_t kMostTeamRows = 32;

/// An even number, which two threads share evenly however many heads there are.
int64_t chunks_for(int64_t keys) {
  if (keys <= kMostChunkKeys / 4) return keys > 0 ? 1 : 0;
  return 2 * ceil_div(keys, 2 * kMostChunkKeys);
}

struct StreamedAttention : Heads {
  /// Heads of one group that are computed together. Each has a row for each query.
  struct Team {
    int64_t first;
    int64_t rows;
    /// What any of them sees.
    attention::KeyRange seen;

    int64_t length() const { return std::max<int64_t>(seen.end - seen.begin, 0); }
    int64_t chunks() const { return chunks_for(length()); }
    int64_t start_of(int64_t chunk) const { return seen.begin + length() * chunk / chunks(); }
  };

  int64_t team_size = 0;
  int64_t teams_in_group = 0;
  /// For each thread: a team's queries, then their scores.
  Address scratch;
  /// By chunk, head and query: the weighted sums of the values, and their kernels::RowWeights.
  Address sums;
  Address weights;

  int64_t sum_stride() const { return round_up(width, kernels.lanes); }
  int64_t query_stride() const { return round_up(depth, kernels.lanes); }
  int64_t scratch_size() const { return team_size * queries * (query_stride() + kChunkStride); }
  int64_t teams() const { return count() / members * teams_in_group; }
  int64_t slot(int64_t chunk, int64_t head) const { return (chunk * count() + head) * queries; }

  Team team_at(const Frame& frame, int64_t index) const {
    const int64_t member = index % teams_in_group * team_size;
    const int64_t first = index / teams_in_group * members + member;
    return {first,
            std::min(team_size, members - member) * queries,
            {keys_seen(frame, first, 0).begin, keys_seen(frame, first, queries - 1).end}};
  }

  /// y = x times the matrix at `data`, which has `length` rows and is dense along one axis.
  void multiply(kernels::Source x, const Stack& matrix, const std::byte* data, int64_t length,
                const kernels::Block& y, const std::byte* next = nullptr) const {
    const bool by_rows = matrix.column_stride == 1;
    const kernels::CacheRows rows{.data = data,
                                  .stride = by_rows ? matrix.row_stride : matrix.column_stride,
                                  .storage = storage,
                                  .next = next};
    (by_rows ? kernels.attention->combine : kernels.attention->dot)(x, rows, length, y);
  }

  /// `next` is the key with which the following task starts.
  void attend_chunk(const Frame& frame, const Team& team, int64_t chunk, const std::byte* next,
                    float* room) const {
    const int64_t begin = team.start_of(chunk);
    const int64_t end = team.start_of(chunk + 1);
    const auto part_seen = [&](int64_t row) {
      const attention::KeyRange own = keys_seen(frame, team.first, row % queries);
      return attention::KeyRange{std::max(own.begin, begin), std::min(own.end, end)};
    };
    for (int64_t row = 0; row < team.rows; ++row) {
      const float* from = query.at(frame, team.first + row / queries, row % queries);
      float* to = room + row * query_stride();
      if (query.column_stride == 1) {
        std::copy_n(from, depth, to);
      } else {
        for (int64_t i = 0; i < depth; ++i) to[i] = from[i * query.column_stride];
      }
    }
    float* const scores = room + team.rows * query_stride();
    const std::byte* values = value_at(frame, team.first, begin);
    multiply({room, query_stride()}, key, key_at(frame, team.first, begin), depth,
             {scores, kChunkStride, team.rows, end - begin}, values);

    auto* row_weights = frame.at<kernels::RowWeights>(weights) + slot(chunk, team.first);
    bool hides = false;
    for (int64_t row = 0; row < team.rows; ++row) {
      const attention::KeyRange own = part_seen(row);
      float* const line = scores + row * kChunkStride;
      hides = hides || own.end - own.begin != end - begin;
      if (own.is_empty()) {
        row_weights[row] = {-std::numeric_limits<float>::infinity(), 0};
        std::fill_n(line, end - begin, 0.0F);
        continue;
      }
      weigh(frame, team.first + row / queries, row % queries, own.begin,
            {line + own.begin - begin, kChunkStride, 1, own.end - own.begin}, row_weights + row);
      std::fill(line, line + own.begin - begin, 0.0F);
      std::fill(line + own.end - begin, line + end - begin, 0.0F);
    }

    float* const result = frame.at(sums) + slot(chunk, team.first) * sum_stride();
    multiply({scores, kChunkStride}, value, values, end - begin,
             {result, sum_stride(), team.rows, width}, next);
    // A weight of zero does not hide a value that is not finite, which shows in every row.
    if (!hides || std::all_of(result, result + width, [](float x) { return std::isfinite(x); })) {
      return;
    }
    for (int64_t row = 0; row < team.rows; ++row) {
      const attention::KeyRange own = part_seen(row);
      const int64_t first = own.is_empty() ? begin : own.begin;
      multiply({scores + row * kChunkStride + first - begin}, value,
               value_at(frame, team.first, first), std::max<int64_t>(own.end - own.begin, 0),
               {result + row * sum_stride(), sum_stride(), 1, width});
    }
  }

  /// Adds up the chunks of one row of a team.
  void merge(const Frame& frame, const Team& team, int64_t row) const {
    const int64_t head = team.first + row / queries;
    float* const result = output.at(frame, head, row % queries);
    const auto part = [&](int64_t chunk) {
      return frame.at<kernels::RowWeights>(weights)[slot(chunk, team.first) + row];
    };
    kernels::RowWeights whole{-std::numeric_limits<float>::infinity(), 0};
    bool is_nan = false;
    for (int64_t chunk = 0; chunk < team.chunks(); ++chunk) {
      whole.peak = std::max(whole.peak, part(chunk).peak);
      is_nan = is_nan || std::isnan(part(chunk).total);
    }
    std::fill_n(result, width, 0.0F);
    for (int64_t chunk = 0; chunk < team.chunks(); ++chunk) {
      const float weight = is_nan ? 0 : relative_weight(part(chunk), whole.peak);
      const int64_t offset = (slot(chunk, team.first) + row) * sum_stride();
      kernels.combine_rows({frame.at(sums), &offset, 1}, &weight, 0, result, result, width);
      whole.total += weight * part(chunk).total;
    }
    if (team.chunks() == 0) return;
    const float factor = normalizer(frame, head, whole);
    kernels.binary(kernels::Binary::kMul, {result}, {&factor, 0, true}, {result, 0, 1, width});
  }

  void operator()(const Frame& frame) const {
    int64_t chunks = 0;
    int64_t elements = 0;
    for (int64_t i = 0; i < teams(); ++i) {
      const Team team = team_at(frame, i);
      chunks = std::max(chunks, team.chunks());
      elements += team.length() * (depth + width);
    }
    const Threads threads = elements < 2 * kGrain ? Threads(1) : frame.threads;
    threads.for_each(teams() * chunks, [&](int64_t task, int thread_id) {
      const Team team = team_at(frame, task / chunks);
      const int64_t chunk = task % chunks;
      if (chunk >= team.chunks()) return;
      const bool is_last = chunk + 1 == team.chunks();
      const Team next = is_last ? team_at(frame, (task / chunks + 1) % teams()) : team;
      const int64_t start =
          is_last ? std::min(next.seen.begin, keys - 1) : team.start_of(chunk + 1);
      attend_chunk(frame, team, chunk, key_at(frame, next.first, start),
                   frame.at(scratch) + thread_id * scratch_size());
    });
    const int64_t grain = ceil_div(kGrain, (chunks + 1) * team_size * queries * width);
    threads.for_ranges(teams(), grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const Team team = team_at(frame, i);
        for (int64_t row = 0; row < team.rows; ++row) merge(frame, team, row);
      }
    });
  }
};

}  // namespace

void emit_streamed_attention(Heads heads, const Target& target) {
  PlanBuilder& builder = target.builder;
  StreamedAttention action{std::move(heads)};
  action.team_size =
      ceil_div(action.members, ceil_div(action.members, kMostTeamRows / action.queries));
  action.teams_in_group = ceil_div(action.members, action.team_size);
  const int64_t slots = action.slot(chunks_for(action.keys), 0);
  action.scratch = builder.scratch({target.threads(), action.scratch_size()}).address;
  action.sums = builder.scratch({slots, action.sum_stride()}).address;
  action.weights = builder.scratch({slots, sizeof(kernels::RowWeights) / sizeof(float)}).address;
  builder.emit(std::move(action));
}

}  // namespace pellucid::cpu
