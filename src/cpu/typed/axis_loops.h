#pragma once

// The inner loops of operators that work along an axis. Each function gives null for types that it
// has none for.

#include <cstdint>

#include "kernels/kernels.h"
#include "pellucid/element_type.h"

namespace pellucid::cpu {

/// Some lines along the axis. Either each is contiguous, or they lie side by side.
struct Lines {
  const void* data = nullptr;
  int64_t count = 0;
  int64_t length = 0;
  /// In elements: from one line to the next, and along a line. With a negative step, `data` is
  /// the last element of the first line.
  int64_t stride = 0;
  int64_t step = 0;
};

/// Writes one result for each line.
using LineLoop = void (*)(const Lines& lines, void* results);
LineLoop reduction_loop(kernels::Reduction kind, ElementType type);
/// The position, as int64, of the first extreme that it meets. NaN counts as the extreme.
LineLoop position_loop(bool largest, ElementType type);

/// Writes the running sums, laid out like the lines.
using RunningSumLoop = void (*)(const Lines& lines, bool exclusive, void* sums);
RunningSumLoop running_sum_loop(ElementType type);

/// For each contiguous line, writes the `k` largest or smallest values and their positions, in
/// order. NaN is the largest value, and of equal ones the first leads. `room` has 2 k words.
using TopLoop = void (*)(const Lines& lines, int64_t k, int64_t* room, void* values,
                         int64_t* positions);
TopLoop top_loop(bool largest, ElementType type);

}  // namespace pellucid::cpu
