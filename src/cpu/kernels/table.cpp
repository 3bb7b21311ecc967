#include "cpu/kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kTile>
constexpr Winograd kWinograd{kTile, WinogradTransforms<kTile>::weights,
                             WinogradTransforms<kTile>::input, WinogradTransforms<kTile>::output};

}  // namespace

// No code of this instruction set may run at start-up, before the processor is known to have it.
constinit const Kernels kKernels{
    .lanes = kLanes,
    .panel_columns = kPanelVectors * kLanes,
    .last_panel_columns = kLastPanelVectors * kLanes,
    .multiply = multiply,
    .pack_panel = pack_panel,
    .combine_rows = combine_rows,
    .depthwise = depthwise,
    .winograd_2 = kWinograd<2>,
    .winograd_4 = kWinograd<4>,
    .pool = pool,
    .unary = unary,
    .binary = binary,
    .affine = affine,
    .select = select,
    .transpose = transpose,
    .reduce_rows = reduce_rows,
    .reduce_columns = reduce_columns,
    .softmax = softmax,
    .weigh = weigh,
    .normalize = normalize,
    .saturate = saturate,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
