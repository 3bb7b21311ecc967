// GroupQueryAttention: one action appends the new tokens to the caches, and the attention kernel
// reads those as they lie, in float32 or float16.

#include "ops/nn/group_query_attention.h"

#include <cmath>
#include <cstring>

#include "cpu/attention/attention.h"
#include "cpu/attention/cache_move.h"
#include "cpu/movement/copy.h"
#include "kernels/attention/attention.h"

namespace pellucid::cpu {
namespace {

/// The queries, keys or values of the new tokens. Each token has a dense row of all its heads.
struct TokenRows {
  TokenRows(const Node& node, group_query::Part part, const Target& target) {
    const Operand input = input_with_dense_rows(node.inputs[part.input], target);
    address = input.viewed({}, part.start).address;
    item_stride = input.strides[0];
    token_stride = input.strides[1];
  }

  Address address;
  int64_t item_stride;
  int64_t token_stride;
};

template <typename T>
struct AppendAction {
  static constexpr bool kIsHalf = sizeof(T) == 2;

  const kernels::Kernels& kernels;
  group_query::Step step;
  TokenRows query;
  TokenRows key;
  TokenRows value;
  CacheMove keys;
  CacheMove values;
  Address last_keys;
  /// Nowhere where they are not read.
  Address ids;
  Address cosines;
  Address sines;
  // What the attention kernel reads.
  Address queries;
  Address lengths;
  /// For float16, and each thread: a token's keys, its cosines and its sines.
  Address scratch;

  int64_t scratch_size() const { return round_up(step.key_heads * step.size + 2 * step.pairs, 16); }

  /// `count` elements as float32, for which it may use `room`.
  const float* as_floats(const T* data, int64_t count, float* room) const {
    if constexpr (kIsHalf) {
      kernels.widen(kernels::Storage::kFloat16, data, count, room);
      return room;
    } else {
      return data;
    }
  }

  void append(const Frame& frame, int64_t item, int64_t token, float* room) const {
    const int64_t size = step.size;
    const auto row_of = [&](const TokenRows& rows) {
      return frame.at<const T>(rows.address) + item * rows.item_stride + token * rows.token_stride;
    };
    const int32_t* lasts = frame.at<int32_t>(last_keys);
    const auto place_in = [&](const CacheMove& cache, int64_t head) {
      return reinterpret_cast<T*>(
          cache.row_at(frame, item * step.key_heads + head, step.past_of(lasts[item]) + token));
    };
    kernels::Rotation how{.pairs = step.pairs, .interleaved = step.interleaved};
    if (step.pairs > 0) {
      const int64_t start = step.row_of(lasts, frame.at<int64_t>(ids), item, token) * step.pairs;
      float* const tables = kIsHalf ? room + step.key_heads * size : nullptr;
      how.cosines = as_floats(frame.at<T>(cosines) + start, step.pairs, tables);
      how.sines = as_floats(frame.at<T>(sines) + start, step.pairs,
                            kIsHalf ? tables + step.pairs : nullptr);
    }

    float* const turned = frame.at(queries) + (item * step.tokens + token) * step.heads * size;
    kernels.attention->rotate(how, {as_floats(row_of(query), step.heads * size, turned), size},
                              {turned, size, step.heads, size});
    const kernels::Source recent{as_floats(row_of(key), step.key_heads * size, room), size};
    if constexpr (kIsHalf) {
      kernels.attention->rotate(how, recent, {room, size, step.key_heads, size});
    } else {
      kernels.attention->rotate(how, recent,
                                {place_in(keys, 0), step.room * size, step.key_heads, size});
    }
    for (int64_t head = 0; head < step.key_heads; ++head) {
      if constexpr (kIsHalf)
        kernels.attention->narrow(room + head * size, size, place_in(keys, head));
      std::memcpy(place_in(values, head), row_of(value) + head * size, size * sizeof(T));
    }
  }

  void operator()(const Frame& frame) const {
    // Checked first, since a task must not throw, and a failed run must not change the past.
    const int32_t* lasts = frame.at<int32_t>(last_keys);
    step.check(lasts, frame.at<int64_t>(ids));
    for (int64_t item = 0; item < step.batch; ++item) {
      frame.at<int64_t>(lengths)[item] = int64_t{lasts[item]} + 1;
    }
    const auto kept = [&](int64_t slab) { return step.past_of(lasts[slab / step.key_heads]); };
    keys.keep(frame, kept, true);
    values.keep(frame, kept, true);
    frame.threads.for_ranges(step.batch * step.tokens, ceil_div(kGrain, step.heads * step.size),
                             [&](int64_t begin, int64_t end, int thread_id) {
                               float* room = floats_at(frame, scratch, thread_id * scratch_size());
                               for (int64_t i = begin; i < end; ++i) {
                                 append(frame, i / step.tokens, i % step.tokens, room);
                               }
                             });
  }
};

/// A row-major input in float32.
Operand float_input(std::string_view name, const Target& target) {
  Operand given = target.row_major_input(name);
  if (given.type == ElementType::kFloat32) return given;
  Operand wide = target.builder.scratch(given.shape);
  target.builder.emit([widen = target.kernels.widen, from = given.address, to = wide.address,
                       count = given.size()](const Frame& frame) {
    widen(kernels::Storage::kFloat16, frame.at<uint16_t>(from), count, frame.at(to));
  });
  return wide;
}

Scoring scoring_of(const Node& node, const group_query::Step& step, const Operand& lengths,
                   const Target& target) {
  using namespace group_query;
  const Shape heads{step.batch, step.key_heads, step.heads / step.key_heads};
  const auto for_each_head = [&](const Operand& operand, const Shape& shape) {
    const Operand all =
        operand.viewed(Layout::dense(shape, row_major(4))
                           .broadcast({step.batch, step.heads, step.tokens, shape[3]}));
    return Stack(grouped(all, step.key_heads), heads);
  };
  Scoring scoring{.scale = static_cast<float>(step.scale),
                  .softcap = step.softcap,
                  .lengths = for_each_head(lengths, {step.batch, 1, 1, 1}),
                  .band = step.band,
                  .zeroes_hidden = true,
                  .may_be_fast = target.is_fast(node)};
  if (node.has_input(kBias)) {
    const Operand bias = float_input(node.inputs[kBias], target);
    scoring.bias = for_each_head(bias, bias.shape);
  }
  if (node.has_input(kSinks)) {
    scoring.sinks = for_each_head(float_input(node.inputs[kSinks], target), {1, step.heads, 1, 1});
  } else if (step.is_smooth) {
    const Operand zero{{}, ElementType::kFloat32, zero_filler(target.builder)};
    scoring.sinks = for_each_head(zero, {1, 1, 1, 1});
  }
  return scoring;
}

template <typename T>
void emit_group_query(const Node& node, const group_query::Step& step, const Target& target) {
  using namespace group_query;
  PlanBuilder& builder = target.builder;
  const ElementType type = builder.fact(node.inputs[kQuery]).type;
  const auto address_of = [&](Input input, bool is_read) {
    return is_read && node.has_input(input) ? target.row_major_input(node.inputs[input]).address
                                            : Address();
  };
  const auto output = [&](Output which, const Shape& shape) {
    if (!node.has_output(which)) return builder.scratch(shape, type);
    return builder.output(node.outputs[which], row_major(static_cast<int>(shape.size())));
  };
  const Shape cache{step.batch, step.key_heads, step.room, step.size};
  const Operand keys = output(kPresentKey, cache);
  const Operand values = output(kPresentValue, cache);
  const Operand queries = builder.scratch({step.batch, step.tokens, step.heads * step.size});
  const Operand lengths = builder.scratch({step.batch}, ElementType::kInt64);
  AppendAction<T> append{.kernels = target.kernels,
                         .step = step,
                         .query = {node, step.query, target},
                         .key = {node, step.key, target},
                         .value = {node, step.value, target},
                         .keys = plan_cache_move(node, kPastKey, keys, 2, target),
                         .values = plan_cache_move(node, kPastValue, values, 2, target),
                         .last_keys = address_of(kLastKeys, true),
                         .ids = address_of(kPositions, step.pairs > 0),
                         .cosines = address_of(kCosines, step.pairs > 0),
                         .sines = address_of(kSines, step.pairs > 0),
                         .queries = queries.address,
                         .lengths = lengths.address};
  constexpr bool kIsHalf = AppendAction<T>::kIsHalf;
  if (kIsHalf) append.scratch = builder.scratch({target.threads(), append.scratch_size()}).address;
  Scoring scoring = scoring_of(node, step, lengths, target);
  builder.emit(std::move(append));

  const Operand result = output(kResult, queries.shape);
  const Operand wide = kIsHalf ? builder.scratch(queries.shape) : result;
  emit_grouped_attention(by_heads(queries, step.heads), tokens_of(keys, 0, step.total),
                         tokens_of(values, 0, step.total), by_heads(wide, step.heads),
                         std::move(scoring), target);
  if (!kIsHalf) return;
  builder.emit([narrow = target.kernels.attention->narrow, from = wide.address, to = result.address,
                count = wide.size()](const Frame& frame) {
    narrow(frame.at(from), count, frame.at<uint16_t>(to));
  });
}

}  // namespace

bool lower_group_query_attention(const Node& node, const Target& target) {
  const ElementType type = target.builder.fact(node.inputs[0]).type;
  if (type != ElementType::kFloat32 && type != ElementType::kFloat16) return false;
  if (target.builder.constant(node.inputs[group_query::kTotalLength]) == nullptr) return false;
  const group_query::Step step(node, target.builder.input_facts(node));
  const auto scale = static_cast<float>(step.scale);
  if (step.batch * step.tokens * step.size == 0 || !std::isnormal(scale) || scale < 0) return false;
  (type == ElementType::kFloat32 ? emit_group_query<float> : emit_group_query<uint16_t>)(node, step,
                                                                                         target);
  return true;
}

}  // namespace pellucid::cpu
