#include "cpu/packed/int8_panels.h"

#include <algorithm>
#include <cstring>

namespace pellucid::cpu {
namespace {

using kernels::kIntegerPanelVectors;
using kernels::kMostPairSum;
using kernels::kStepDepth;

constexpr int64_t kWord = sizeof(int32_t);
constexpr int64_t kCacheLine = 64;

/// Moves to `excess` what makes a pair of `weights` too large, and says whether any was.
bool take_excess(std::span<int8_t> weights, int8_t* excess) {
  bool any = false;
  for (size_t i = 0; i < weights.size(); i += 2) {
    const int sum = weights[i] + weights[i + 1];
    // Such a pair has one sign, so its first weight can give all that, and keeps its sign.
    const int over = sum - std::clamp(sum, -kMostPairSum, kMostPairSum);
    weights[i] = static_cast<int8_t>(weights[i] - over);
    excess[i] = static_cast<int8_t>(over);
    excess[i + 1] = 0;
    any |= over != 0;
  }
  return any;
}

}  // namespace

IntegerLayout::IntegerLayout(int64_t lanes, int64_t depth, int64_t columns)
    : lanes_(lanes), depth_(depth), vectors_(ceil_div(columns, lanes)) {
  const int64_t steps = vectors_ * ceil_div(depth, kStepDepth);
  column_sums_ = steps * kStepDepth * lanes;
  zero_points_ = column_sums_ + vectors_ * lanes * kWord;
  first_extras_ = zero_points_ + vectors_ * lanes * kWord;
  has_zero_points_ = first_extras_ + (vectors_ + 1) * kWord;
  extras_ = has_zero_points_ + kWord;
  most_bytes_ = round_up(extras_ + steps * (kWord + kStepDepth * lanes), kCacheLine);
}

int64_t IntegerLayout::step_offset(int64_t vector, int64_t step) const {
  const int64_t panel = vector / kIntegerPanelVectors * kIntegerPanelVectors;
  const int64_t panel_vectors = std::min(kIntegerPanelVectors, vectors_ - panel);
  return (panel * ceil_div(depth_, kStepDepth) + step * panel_vectors + vector - panel) *
         kStepDepth * lanes_;
}

int64_t IntegerLayout::pack(const Matrices& matrices, const uint8_t* from, bool is_signed,
                            const uint8_t* zero_points, int64_t zero_point_stride,
                            std::byte* to) const {
  const auto words_at = [to](int64_t offset) { return reinterpret_cast<int32_t*>(to + offset); };
  const auto as_signed = [flip = is_signed ? 0 : kernels::kSignBit](uint8_t byte) {
    return static_cast<int8_t>(byte ^ flip);
  };
  const int64_t step_bytes = kStepDepth * lanes_;
  const int64_t steps = ceil_div(depth_, kStepDepth);
  std::memset(to, 0, extras_);
  // Unsigned, so that they wrap around as the kernel's sums do.
  auto* const column_sums = reinterpret_cast<uint32_t*>(to + column_sums_);
  for (int64_t column = 0; column < matrices.columns; ++column) {
    const int8_t zero_point = as_signed(zero_points[column * zero_point_stride]);
    words_at(zero_points_)[column] = zero_point;  // NOLINT(*-signed-char-misuse): it is a number.
    *words_at(has_zero_points_) |= zero_point != 0 ? 1 : 0;
    column_sums[column] = static_cast<uint32_t>(-zero_point * depth_);
  }

  std::byte* extra = to + extras_;
  int32_t extras = 0;
  for (int64_t vector = 0; vector < vectors_; ++vector) {
    const int64_t first = vector * lanes_;
    const int64_t width = std::min(lanes_, matrices.columns - first);
    for (int64_t step = 0; step < steps; ++step) {
      auto* weights = reinterpret_cast<int8_t*>(to) + step_offset(vector, step);
      const auto start = static_cast<int32_t>(step * kStepDepth);
      for (int64_t k = start; k < std::min(depth_, start + kStepDepth); ++k) {
        const uint8_t* row = from + matrices.offset_of(k, first);
        for (int64_t i = 0; i < width; ++i) {
          const int8_t weight = as_signed(row[i * matrices.column_stride]);
          weights[i * kStepDepth + k - start] = weight;
          column_sums[first + i] += weight;
        }
      }
      if (take_excess(std::span(weights, step_bytes), reinterpret_cast<int8_t*>(extra + kWord))) {
        std::memcpy(extra, &start, kWord);
        extra += kWord + step_bytes;
        ++extras;
      }
    }
    words_at(first_extras_)[vector + 1] = extras;
  }
  return extra - to;
}

void IntegerLayout::add_weights(const std::byte* packed, const Matrices& matrices,
                                uint8_t* to) const {
  const kernels::IntegerWeights weights = view(packed);
  for (int64_t vector = 0; vector < vectors_; ++vector) {
    const int64_t first = vector * lanes_;
    const auto add_step = [&](const int8_t* step, int64_t start) {
      for (int64_t k = start; k < std::min(depth_, start + kStepDepth); ++k) {
        uint8_t* row = to + matrices.offset_of(k, first);
        for (int64_t i = 0; i < std::min(lanes_, matrices.columns - first); ++i) {
          row[i * matrices.column_stride] += step[i * kStepDepth + k - start];
        }
      }
    };
    for (int64_t k = 0; k < depth_; k += kStepDepth) {
      add_step(weights.steps + step_offset(vector, k / kStepDepth), k);
    }
    for (int64_t i = weights.first_extras[vector]; i < weights.first_extras[vector + 1]; ++i) {
      const int8_t* extra = weights.extras + i * (kWord + kStepDepth * lanes_);
      int32_t start = 0;
      std::memcpy(&start, extra, kWord);
      add_step(extra + kWord, start);
    }
  }
}

kernels::IntegerWeights IntegerLayout::view(const std::byte* packed) const {
  const auto words_at = [packed](int64_t offset) {
    return reinterpret_cast<const int32_t*>(packed + offset);
  };
  return {.steps = reinterpret_cast<const int8_t*>(packed),
          .first_extras = words_at(first_extras_),
          .extras = reinterpret_cast<const int8_t*>(packed + extras_),
          .zero_points = *words_at(has_zero_points_) != 0 ? words_at(zero_points_) : nullptr,
          .column_sums = words_at(column_sums_),
          .depth = depth_};
}

int64_t Int8Panels::pack_into(const uint8_t* from, const uint8_t* zero_points,
                              std::byte* to) const {
  static constexpr uint8_t kZero = 0;
  int64_t end = 0;
  for (int64_t i = 0; i < std::ssize(matrices.offsets); ++i) {
    const uint8_t* own =
        zero_point_count == 0 ? &kZero : zero_points + i * matrices.columns % zero_point_count;
    end = i * layout.most_bytes();
    end += layout.pack(matrices, from + matrices.offsets[i], is_signed, own,
                       zero_point_count > 1 ? 1 : 0, to + end);
  }
  return end;
}

Tensor Int8Panels::pack(const Tensor& plain, const Target& target) const {
  Tensor roomy(ElementType::kUint8, {most_bytes()});
  const int64_t bytes = pack_into(reinterpret_cast<const uint8_t*>(plain.data()),
                                  constant_zero_points.bytes(), roomy.data());
  Tensor form = target.memory.allocate({ceil_div(bytes, sizeof(float))});
  std::memcpy(form.data(), roomy.data(), bytes);
  return form;
}

void Int8Panels::unpack(const Tensor& packed, Tensor& plain,
                        const kernels::Kernels& /*kernels*/) const {
  std::memset(plain.data(), is_signed ? 0 : kernels::kSignBit, plain.byte_size());
  for (int64_t i = 0; i < std::ssize(matrices.offsets); ++i) {
    layout.add_weights(packed.data() + i * layout.most_bytes(), matrices,
                       reinterpret_cast<uint8_t*>(plain.data()) + matrices.offsets[i]);
  }
}

}  // namespace pellucid::cpu
