// Brings both factors of an int8 GEMM into the forms that it reads.

#include "kernels/integer/panels.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// One step of `width` columns as signed bytes, a word for each column.
HWY_INLINE Integers gather_step(const IntegerMatrix& matrix, const uint8_t* from, int64_t width,
                                const int64_t* offsets) {
  const uint8_t flip = matrix.is_signed ? 0 : kSignBit;
  const Integers flips = hn::BitCast(kIntegerTag, hn::Set(kByteTag, flip));
  const int64_t stride = matrix.column_stride;
  const bool is_whole = width == kLanes && offsets[kStepDepth - 1] != kNoWeight;
  if (is_whole && stride == 1) {
    const auto row = [&](int k) {
      return hn::PromoteTo(kIntegerTag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), from + offsets[k]));
    };
    return (row(0) | hn::ShiftLeft<8>(row(1)) | hn::ShiftLeft<16>(row(2)) |
            hn::ShiftLeft<24>(row(3))) ^
           flips;
  }
  if (is_whole && offsets[1] == offsets[0] + 1 && offsets[2] == offsets[0] + 2 &&
      offsets[3] == offsets[0] + 3) {
    int32_t words[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) words[i] = load_word(from + offsets[0] + i * stride);
    return load_step(words) ^ flips;
  }
  uint8_t bytes[kLanes][kStepDepth] = {};
  for (int64_t k = 0; k < kStepDepth && offsets[k] != kNoWeight; ++k) {
    for (int64_t i = 0; i < width; ++i) bytes[i][k] = from[offsets[k] + i * stride] ^ flip;
  }
  return load_step(bytes);
}

HWY_INLINE Shorts sums_of_pairs(Integers words) {
  const Shorts pairs = hn::BitCast(kShortTag, words);
  return hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)) + hn::ShiftRight<8>(pairs);
}

HWY_INLINE Shorts excess_of(Integers words) {
  const Shorts sums = sums_of_pairs(words);
  const Shorts most = hn::Set(kShortTag, kMostPairSum);
  return sums - hn::Min(hn::Max(sums, hn::Neg(most)), most);
}

HWY_INLINE bool is_zero(Shorts x) { return hn::AllTrue(kShortTag, x == hn::Zero(kShortTag)); }

HWY_INLINE Integers wide_step(Integers words) {
  const Shorts pairs = hn::BitCast(kShortTag, words);
  const Shorts first = hn::ConcatEven(kShortTag, pairs, pairs);
  const Shorts last = hn::ConcatOdd(kShortTag, pairs, pairs);
  return hn::BitCast(kIntegerTag, hn::ConcatLowerLower(kShortTag, last, first));
}

HWY_INLINE Integers words_of_wide(Integers step) {
  constexpr hn::Rebind<uint16_t, Tag> kHalf;
  const auto pairs = hn::BitCast(hn::Repartition<uint16_t, Tag>(), step);
  return hn::PromoteTo(kIntegerTag, hn::LowerHalf(kHalf, pairs)) |
         hn::ShiftLeft<16>(hn::PromoteTo(kIntegerTag, hn::UpperHalf(kHalf, pairs)));
}

/// Moves what makes pairs of weights too large into extra steps.
class Splitter {
 public:
  explicit Splitter(ExtraStep* extras) : end_(extras) {}

  ExtraStep* end() const { return end_; }
  void end_group() { group_ = nullptr; }

  /// Returns what stays in the step itself.
  HWY_INLINE Integers split(Integers words, int64_t step) {
    const Shorts over = excess_of(words);
    if (is_zero(over)) return words;

    load_ += hn::Abs(over);
    if (group_ == nullptr || !hn::AllFalse(kShortTag, load_ > hn::Set(kShortTag, kMostPairSum))) {
      group_ = end_;
      load_ = hn::Abs(over);
    }
    // Such a pair has one sign, so its first weight can give all that, and keeps its sign.
    const auto excess = hn::BitCast(kByteTag, over & hn::Set(kShortTag, UINT8_MAX));
    *end_ = {.step = static_cast<int32_t>(step)};
    store_step(byte_step(hn::BitCast(kIntegerTag, excess)), end_->weights);
    ++end_;
    ++group_->group;
    return hn::BitCast(kIntegerTag, hn::BitCast(kByteTag, words) - excess);
  }

 private:
  ExtraStep* end_;
  ExtraStep* group_ = nullptr;
  /// For each pair, the sum of the sizes of its weights in the group.
  Shorts load_ = hn::Zero(kShortTag);
};

/// Of each word's signed bytes.
HWY_INLINE Integers byte_sums(Integers words) {
  const Integers halves = hn::BitCast(kIntegerTag, sums_of_pairs(words));
  return hn::ShiftRight<16>(hn::ShiftLeft<16>(halves)) + hn::ShiftRight<16>(halves);
}

HWY_INLINE void copy_flipped(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) {
  const auto copy = [&](int64_t at) {
    hn::StoreU(hn::LoadU(kByteTag, from + at) ^ hn::Set(kByteTag, flip), kByteTag, to + at);
  };
  if (count < kStepBytes) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ flip;
    return;
  }
  for (int64_t at = 0; at + kStepBytes < count; at += kStepBytes) copy(at);
  copy(count - kStepBytes);
}

}  // namespace

HWY_FLATTEN int64_t pack_integers(const IntegerMatrix& matrix, const uint8_t* from,
                                  ZeroPoints zero_points, void* to) {
  const IntegerPanels<uint8_t> panels(static_cast<uint8_t*>(to), matrix.steps, matrix.columns);
  int32_t any_zero_point = 0;
  for (int64_t column = 0; column < panels.vectors * kLanes; ++column) {
    const uint8_t byte = zero_points.data[lesser(column, matrix.columns - 1) * zero_points.stride];
    panels.zero_points[column] = (matrix.is_signed ? byte ^ kSignBit : byte) - kSignBit;
    any_zero_point |= panels.zero_points[column];
  }
  *panels.has_zero_points = any_zero_point;
  int32_t depth = 0;
  for (int64_t k = 0; k < matrix.steps * kStepDepth; ++k) {
    depth += matrix.depth_offsets[k] == kNoWeight ? 0 : 1;
  }

  int64_t large_steps = 0;
  for (int64_t vector = 0; vector < panels.vectors; ++vector) {
    const int64_t first = vector * kLanes;
    const int64_t width = lesser(kLanes, matrix.columns - first);
    Integers sums = splat_integer(-depth) * load_step(panels.zero_points + first);
    for (int64_t step = 0; step < matrix.steps; ++step) {
      const Integers words = gather_step(matrix, from + first * matrix.column_stride, width,
                                         matrix.depth_offsets + step * kStepDepth);
      sums += byte_sums(words);
      if constexpr (kMayWiden) large_steps += is_zero(excess_of(words)) ? 0 : 1;
      store_step(words, panels.step_of(vector, step));
    }
    store_step(sums, panels.column_sums + first);
  }

  const bool is_wide = large_steps > most_extra_steps(panels.vectors * panels.steps);
  *panels.is_wide = is_wide ? 1 : 0;
  Splitter splitter(panels.extras);
  panels.first_extras[0] = 0;
  for (int64_t vector = 0; vector < panels.vectors; ++vector) {
    for (int64_t step = 0; kSplitsWeights && step < matrix.steps; ++step) {
      uint8_t* const place = panels.step_of(vector, step);
      const Integers words = load_step(place);
      store_step(is_wide ? wide_step(words) : byte_step(splitter.split(words, step)), place);
    }
    splitter.end_group();
    panels.first_extras[vector + 1] = static_cast<int32_t>(splitter.end() - panels.extras);
  }
  return reinterpret_cast<uint8_t*>(splitter.end()) - panels.weights;
}

HWY_FLATTEN void unpack_integers(const IntegerMatrix& matrix, const void* packed, uint8_t* to) {
  const IntegerPanels<const uint8_t> panels(static_cast<const uint8_t*>(packed), matrix.steps,
                                            matrix.columns);
  const auto flips = hn::Set(kByteTag, matrix.is_signed ? 0 : kSignBit);
  const ExtraStep* extra = panels.extras;
  for (int64_t vector = 0; vector < panels.vectors; ++vector) {
    const int64_t first = vector * kLanes;
    for (int64_t step = 0; step < matrix.steps; ++step) {
      auto weights = hn::BitCast(kByteTag, load_step(panels.step_of(vector, step)));
      if (extra != panels.extras + panels.first_extras[vector + 1] && extra->step == step) {
        weights += hn::BitCast(kByteTag, load_step(extra++->weights));
      }
      uint8_t bytes[kLanes][kStepDepth];
      const Integers whole = hn::BitCast(kIntegerTag, weights ^ flips);
      store_step(*panels.is_wide != 0 ? words_of_wide(whole) : words_of(whole), bytes);
      const int64_t* offsets = matrix.depth_offsets + step * kStepDepth;
      for (int64_t k = 0; k < kStepDepth && offsets[k] != kNoWeight; ++k) {
        for (int64_t i = 0; i < lesser(kLanes, matrix.columns - first); ++i) {
          to[offsets[k] + (first + i) * matrix.column_stride] = bytes[i][k];
        }
      }
    }
  }
}

HWY_FLATTEN void copy_pixels(const uint8_t* from, int64_t pixels, int64_t channels,
                             int64_t channel_stride, uint8_t flip, uint8_t* to) {
  if (channel_stride == 1 || channels == 1) return copy_flipped(from, pixels * channels, flip, to);
  constexpr hn::CappedTag<uint8_t, 16> kBlock;
  constexpr int64_t kPixels = hn::MaxLanes(kBlock);
  int64_t done = 0;
  for (; channels == 3 && done + kPixels <= pixels; done += kPixels) {
    const auto plane = [&](int channel) {
      return hn::LoadU(kBlock, from + channel * channel_stride + done) ^ hn::Set(kBlock, flip);
    };
    hn::StoreInterleaved3(plane(0), plane(1), plane(2), kBlock, to + done * channels);
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t i = done; i < pixels; ++i) {
      to[i * channels + channel] = from[channel * channel_stride + i] ^ flip;
    }
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
