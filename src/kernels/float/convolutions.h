#pragma once

// The kernels of convolution.h, for the instruction set being compiled for. g++ flattens a template
// only if its first declaration says so.

#include "kernels/convolution.h"
#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

template <int kTile, int kStride>
struct WinogradTransforms {
  static constexpr int kSide = (kTile - 1) * kStride + 3;
  static constexpr int kFilterSide = kTile + 2;

  HWY_FLATTEN static void weights(const float* taps, int64_t count, float* out,
                                  int64_t position_stride);
  HWY_FLATTEN static void input(const WinogradInput& input, const WinogradTiles& tiles);
  HWY_FLATTEN static void output(const WinogradTiles& tiles, const Epilogue& epilogue, float* data,
                                 ImageSize size);
};

template <int kTile, int kStride>
HWY_FLATTEN void screen_tiles(const WinogradInput& input, const WinogradGuard& guard,
                              const WinogradTiles& tiles);

template <int kTaps, int kStride>
struct LineTransforms {
  static constexpr int kSide = (kLineTile - 1) * kStride + kTaps;
  static constexpr int kFilterSide = kLineTile + kTaps - 1;

  HWY_FLATTEN static void weights(const float* taps, int64_t count, float* out,
                                  int64_t position_stride);
  HWY_FLATTEN static void input(const LineInput& input, const LineRun& spans, SpanSizes* sizes);
  HWY_FLATTEN static void output(const LineRun& tiles, const bool* is_direct,
                                 const Epilogue& epilogue, float* line);
};

template <int kTaps, int kStride>
HWY_FLATTEN void screen_line(const LineWindows& windows, const LineRun& tiles, bool* is_direct);

void grouped(const GroupedRow& row);

}  // namespace pellucid::kernels::PELLUCID_ISA
