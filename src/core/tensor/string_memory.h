#pragma once

// A tensor of strings counts only its std::string objects as held, since their characters come
// later. Whoever fills it counts those.

#include <cstddef>

#include "core/system/memory_budget.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// The characters of all its elements; 0 for a tensor of any other type.
size_t character_count(const Tensor& tensor);

/// The same elements, which keep `reservation` for as long as they live.
Tensor with_reservation(Tensor tensor, Reservation reservation);

}  // namespace pellucid
