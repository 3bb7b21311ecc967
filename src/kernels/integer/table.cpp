#include "kernels/integer/panels.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kTile, typename Kernels = IntegerWinogradKernels<kTile>>
constexpr IntegerWinograd kIntegerWinograd{
    kTile,         Kernels::is_exact,      Kernels::packed_bytes,
    Kernels::pack, Kernels::scratch_bytes, Kernels::convolve};

/// `kAdd` adds `kProducts` to each lane.
template <Integers (*kAdd)(Integers, Integers, Integers), int kProducts>
HWY_FLATTEN int64_t saturate_with(int64_t rounds) {
  constexpr int kSums = kRegisters * 3 / 4;
  Integers sums[kSums];
  unroll<kSums>([&](int i) { sums[i] = splat_integer(i); });
  Integers factor = splat_integer(1);
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<kSums>([&](int i) {
      // Or one product would serve all sums.
      factor = hn::BitCast(kIntegerTag, bytes::rounded(hn::BitCast(kTag, factor)));
      sums[i] = kAdd(sums[i], factor, factor);
    });
  }
  Integers total = hn::Zero(kIntegerTag);
  unroll<kSums>([&](int i) { total += sums[i]; });
  [[maybe_unused]] volatile int32_t used = hn::GetLane(hn::SumOfLanes(kIntegerTag, total));
  return rounds * kSums * kLanes * kProducts * 2;
}

}  // namespace

// A processor multiplies two vectors in a cycle. A step of bytes takes two such multiplications
// without a dot product, and so does one of int16 on Arm.
constinit const IntegerGemmKernels kIntegerGemmKernels{
    .panel_columns = kIntegerPanelColumns,
    .takes_signed = kTakesSigned,
    .splits_weights = kSplitsWeights,
    .byte_rate = (kSplitsWeights ? 4 : 8) * kLanes,
    .int16_rate = (HWY_ARCH_ARM ? 2 : 4) * kLanes,
    .most_packed_bytes = IntegerPanels<uint8_t>::most_bytes,
    .pack = pack_integers,
    .unpack = unpack_integers,
    .copy_pixels = copy_pixels,
    .row_scratch_bytes = wide_row_bytes,
    .multiply = multiply_integers,
    .winograd = {kIntegerWinograd<2>, kIntegerWinograd<4>},
    .saturate_bytes = saturate_with<add_byte_products, 4>,
    .saturate_int16 = saturate_with<add_int16_products, 2>,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
