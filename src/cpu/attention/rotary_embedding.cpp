// RotaryEmbedding. It waits for memory, so plain loops that the compiler vectorises serve.

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/lowering.h"
#include "ops/nn/attention.h"
#include "ops/shapes/broadcast.h"

namespace pellucid::cpu {
namespace {

using namespace rotary;

/// Rotates kCount pairs, which are neighbours, or else `apart` from each other.
template <bool kInterleaved, int kCount>
void rotate_some(const float* x, const float* cosines, const float* sines, int64_t apart,
                 float* y) {
  constexpr int kStep = kInterleaved ? 2 : 1;
  // All are read before any is written, so the compiler need not fear that they overlap.
  std::array<float, kCount> first;
  std::array<float, kCount> second;
  for (int i = 0; i < kCount; ++i) {
    first[i] = cosines[i] * x[i * kStep] - sines[i] * x[i * kStep + apart];
    second[i] = sines[i] * x[i * kStep] + cosines[i] * x[i * kStep + apart];
  }
  if constexpr (kInterleaved) {
    for (int i = 0; i < kCount; ++i) {
      y[2 * i] = first[i];
      y[2 * i + 1] = second[i];
    }
  } else {
    std::memcpy(y, first.data(), sizeof(first));
    std::memcpy(y + apart, second.data(), sizeof(second));
  }
}

template <bool kInterleaved>
void rotate(const float* x, const float* cosines, const float* sines, int64_t pairs, float* y) {
  constexpr int kStep = kInterleaved ? 2 : 1;
  const int64_t apart = kInterleaved ? 1 : pairs;
  int64_t i = 0;
  for (; i + 4 <= pairs; i += 4) {
    rotate_some<kInterleaved, 4>(x + i * kStep, cosines + i, sines + i, apart, y + i * kStep);
  }
  for (; i < pairs; ++i) {
    rotate_some<kInterleaved, 1>(x + i * kStep, cosines + i, sines + i, apart, y + i * kStep);
  }
}

struct RotaryAction {
  Address x;
  HeadLayout from;
  Address y;
  HeadLayout to;
  Address cosines;
  Address sines;
  Shape cache;
  /// May be nowhere: then the caches have a row for each token.
  Address positions;
  int64_t position_count = 0;
  /// Along the batch and the tokens, in the positions or else in the rows of the caches.
  Strides token_strides;
  bool interleaved;

  void operator()(const Frame& frame) const {
    const int64_t* ids = frame.at<const int64_t>(positions);
    // Checked first, since a task must not throw.
    for (int64_t i = 0; i < position_count; ++i) cache_row(ids[i], cache[0]);

    const int64_t heads = from.shape[1];
    const int64_t tokens = from.shape[2];
    const int64_t size = from.shape[3];
    const int64_t pairs = cache.back();
    const auto turn = interleaved ? rotate<true> : rotate<false>;
    const auto turn_token = [&](int64_t batch, int64_t token) {
      int64_t row = batch * token_strides[0] + token * token_strides[1];
      if (ids != nullptr) row = cache_row(ids[row], cache[0]);
      for (int64_t head = 0; head < heads; ++head) {
        const float* source = frame.at(x) + from.offset(batch, head, token);
        float* result = frame.at(y) + to.offset(batch, head, token);
        turn(source, frame.at(cosines) + row * pairs, frame.at(sines) + row * pairs, pairs, result);
        std::copy(source + 2 * pairs, source + size, result + 2 * pairs);
      }
    };
    frame.threads.for_ranges(from.shape[0] * tokens, ceil_div(kGrain, heads * size),
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t i = begin; i < end; ++i)
                                 turn_token(i / tokens, i % tokens);
                             });
  }
};

}  // namespace

bool lower_rotary_embedding(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  Operand x = builder.input(node.inputs[kX]);
  if (x.strides.back() != 1) x = target.row_major_input(node.inputs[kX]);
  AxisOrder order = x.order();
  std::ranges::stable_partition(order, [&](int axis) { return axis + 1 < x.rank(); });
  const Operand y = builder.output(node.outputs[0], order);
  const int64_t heads = node.attributes.integer("num_heads", 0);
  RotaryAction action{.x = x.address,
                      .from = {x.shape, x.strides, heads},
                      .y = y.address,
                      .to = {y.shape, y.strides, heads},
                      .cosines = target.row_major_input(node.inputs[kCosines]).address,
                      .sines = target.row_major_input(node.inputs[kSines]).address,
                      .cache = target.shape(node.inputs[kCosines]),
                      .interleaved = attribute<bool>(node, "interleaved")};
  Shape tokens(action.cache.begin(), action.cache.begin() + 2);
  if (node.has_input(kPositions)) {
    const Operand positions = target.row_major_input(node.inputs[kPositions]);
    action.positions = positions.address;
    action.position_count = positions.size();
    tokens = positions.shape;
  }
  action.token_strides = broadcast_strides(tokens, Shape{x.shape[0], action.from.shape[2]});
  builder.emit(std::move(action));
  builder.name_kernel("rotary");
  return true;
}

}  // namespace pellucid::cpu
