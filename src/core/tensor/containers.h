#pragma once

#include "pellucid/tensor.h"

namespace pellucid {

/// `sequence` with `item` after its last, in amortised constant time. `sequence` stays as it is.
Tensor appended(const Tensor& sequence, Tensor item);

}  // namespace pellucid
