#include "kernels/families.h"
#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const ByteKernels kByteKernels{
    .look_up = bytes::look_up,
    .add = bytes::add,
    .multiply = bytes::multiply,
    .maximum = bytes::maximum,
    .average = bytes::average,
    .copy_rows = bytes::copy_rows,
    .transpose = bytes::transpose,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
