#include "cpu/conv/phases.h"

#include <algorithm>

#include "core/tensor/shape.h"

namespace pellucid::cpu {
namespace {

std::vector<Phase> phases_along(const WindowAxis& axis, bool merges_neighbours) {
  const int64_t size = axis.input;
  std::vector<Phase> singles(std::min(axis.stride, size));
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t reach = tap * axis.dilation - axis.pad_begin;
    const int64_t first = (reach % axis.stride + axis.stride) % axis.stride;
    if (first < size) singles[first].taps.push_back({{(first - reach) / axis.stride}, {tap}});
  }
  std::vector<Phase> phases;
  for (int64_t first = 0; first < std::ssize(singles); ++first) {
    Phase& next = singles[first];
    next.corner = {first};
    next.counts = {ceil_div(size - first, axis.stride)};
    const auto position = &Phase::Tap::position;
    if (!merges_neighbours || phases.empty() || phases.back().counts != next.counts ||
        !std::ranges::equal(phases.back().taps, next.taps, {}, position, position)) {
      phases.push_back(std::move(next));
      continue;
    }
    Phase& last = phases.back();
    ++last.width;
    for (size_t i = 0; i < last.taps.size(); ++i) {
      last.taps[i].weights.push_back(next.taps[i].weights[0]);
    }
  }
  return phases;
}

Shape extended(Shape outer, const Shape& inner) {
  outer.push_back(inner[0]);
  return outer;
}

/// `outer`, with the phase along one more axis, which has `kernel` taps.
Phase combined(const Phase& outer, const Phase& inner, int64_t kernel) {
  Phase phase{extended(outer.corner, inner.corner), extended(outer.counts, inner.counts),
              inner.width};
  for (const Phase::Tap& slow : outer.taps) {
    for (const Phase::Tap& fast : inner.taps) {
      phase.taps.push_back({extended(slow.position, fast.position), fast.weights});
      for (int64_t& weight : phase.taps.back().weights) weight += slow.weights[0] * kernel;
    }
  }
  return phase;
}

}  // namespace

std::vector<Phase> phases_of(std::span<const WindowAxis> window, bool merges_neighbours) {
  std::vector<Phase> phases = phases_along(window[0], merges_neighbours && window.size() == 1);
  for (const WindowAxis& axis : window.subspan(1)) {
    const std::vector<Phase> along =
        phases_along(axis, merges_neighbours && &axis == &window.back());
    std::vector<Phase> more;
    for (const Phase& outer : phases) {
      for (const Phase& inner : along) more.push_back(combined(outer, inner, axis.kernel));
    }
    phases = std::move(more);
  }
  return phases;
}

}  // namespace pellucid::cpu
