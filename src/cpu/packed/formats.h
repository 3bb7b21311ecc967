#pragma once

// The table of packed formats. docs/packed-formats.md says how to add one.

#include <variant>

#include "cpu/packed/block_strips.h"
#include "cpu/packed/byte_filters.h"
#include "cpu/packed/depthwise_filters.h"
#include "cpu/packed/dequantized.h"
#include "cpu/packed/fast_panels.h"
#include "cpu/packed/float_panels.h"
#include "cpu/packed/fourier_matrix.h"
#include "cpu/packed/halves.h"
#include "cpu/packed/int8_panels.h"
#include "cpu/packed/panel_survey.h"
#include "cpu/packed/phase_panels.h"
#include "cpu/packed/winograd_filters.h"

namespace pellucid::cpu {

/// A format is a struct of the parameters that its packed form depends on. It has operator== and
/// pack(). One with an exact inverse also has can_unpack() and unpack(), and one that
/// outlives the plans that use it has kIsKept.
using PackedFormat =
    std::variant<BlockTableStrips, ByteDepthwiseFilters, DepthwiseFilters, Dequantized, FastPanels,
                 FloatPanels, FourierMatrix, Int16WinogradFilters, Int8Panels, LevelStrips,
                 PanelSurvey, PhasePanels, TapMajorFilters, Widened, WinogradChannelWeights,
                 WinogradFilters, WinogradLineFilters>;

/// The form of `weight` in `format`, packed once for all plans.
Weight packed(const Weight& weight, const PackedFormat& format, const Target& target);

/// The same, as actions can read it.
inline Address embed_packed(const Weight& weight, const PackedFormat& format,
                            const Target& target) {
  return target.builder.embed(packed(weight, format, target));
}

}  // namespace pellucid::cpu
