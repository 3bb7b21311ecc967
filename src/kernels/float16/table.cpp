#include "kernels/float16/float16.h"
#include "kernels/simd/float_rows.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const FastKernels kFastKernels{
    .uses_float16 = true,
    // By the count of instructions: the 64 multiply-adds of a sum bring 8 additions, and 4
    // instructions to widen it, of which two take twice the time.
    .relative_cost = 0.61F,
    .least_head_elements = 2048,
    .error_of_scales = 0,
    .gather = gather_runs,
    .round_rows = float16::round_rows,
    .round_panel = float16::round_panel,
    .multiply = float16::multiply,
    .saturate = float16::saturate,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
