#pragma once

// Kernels that move elements of any type.

#include "gpu/device/kernels/grid.h"

namespace pellucid::gpu {

/// Calls `body(T{})` with the unsigned integer of `width` bytes.
template <typename Body>
PELLUCID_HOST_DEVICE void with_width(int width, const Body& body) {
  switch (width) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    default:
      return body(uint64_t{});
  }
}

/// Between any two layouts: a transposition, a part of a Concat, padding. Input: the source.
struct Copy {
  Grid grid;
  int width = 4;
  Steps from{};
  Steps to{};

  PELLUCID_HOST_DEVICE uint32_t elements() const { return grid.count; }

  PELLUCID_HOST_DEVICE void compute(uint32_t element, const Pointers& at) const {
    const Grid::Place place = grid.place_of(element);
    with_width(width, [&]<typename T>(T) {
      at.out<T>()[grid.offset(place, to)] = at.in<T>(0)[grid.offset(place, from)];
    });
  }
};

/// Inputs: the table, as [outer, size, inner], and the indices. Output: [outer, indices, inner].
struct Gather {
  uint32_t count = 0;
  Divisor inner;
  Divisor indices;
  int64_t size = 0;
  int width = 4;
  bool has_long_indices = true;
  /// See IndexFault.
  const void* source = nullptr;

  PELLUCID_HOST_DEVICE uint32_t elements() const { return count; }

  PELLUCID_HOST_DEVICE void compute(uint32_t element, const Pointers& at) const {
    uint32_t outer = element;
    const uint32_t column = inner.split(outer);
    const uint32_t which = indices.split(outer);
    const int64_t index = has_long_indices ? at.in<int64_t>(1)[which] : at.in<int32_t>(1)[which];
    const bool is_valid = index >= -size && index < size;
    // Threads that race here differ only in the index, and each of theirs is out of range.
    if (!is_valid && column == 0 && at.fault->source == nullptr) *at.fault = {source, index, size};
    with_width(width, [&]<typename T>(T) {
      const int64_t row = !is_valid ? 0 : outer * size + (index < 0 ? index + size : index);
      at.out<T>()[element] = is_valid ? at.in<T>(0)[row * inner.value() + column] : T{};
    });
  }
};

}  // namespace pellucid::gpu
