// Rounds activations to int8 by blocks, in the order in which multiply_rounded() reads them.

#include "kernels/blocks/strips.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

constexpr hn::RebindToSigned<Tag> kSignedTag;
constexpr hn::Full128<uint8_t> kRunTag;
using Run = hn::Vec<decltype(kRunTag)>;

/// For each byte of a step, the depth of the level that it meets.
Run step_order(int bits) {
  const int fields = 8 / bits;
  uint8_t depths[kLeastBlock];
  for (int i = 0; i < kLeastBlock; ++i) {
    const int step = i / 4;
    depths[i] = static_cast<uint8_t>((step / fields * 4 + i % 4) * fields + step % fields);
  }
  return hn::LoadU(kRunTag, depths);
}

/// As integers, magnitudes keep their order, and NaN is the largest.
HWY_INLINE float largest_magnitude(const float* x, int64_t count) {
  auto most = hn::Zero(kSignedTag);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    most = hn::Max(most, hn::BitCast(kSignedTag, hn::Abs(kWhole.load(x + i))));
  }
  if (i < count)
    most = hn::Max(most, hn::BitCast(kSignedTag, hn::Abs(Part{count - i}.load(x + i))));
  return hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(kSignedTag, most)));
}

template <size_t kCount>
HWY_INLINE auto nearest_bytes(const float* x, Vector factor) {
  constexpr hn::FixedTag<uint8_t, kCount> kBytes;
  if constexpr (kCount == kLanes) {
    Vector steps = kWhole.load(x) * factor;
    // The product is rounded before the sum, as the definition has it.
#if HWY_ARCH_ARM
    asm("" : "+w"(steps.raw));
#else
    steps = in_register(steps);
#endif
    return hn::TruncateTo(kBytes, hn::BitCast(kWordTag, steps + splat(kIntegerRounder)));
  } else {
    return hn::Combine(kBytes, nearest_bytes<kCount / 2>(x + kCount / 2, factor),
                       nearest_bytes<kCount / 2>(x, factor));
  }
}

/// `x` has `count` values left. Zeros stand in for any that the unit has beyond those.
template <int kDepth>
HWY_INLINE void round_unit(const float* x, int64_t count, float factor, Run order,
                           RoundedUnit<kDepth>& unit) {
  float padded[kDepth];
  if (HWY_UNLIKELY(count < kDepth)) {
    for (int i = 0; i < kDepth; ++i) padded[i] = i < count ? x[i] : 0;
    x = padded;
  }
  constexpr hn::Full128<uint64_t> kSumTag;
  auto sums = hn::Zero(kSumTag);
  unroll<kDepth / kLeastBlock>([&](int i) {
    const Run run = nearest_bytes<kLeastBlock>(x + i * kLeastBlock, splat(factor));
    hn::StoreU(hn::TableLookupBytes(run, order), kRunTag,
               reinterpret_cast<uint8_t*>(unit.levels) + i * kLeastBlock);
    sums += hn::SumsOf8(hn::Xor(run, hn::Set(kRunTag, 128)));
  });
  const auto raised = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(kSumTag, sums)));
  unit.sum = static_cast<float>(raised - kDepth * 128);
}

/// Blocks are measured some at a time, so that their latencies overlap and they share a division.
constexpr int64_t kBatch = 16;

struct Scalings {
  float scales[kBatch];
  float factors[kBatch];
};

/// For the first kBatch blocks of `count` values.
HWY_INLINE Scalings measure_blocks(const float* x, int64_t count, int64_t block) {
  // Below this, the factor would overflow.
  constexpr float kLeastMagnitude = 0x1p-119F;
  float magnitudes[kBatch] = {};
  for (int64_t i = 0, k = 0; i < kBatch && k < count; ++i, k += block) {
    const int64_t length = lesser(block, count - k);
    // The usual length gets an unrolled loop.
    magnitudes[i] = length == 32 ? largest_magnitude(x + k, 32) : largest_magnitude(x + k, length);
  }
  Scalings result;
  for (int64_t i = 0; i < kBatch; i += kLanes) {
    const Vector most = kWhole.load(magnitudes + i);
    kWhole.store(hn::IfThenElse(most < splat(kInfinity), most / splat(INT8_MAX), hn::NaN(kTag)),
                 result.scales + i);
    kWhole.store(hn::IfThenElseZero(most >= splat(kLeastMagnitude), splat(INT8_MAX) / most),
                 result.factors + i);
  }
  return result;
}

template <int kDepth>
HWY_FLATTEN void round_rows(Source a, int64_t rows, const BlockMatrix& b, void* rounded) {
  const Run order = step_order(b.bits);
  const int64_t depth = b.depth;
  const int64_t block = b.block;
  for (int64_t row = 0; row < rows; ++row, a.data += a.stride) {
    auto* const units = static_cast<RoundedUnit<kDepth>*>(rounded) + row;
    for (int64_t k = 0, index = 0; k < depth;) {
      const Scalings scalings = measure_blocks(a.data + k, depth - k, block);
      for (int64_t i = 0; i < kBatch && k < depth; ++i) {
        for (const int64_t end = lesser(depth, k + block); k < end; k += kDepth, index += rows) {
          round_unit(a.data + k, end - k, scalings.factors[i], order, units[index]);
          units[index].scale = scalings.scales[i];
        }
      }
    }
  }
}

}  // namespace

void round_activations(Source a, int64_t rows, const BlockMatrix& b, void* rounded) {
  (has_long_units(b) ? round_rows<32> : round_rows<16>)(a, rows, b, rounded);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
