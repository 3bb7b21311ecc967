#include "kernels/blocks/strips.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const BlockKernels kBlockKernels{
    .lanes = kLanes,
    .panel_columns = kPanelStrips * kLanes,
    .tile_columns = kStreams * kLanes,
    .round = round_activations,
    .multiply_rounded = multiply_rounded,
    .multiply_row = multiply_float_row,
    .expand = expand_strips,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
