#include "kernels/families.h"
#include "kernels/int16/int16.h"
#include "kernels/simd/float_rows.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const FastKernels kFastKernels{
    .uses_float16 = false,
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    .relative_cost = 0.52F,
    .least_head_elements = 2048,
#else
    // The additions share units with the products.
    .relative_cost = 0.6F,
    .least_head_elements = 12'288,
#endif
    // Each factor errs by 1 / sqrt(12) of a level, which meets kRowNorm or kColumnNorm.
    .error_of_scales = 21'100,
    .gather = gather_runs,
    .round_rows = int16::round_rows,
    .round_panel = int16::round_panel,
    .multiply = int16::multiply,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
