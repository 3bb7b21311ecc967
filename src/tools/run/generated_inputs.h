#pragma once

#include <string>

#include "pellucid/tensor.h"

namespace pellucid {

struct Graph;

struct GeneratedInput {
  Tensor tensor;
  /// For the user: "all ones", "random in [0, 100)".
  std::string description;
};

/// Makes up values that `graph` accepts for its input `name`. They depend on nothing but the
/// arguments, so they are the same in every run and on every platform.
GeneratedInput generate_input(const Graph& graph, const std::string& name, ElementType type,
                              const Shape& shape);

}  // namespace pellucid
