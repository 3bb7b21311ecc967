#pragma once

// The forms of filters that Winograd's method reads.

#include "cpu/lowering.h"

namespace pellucid::kernels {
struct Winograd;
struct WinogradLine;
}  // namespace pellucid::kernels

namespace pellucid::cpu {

int64_t matrices_of(const kernels::Winograd& winograd);

/// For each group, and each position in a transformed 3 x 3 filter, a packed matrix of input by
/// output channels.
struct WinogradFilters {
  const kernels::Winograd* winograd = nullptr;
  int64_t groups = 1;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const WinogradFilters&) const = default;
};

/// A filter along one axis, cut into pieces that are a tile apart.
struct LinePieces {
  LinePieces(const kernels::WinogradLine& line, int64_t taps);

  /// How many of them have weights for one of the line's matrices.
  int64_t in_matrix(int64_t matrix) const { return count - (matrix == short_matrix ? 1 : 0); }

  int64_t count;
  /// The matrix for the point at infinity takes only a piece's last tap, which the last piece may
  /// lack. Otherwise -1.
  int64_t short_matrix;
};

/// For each group, and each position in a filter that is transformed along one axis, a packed
/// matrix whose depth runs over the pieces, the taps of the other axis and the input channels. Each
/// has room for all pieces.
struct WinogradLineFilters {
  const kernels::WinogradLine* line = nullptr;
  /// Whether that is the last axis, or the one before.
  bool along_rows = true;
  int64_t groups = 1;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const WinogradLineFilters&) const = default;
};

/// kernels::WinogradGuard's weights of the channels. Empty for filters that need the direct method
/// whatever the input.
struct WinogradChannelWeights {
  int64_t groups = 1;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const WinogradChannelWeights&) const = default;
};

}  // namespace pellucid::cpu
