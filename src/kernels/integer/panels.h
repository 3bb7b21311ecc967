#pragma once

// The packed form of an int8 GEMM's right-hand side.
//
// Its weights are signed bytes. Where neighbouring products are added in 16 bits, no two weights of
// a pair add up to more than kMostPairSum in size: what the true weights have beyond that is in
// extra steps, of that vector of columns alone. A matrix that would need many of those is wide
// instead: both factors are widened to int16 as they are read, and a step has the first two weights
// of each column before the last two.

#include <type_traits>

#include "kernels/integer/gemm.h"
#include "kernels/integer/products.h"
#include "kernels/simd/streams.h"

namespace pellucid::kernels::PELLUCID_ISA {

inline constexpr int kIntegerPanelVectors = kRegisters / 8;
inline constexpr int64_t kIntegerPanelColumns = kIntegerPanelVectors * kLanes;

/// With 16 registers and no dot product, a constant and the products need some too.
inline constexpr int kIntegerTileRows = kRegisters == 16 && kSplitsWeights ? 4 : 6;

/// Arm needs an extra step only for two weights of -128.
inline constexpr bool kMayWiden = kSplitsWeights && !kTakesSigned;

/// Those that a matrix may have, beyond which the wide form is faster.
constexpr int64_t most_extra_steps(int64_t steps) {
  return kMayWiden ? steps / 4 : kSplitsWeights ? steps : 0;
}

struct ExtraStep {
  int32_t step;
  /// Extra weights are small, so those of many steps are summed in 16 bits. The first of such a
  /// group says how many it has.
  int32_t group;
  int8_t weights[kStepBytes];
};

constexpr int64_t whole_lines(int64_t bytes) {
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
}

/// The parts of a packed matrix, in their order. `Byte` may be const.
template <typename Byte>
struct IntegerPanels {
  template <typename T>
  using Array = std::conditional_t<std::is_const_v<Byte>, const T, T>*;

  IntegerPanels(Byte* packed, int64_t step_count, int64_t columns)
      : steps(step_count),
        vectors(vectors_for(columns)),
        weights(packed),
        column_sums(reinterpret_cast<Array<int32_t>>(packed + vectors * steps * kStepBytes)),
        zero_points(column_sums + vectors * kLanes),
        has_zero_points(zero_points + vectors * kLanes),
        is_wide(has_zero_points + 1),
        first_extras(is_wide + 1),
        extras(reinterpret_cast<Array<ExtraStep>>(first_extras + vectors + 1)) {}

  static constexpr int64_t most_bytes(int64_t step_count, int64_t columns) {
    constexpr int64_t kWord = sizeof(int32_t);
    constexpr int64_t kExtra = sizeof(ExtraStep);
    const int64_t count = vectors_for(columns);
    return whole_lines(count * ((step_count + 2) * kStepBytes + kWord) + 3 * kWord +
                       most_extra_steps(count * step_count) * kExtra);
  }

  Byte* step_of(int64_t vector, int64_t step) const {
    const int64_t panel = vector / kIntegerPanelVectors * kIntegerPanelVectors;
    const int64_t width = lesser(kIntegerPanelVectors, vectors - panel);
    return weights + (panel * steps + step * width + vector - panel) * kStepBytes;
  }

  int64_t steps;
  int64_t vectors;
  /// For each panel, for each step, for each of its vectors.
  Byte* weights;
  /// By column: the sum of its weights, each less the zero point.
  Array<int32_t> column_sums;
  Array<int32_t> zero_points;
  Array<int32_t> has_zero_points;
  Array<int32_t> is_wide;
  /// By vector of columns, the index of its first extra step; then the number of all.
  Array<int32_t> first_extras;
  Array<ExtraStep> extras;
};

/// Of a row of A that is widened: an odd number of cache lines, so that rows fall into different
/// sets.
constexpr int64_t wide_row_bytes(int64_t steps) {
  return kMayWiden ? whole_lines(steps * kStepDepth * 2) | kCacheLineBytes : 0;
}

/// Asks for the weights that follow a panel while its tiles pass over it, a little in each step.
class PanelPrefetcher {
 public:
  PanelPrefetcher(const uint8_t* next_panel, int64_t step_bytes, int64_t passes)
      : address_(reinterpret_cast<uintptr_t>(next_panel)),
        stride_(lesser((step_bytes + passes - 1) / passes, kCacheLineBytes)) {}

  HWY_INLINE void step() {
    // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
    __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 2);
    address_ += stride_;
  }

 private:
  uintptr_t address_;
  int64_t stride_;
};

/// Calls `body.template operator()<kVectors>()` for a panel of `columns`.
template <int kVectors = kIntegerPanelVectors, typename Body>
HWY_INLINE void with_panel_vectors(int64_t columns, const Body& body) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return with_panel_vectors<kVectors - 1>(columns, body);
  }
  body.template operator()<kVectors>();
}

int64_t pack_integers(const IntegerMatrix& matrix, const uint8_t* from, ZeroPoints zero_points,
                      void* to);
void unpack_integers(const IntegerMatrix& matrix, const void* packed, uint8_t* to);
void copy_pixels(const uint8_t* from, int64_t pixels, int64_t channels, int64_t channel_stride,
                 uint8_t flip, uint8_t* to);
void multiply_integers(const IntegerGemm& gemm);

template <int kTile>
struct IntegerWinogradKernels {
  static bool is_exact(const IntegerFilters& filters);
  static int64_t packed_bytes(int64_t channels, int64_t filters);
  static void pack(const IntegerFilters& filters, void* to);
  static int64_t scratch_bytes(int64_t channels, int64_t tiles);
  static void convolve(const IntegerTiles& tiles);
};

}  // namespace pellucid::kernels::PELLUCID_ISA
