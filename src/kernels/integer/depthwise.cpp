// Depthwise convolution of int8. A dot product wants the neighbouring taps of one channel in one
// lane. So each input row is spread in that way once, into a ring that the filter's rows share.

#include "kernels/integer/depthwise.h"

#include "kernels/families.h"
#include "kernels/simd/bytes.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace bytes {
namespace {

// spread() gives the v-th vector of a step's inputs. add_step() multiplies for the q-th quarter.
#if defined(PELLUCID_HAS_DOT_PRODUCT)
constexpr int kStepTaps = 4;
constexpr int kStepVectors = 4;
constexpr bool kTakesSigned = HWY_ARCH_ARM;

HWY_INLINE Bytes spread(const Bytes (&taps)[kStepTaps], int v) {
  return interleave(kShortTag, v % 2, interleave(kByteTag, v / 2, taps[0], taps[1]),
                    interleave(kByteTag, v / 2, taps[2], taps[3]));
}

HWY_INLINE Integers add_step(Integers sums, Bytes x, Bytes w, int /*q*/) {
#if HWY_ARCH_ARM
  return Integers(vdotq_s32(sums.raw, vreinterpretq_s8_u8(x.raw), vreinterpretq_s8_u8(w.raw)));
#elif HWY_TARGET == HWY_AVX3
  // With the intrinsic, g++ 12 copies each sum before and after.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(w.raw));
  return sums;
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "x"(w.raw));
  return sums;
#endif
}
#elif HWY_ARCH_ARM
constexpr int kStepTaps = 1;
constexpr int kStepVectors = 2;
constexpr bool kTakesSigned = false;

HWY_INLINE Bytes spread(const Bytes (&taps)[kStepTaps], int v) {
  return interleave(kByteTag, v, taps[0], hn::Zero(kByteTag));
}

HWY_INLINE Integers add_step(Integers sums, Bytes x, Bytes w, int q) {
  const int16x8_t a = vreinterpretq_s16_u8(x.raw);
  const int16x8_t b = vreinterpretq_s16_u8(w.raw);
  return Integers(q % 2 == 0 ? vmlal_s16(sums.raw, vget_low_s16(a), vget_low_s16(b))
                             : vmlal_high_s16(sums.raw, a, b));
}
#else
constexpr int kStepTaps = 2;
constexpr int kStepVectors = 4;
constexpr bool kTakesSigned = false;

HWY_INLINE Bytes spread(const Bytes (&taps)[kStepTaps], int v) {
  return interleave(kByteTag, v % 2, interleave(kByteTag, v / 2, taps[0], taps[1]),
                    hn::Zero(kByteTag));
}

HWY_INLINE Integers add_step(Integers sums, Bytes x, Bytes w, int /*q*/) {
  Integers unused = hn::Zero(kIntegerTag);
  sums = hn::ReorderWidenMulAccumulate(kIntegerTag, hn::BitCast(kShortTag, x),
                                       hn::BitCast(kShortTag, w), sums, unused);
  asm("" : "+v"(sums.raw));  // Or all products are made first, and spilled.
  return sums;
}
#endif

constexpr int64_t kStepBytes = kStepVectors * kSize;
constexpr int kTilePeriods = kRegisters == 32 ? 4 : 3;

/// Puts the quarters into the order of their bytes.
HWY_INLINE void restore_order([[maybe_unused]] Vector (&x)[kQuarters]) {
#if HWY_TARGET == HWY_AVX3
  for (int round = 0; round < 2; ++round) {
    const auto even = [](Vector a, Vector b) {
      return Vector{_mm512_shuffle_f32x4(a.raw, b.raw, 0x88)};
    };
    const auto odd = [](Vector a, Vector b) {
      return Vector{_mm512_shuffle_f32x4(a.raw, b.raw, 0xDD)};
    };
    const Vector y[] = {even(x[0], x[1]), even(x[2], x[3]), odd(x[0], x[1]), odd(x[2], x[3])};
    unroll<kQuarters>([&](int q) { x[q] = y[q]; });
  }
#elif HWY_TARGET == HWY_AVX2
  const Vector y[] = {
      hn::ConcatLowerLower(kTag, x[1], x[0]), hn::ConcatLowerLower(kTag, x[3], x[2]),
      hn::ConcatUpperUpper(kTag, x[1], x[0]), hn::ConcatUpperUpper(kTag, x[3], x[2])};
  unroll<kQuarters>([&](int q) { x[q] = y[q]; });
#endif
}

/// Bounds steps so that nearest() can take them. NaN becomes the least byte.
HWY_INLINE Vector within_int32(Vector steps) {
#if HWY_ARCH_ARM
  return number_at_least(steps, splat(-0x1p30F));
#else
  return at_most(steps, splat(0x1p30F));
#endif
}

/// Some periods of one strip, down all rows.
template <bool kGivesBytes>
class Strip {
 public:
  HWY_INLINE Strip(const ByteDepthwise& band, int64_t index, int64_t first, int64_t periods)
      : band_(band),
        lane_(index * kSize),
        start_(first * band.period + lane_),
        periods_(periods),
        reach_((band.height - 1) * band.dilation + 1),
        step_size_(periods * kStepBytes),
        slot_size_(band.steps * step_size_),
        weights_(band.weights + index * band.layers * band.height * band.steps * kStepBytes),
        narrowing_(band.result) {}

  HWY_INLINE void run() const {
    const int64_t ring_size = reach_ * slot_size_;
    // The next row takes the place of the oldest, at which the next window starts.
    int64_t slot = 0;
    for (int64_t row = 0, next = 0; row < band_.rows; ++row) {
      const int64_t top = row * band_.stride;
      for (next = greater(next, top); next < top + reach_; ++next) {
        spread_row(band_.input + next * band_.input_stride + start_, band_.ring + slot);
        slot = slot + slot_size_ == ring_size ? 0 : slot + slot_size_;
      }
      run_tiles<kTilePeriods>(row, slot, 0);
    }
  }

 private:
  HWY_INLINE void spread_row(const uint8_t* from, uint8_t* to) const {
    for (int64_t step = 0; step < band_.steps; ++step) {
      const uint8_t* sources[kStepTaps];
      unroll<kStepTaps>(
          [&](int k) { sources[k] = from + band_.tap_offsets[step * kStepTaps + k]; });
      for (int64_t i = 0, end = periods_ * band_.period; i < end; i += band_.period) {
        Bytes taps[kStepTaps];
        unroll<kStepTaps>([&](int k) { taps[k] = load(sources[k] + i); });
        unroll<kStepVectors>([&](int v) { store(spread(taps, v), to + v * kSize); });
        to += kStepBytes;
      }
    }
  }

  template <int kPeriods>
  HWY_INLINE void run_tiles(int64_t row, int64_t top_slot, int64_t done) const {
    for (; done + kPeriods <= periods_; done += kPeriods) run_tile<kPeriods>(row, top_slot, done);
    if constexpr (kPeriods > 1) {
      if (done < periods_) run_tiles<kPeriods - 1>(row, top_slot, done);
    }
  }

  template <int kPeriods>
  HWY_INLINE void run_tile(int64_t row, int64_t top_slot, int64_t first) const {
    Integers sums[kPeriods][kQuarters];
    unroll<kQuarters>([&](int q) {
      const Integers offsets = hn::LoadU(kIntegerTag, band_.offsets + lane_ + q * kLanes);
      unroll<kPeriods>([&](int p) { sums[p][q] = offsets; });
    });
    const int64_t ring_size = reach_ * slot_size_;
    const uint8_t* w = weights_;
    int64_t slot = top_slot;
    // The rows of all layers in one loop, which cannot be empty, keep the sums in their registers.
    int64_t y = 0;
    int64_t left = band_.layers * band_.height;
    do {
      const uint8_t* x = band_.ring + slot + first * kStepBytes;
      int64_t steps = band_.steps;
      do {
        unroll<kQuarters>([&](int q) {
          const int64_t at = q * kStepVectors / kQuarters * kSize;
          const Bytes weights = load(w + at);
          unroll<kPeriods>([&](int p) {
            sums[p][q] = add_step(sums[p][q], load(x + p * kStepBytes + at), weights, q);
          });
        });
        x += step_size_;
        w += kStepBytes;
      } while (--steps > 0);
      slot += band_.dilation * slot_size_;
      if (slot >= ring_size) slot -= ring_size;
      if (++y == band_.height) {
        y = 0;
        slot = top_slot;
      }
    } while (--left > 0);
    unroll<kPeriods>([&](int p) { finish(sums[p], row, start_ + (first + p) * band_.period); });
  }

  HWY_INLINE void finish(const Integers (&sums)[kQuarters], int64_t row, int64_t place) const {
    Vector y[kQuarters];
    unroll<kQuarters>([&](int q) {
      y[q] = hn::ConvertTo(kTag, sums[q]) * kWhole.load(band_.scales + lane_ + q * kLanes);
    });
    if (band_.biases != nullptr) {
      unroll<kQuarters>(
          [&](int q) { y[q] = rounded(y[q]) + kWhole.load(band_.biases + lane_ + q * kLanes); });
    }
    // What lies beyond the period is right too, since the filters go on.
    const int64_t room = band_.row_size - place;
    const int64_t at = row * band_.row_size + place;
    if constexpr (kGivesBytes) {
      const Bytes result = narrowing_([&](int q) { return within_int32(y[q]); });
      if (HWY_LIKELY(room >= kSize)) return store(result, band_.bytes + at);
      store_part(result, band_.bytes + at, room);
    } else {
      restore_order(y);
      float part[kSize];
      float* to = room >= kSize ? band_.floats + at : part;
      unroll<kQuarters>([&](int q) { kWhole.store(y[q], to + q * kLanes); });
      if (room < kSize) __builtin_memcpy(band_.floats + at, part, room * sizeof(float));
    }
  }

  /// A copy, which no store of bytes can change.
  const ByteDepthwise band_;
  const int64_t lane_;
  const int64_t start_;
  const int64_t periods_;
  const int64_t reach_;
  const int64_t step_size_;
  const int64_t slot_size_;
  const uint8_t* const weights_;
  const Narrowing narrowing_;
};

template <bool kGivesBytes>
HWY_NOINLINE HWY_FLATTEN void run_strip(const ByteDepthwise& band, int64_t index, int64_t first,
                                        int64_t periods) {
  Strip<kGivesBytes>(band, index, first, periods).run();
}

void run_depthwise(const ByteDepthwise& band) {
  for (int64_t first = 0; first * band.period < band.row_size; first += band.ring_periods) {
    const int64_t rest = band.row_size - first * band.period;
    for (int64_t index = 0; index * kSize < lesser(band.period, rest); ++index) {
      const int64_t periods = (rest - index * kSize + band.period - 1) / band.period;
      (band.bytes != nullptr
           ? run_strip<true>
           : run_strip<false>)(band, index, first, lesser(periods, band.ring_periods));
    }
  }
}

}  // namespace
}  // namespace bytes

constinit const ByteDepthwiseKernel kByteDepthwiseKernel{
    .step_taps = bytes::kStepTaps,
    .step_bytes = bytes::kStepBytes,
    .takes_signed = bytes::kTakesSigned,
    .tile_periods = bytes::kTilePeriods,
    .run = bytes::run_depthwise,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
