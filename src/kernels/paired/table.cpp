#include "kernels/paired/paired.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const PairedKernels kPairedKernels{
    .tile_rows = paired::kTileRows,
    .survey_size = paired::survey_size,
    .survey = paired::survey,
    .room_for = paired::room_for,
    .scale_rows = paired::scale_rows,
    .multiply = paired::multiply,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
