#include "ops/shapes/broadcast.h"

#include <algorithm>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "ops/shapes/fact.h"

namespace pellucid {

Dims broadcast_dims(std::span<const Dim> a, std::span<const Dim> b) {
  Dims result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : Dim(1);
    const Dim y = back <= b.size() ? b[b.size() - back] : Dim(1);
    Dim& dim = result[result.size() - back];
    if (x.same_as(1) || y.same_as(1)) {
      dim = x.same_as(1) ? y : x;
    } else if (x.differs_from(y)) {
      fail(ErrorKind::kRuntime, "shapes {} and {} do not broadcast", to_string(a), to_string(b));
    } else if (x.is_number() || x.same_as(y)) {
      dim = x;
    } else if (y.is_number()) {
      dim = y;
    }
  }
  return result;
}

void require_broadcasts_to(std::span<const Dim> dims, std::span<const Dim> target,
                           std::string_view what) {
  const auto fits = [](Dim from, Dim to) { return from.same_as(1) || !from.differs_from(to); };
  if (dims.size() > target.size() || !std::ranges::equal(dims, target.last(dims.size()), fits)) {
    fail(ErrorKind::kRuntime, "{} has shape {}, which does not broadcast to {}", what,
         to_string(dims), to_string(target));
  }
}

Strides broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> target) {
  Strides strides(target.size(), 0);
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    if (size != 1) strides[target.size() - back] = stride;
    stride *= size;
  }
  return strides;
}

void broadcast_into(const Tensor& source, Tensor& target) {
  if (target.size() == 0) return;
  const Shape& shape = target.shape();
  const Strides strides = broadcast_strides(source.shape(), shape);

  // The last axes form a run that either repeats one element or is copied whole.
  const bool repeats = !strides.empty() && strides.back() == 0;
  size_t outer_rank = shape.size();
  int64_t run = 1;
  while (outer_rank > 0 && (strides[outer_rank - 1] == 0) == repeats) run *= shape[--outer_rank];

  visit_storage(source.type(), [&]<typename T>(const T&) {
    T* to = reinterpret_cast<T*>(target.data());
    Shape index(outer_rank, 0);
    do {
      const T* from = reinterpret_cast<const T*>(source.data()) + offset_of(index, strides);
      to = repeats ? std::fill_n(to, run, *from) : std::copy_n(from, run, to);
    } while (next_index(index, shape));
  });
}

Tensor broadcast_to(const Tensor& source, const Shape& shape) {
  if (source.size() == element_count(shape)) return source.reshaped(shape);
  Tensor target(source.type(), shape);
  broadcast_into(source, target);
  return target;
}

}  // namespace pellucid
