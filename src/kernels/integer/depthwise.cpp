// Depthwise convolution of int8. A dot product wants several taps of one channel in one lane, so
// the inputs of a step are first spread in that way. That costs more than multiplying them. So a
// vector moves down its column, and each row that it spreads adds to all the outputs that it
// reaches.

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
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "vm"(w.raw));
  return sums;
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "xm"(w.raw));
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

/// Stores a vector of outputs, of which `room` or more are in their row.
HWY_INLINE void finish(const ByteDepthwise& band, const Narrowing& narrowing,
                       const Integers (&sums)[kQuarters], int64_t lane, int64_t at, int64_t room) {
  Vector y[kQuarters];
  unroll<kQuarters>([&](int q) {
    y[q] = hn::ConvertTo(kTag, sums[q]) * kWhole.load(band.scales + lane + q * kLanes);
  });
  if (band.biases != nullptr) {
    unroll<kQuarters>(
        [&](int q) { y[q] = rounded(y[q]) + kWhole.load(band.biases + lane + q * kLanes); });
  }
  if (band.bytes != nullptr) {
    const Bytes result = narrowing([&](int q) { return within_int32(y[q]); });
    if (HWY_LIKELY(room >= kSize)) return store(result, band.bytes + at);
    return store_part(result, band.bytes + at, room);
  }
  restore_order(y);
  float part[kSize];
  float* to = room >= kSize ? band.floats + at : part;
  unroll<kQuarters>([&](int q) { kWhole.store(y[q], to + q * kLanes); });
  if (room < kSize) __builtin_memcpy(band.floats + at, part, room * sizeof(float));
}

/// The outputs at `place` in every row. kSteps is 0 where it may be any.
template <int kHeight, int kSteps>
HWY_INLINE void run_column(const ByteDepthwise& band, const Narrowing& narrowing, int64_t strip,
                           int64_t place) {
  const int64_t steps = kSteps > 0 ? kSteps : band.steps;
  const int64_t lane = strip * kSize;
  const uint8_t* input = band.input + place;
  // sums[y] is the output for which the present input is under row y of the filter.
  Integers sums[kHeight][kQuarters];
  unroll<kHeight>(
      [&](int y) { unroll<kQuarters>([&](int q) { sums[y][q] = hn::Zero(kIntegerTag); }); });
  for (int64_t row = 1 - kHeight; row < band.rows; ++row, input += band.input_stride) {
    unroll<kQuarters>([&](int q) {
      unroll<kHeight - 1>([&](int y) { sums[kHeight - 1 - y][q] = sums[kHeight - 2 - y][q]; });
      sums[0][q] = hn::LoadU(kIntegerTag, band.offsets + lane + q * kLanes);
    });
    const auto add_products = [&](int64_t step) {
      const uint8_t* w = band.weights + (strip * steps + step) * kHeight * kStepBytes;
      Bytes taps[kStepTaps];
      unroll<kStepTaps>(
          [&](int k) { taps[k] = load(input + band.tap_offsets[step * kStepTaps + k]); });
      unroll<kQuarters>([&](int q) {
        const int v = q * kStepVectors / kQuarters;
        const Bytes x = spread(taps, v);
        unroll<kHeight>([&](int y) {
          sums[y][q] = add_step(sums[y][q], x, load(w + y * kStepBytes + v * kSize), q);
        });
      });
    };
    if constexpr (kSteps > 0) {
      unroll<kSteps>(add_products);
    } else {
      for (int64_t step = 0; step < steps; ++step) add_products(step);
    }
    if (row < 0) continue;
    finish(band, narrowing, sums[kHeight - 1], lane, row * band.row_size + place,
           band.row_size - place);
  }
}

template <int kHeight, int kSteps>
HWY_NOINLINE HWY_FLATTEN void run_columns(const ByteDepthwise band) {
  const Narrowing narrowing(band.result);
  for (int64_t start = 0; start < band.row_size; start += band.period) {
    // What the last strip writes beyond its period is right too, since the filters go on.
    const int64_t size = lesser(band.period, band.row_size - start);
    for (int64_t strip = 0; strip * kSize < size; ++strip) {
      run_column<kHeight, kSteps>(band, narrowing, strip, start + strip * kSize);
    }
  }
}

/// 16 registers hold the sums of three rows, but only a dot product leaves them that many.
constexpr int kMostHeight = kRegisters == 32 ? 7 : kStepTaps == 4 ? 3 : 1;

template <int kHeight = kMostHeight>
void run_depthwise(const ByteDepthwise& band) {
  if constexpr (kHeight > 1) {
    if (band.height < kHeight) return run_depthwise<kHeight - 2>(band);
  }
  // The steps of a 3 x 3 filter are unrolled.
  constexpr int kUsualSteps = kHeight > 3 ? 0 : (9 / kHeight + kStepTaps - 1) / kStepTaps;
  (band.steps == kUsualSteps ? run_columns<kHeight, kUsualSteps> : run_columns<kHeight, 0>)(band);
}

}  // namespace
}  // namespace bytes

constinit const ByteDepthwiseKernel kByteDepthwiseKernel{
    .step_taps = bytes::kStepTaps,
    .most_height = bytes::kMostHeight,
    .takes_signed = bytes::kTakesSigned,
    .run = bytes::run_depthwise<>,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
