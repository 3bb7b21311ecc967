#pragma once

#include <string>

#include "pellucid/tensor.h"

namespace pellucid {

/// A whole value as JSON. A tensor is nested lists, a sequence a list, a map an object, and an
/// optional what it holds or null.
std::string value_json(const Tensor& value);

}  // namespace pellucid
