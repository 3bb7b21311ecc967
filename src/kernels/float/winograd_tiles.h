#pragma once

// Where the tiles of a Winograd convolution lie.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// Calls `body(i, image, top, left)` for each tile of the run, with its first output's place.
template <int kTile, typename Body>
HWY_INLINE void for_each_tile(const WinogradTiles& tiles, const Body& body) {
  for (int64_t i = 0; i < tiles.count; ++i) {
    const int64_t row = (tiles.first + i) / tiles.across;
    body(i, row / tiles.down, row % tiles.down * kTile, (tiles.first + i) % tiles.across * kTile);
  }
}

/// The channels at a place in the padded image.
HWY_INLINE const float* pixel_at(const WinogradInput& input, int64_t image, int64_t y, int64_t x) {
  const auto [height, width, channels] = input.size;
  y -= input.pad_top;
  x -= input.pad_left;
  const bool inside = y >= 0 && y < height && x >= 0 && x < width;
  return inside ? input.data + ((image * height + y) * width + x) * channels : input.zeros;
}

}  // namespace pellucid::kernels::PELLUCID_ISA
