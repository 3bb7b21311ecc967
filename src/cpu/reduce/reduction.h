#pragma once

// How a dense tensor is walked to reduce some of its axes.

#include <algorithm>
#include <optional>
#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// A dense tensor as `outer` blocks of `length` rows of `inner`, reduced over the rows.
struct Extents {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Nothing when the reduced axes do not lie side by side in `order`.
std::optional<Extents> extents_of(const Shape& shape, const AxisOrder& order,
                                  const std::vector<bool>& reduced);

/// The layout's own order if that has extents, or else one with the reduced axes innermost.
AxisOrder reducible_order(const Layout& layout, const std::vector<bool>& reduced);

/// `order` without the reduced axes, numbered anew.
AxisOrder remaining_order(const AxisOrder& order, const std::vector<bool>& reduced);

/// A part of the tensor. With an `inner` of 1 each of its rows gives a result, else each column.
struct Strip {
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t first_result = 0;
};

template <typename Body>
void for_each_strip(const Extents& extents, const Threads& threads, const Body& body) {
  const int64_t length = extents.length;
  const int64_t inner = extents.inner;
  if (inner == 1) {
    threads.for_ranges(extents.outer, ceil_div(kGrain, length),
                       [&](int64_t begin, int64_t end, int) {
                         body(Strip{begin * length, length, end - begin, length, begin});
                       });
    return;
  }
  // Strips are as wide as the threads allow, since whole rows are read fastest.
  const int64_t strips =
      std::min(ceil_div(threads.count(), extents.outer), ceil_div(length * inner, kGrain));
  const int64_t width = round_up(ceil_div(inner, strips), 16);
  const int64_t across = ceil_div(inner, width);
  const int64_t grain = ceil_div(kGrain, length * width);
  threads.for_ranges(extents.outer * across, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task / across;
      const int64_t column = task % across * width;
      body(Strip{block * length * inner + column, inner, length, std::min(width, inner - column),
                 block * inner + column});
    }
  });
}

}  // namespace pellucid::cpu
