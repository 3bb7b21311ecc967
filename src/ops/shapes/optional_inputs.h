#pragma once

// Checking and reading inputs that a node may leave out, which are then null.

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/shapes/rules.h"

namespace pellucid {

/// The dims of an input that must have this rank; unknown ones where they are not known.
inline Dims dims_of_rank(const Fact* fact, int rank, std::string_view what) {
  if (fact == nullptr) return Dims(rank);
  require_rank(*fact, rank, what);
  return fact->dims.value_or(Dims(rank));
}

/// Throws kRuntime when an input cannot have the dims `wanted`.
inline void require_dims(const Fact* fact, const Dims& wanted, std::string_view what) {
  const Dims dims = dims_of_rank(fact, static_cast<int>(wanted.size()), what);
  if (!std::ranges::equal(dims, wanted, [](Dim a, Dim b) { return !a.differs_from(b); })) {
    fail(ErrorKind::kRuntime, "{} must have shape {}, but has shape {}", what, to_string(wanted),
         to_string(dims));
  }
}

/// require_same_type() for the inputs at some positions.
inline void require_same_type_at(Inputs<Fact> inputs, std::initializer_list<size_t> positions) {
  std::vector<const Fact*> chosen;
  chosen.reserve(positions.size());
  for (const size_t position : positions) chosen.push_back(inputs.find(position));
  require_same_type(Inputs<Fact>(chosen));
}

/// The elements of an input, or `count` zeros.
inline std::vector<double> values_or_zeros(const Tensor* tensor, int64_t count) {
  return tensor != nullptr ? to_doubles(*tensor) : std::vector<double>(count);
}

}  // namespace pellucid
