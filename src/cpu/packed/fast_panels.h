#pragma once

// The right-hand side of a GEMM, in the form that FastKernels::multiply reads.

#include <span>
#include <variant>
#include <vector>

#include "cpu/packed/float_panels.h"
#include "cpu/packed/phase_panels.h"
#include "cpu/packed/winograd_filters.h"
#include "kernels/fast.h"

namespace pellucid::cpu {

inline kernels::DepthSlices view_of(std::span<const kernels::DepthSlice> slices) {
  return {slices.data(), std::ssize(slices)};
}

/// FastGemm::column_words.
int64_t column_words(std::span<const kernels::DepthSlice> slices);

/// For each matrix, its equalizers and then its rounded panels. Empty for weights that stay
/// float32.
///
/// A network may pair large activations with small weights, and the reverse, where one scale for a
/// row would lose the small ones. So each row of weights is divided by its size, its equalizer, and
/// the activations that meet it are multiplied by that.
struct FastPanels {
  /// The float32 form that is rounded.
  std::variant<FloatPanels, PhasePanels, WinogradFilters> source;
  /// Where in that the first matrix starts.
  int64_t start = 0;
  int64_t matrices = 1;
  int64_t columns = 0;
  std::vector<int64_t> slice_lengths;

  /// The words before a matrix's panels.
  static int64_t equalizer_words(int64_t depth) { return round_up(depth, 16); }

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const FastPanels&) const = default;
};

}  // namespace pellucid::cpu
