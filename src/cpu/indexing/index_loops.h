#pragma once

// The inner loops of gathers and scatters. Indices are int32 or int64, and count from the end when
// they are negative. A loop that returns false has met one that is out of range.

#include <cstdint>
#include <span>

#include "pellucid/element_type.h"

namespace pellucid::cpu {

/// An axis that indices point into. Strides and offsets count elements.
struct IndexedAxis {
  int64_t size = 0;
  int64_t stride = 0;
};

/// y[i] = x[i * step + indices[i] * axis.stride].
using PickLoop = bool (*)(const void* x, int64_t step, IndexedAxis axis, const void* indices,
                          int64_t count, void* y);
PickLoop pick_loop(ElementType type, ElementType index_type);

/// offsets[i] = i * step + the offset that tuple i names, which has an index for each axis.
using OffsetLoop = bool (*)(const void* indices, std::span<const IndexedAxis> axes, int64_t step,
                            int64_t count, int64_t* offsets);
OffsetLoop offset_loop(ElementType index_type);

/// Works on blocks of `length` elements, in order. Those on one side lie at `offsets`, and those on
/// the other one after the other.
using BlockLoop = void (*)(const void* from, std::span<const int64_t> offsets, int64_t length,
                           void* to);
BlockLoop block_reading_loop(ElementType type);

enum class Update { kReplace, kSum, kProduct, kLargest, kSmallest };
/// Null for a type that it has no loop for.
BlockLoop block_updating_loop(Update update, ElementType type);

}  // namespace pellucid::cpu
