// TensorScatter, which writes only its updates where the present is the past.

#include <algorithm>
#include <cstring>

#include "cpu/attention/cache_move.h"
#include "cpu/lowering.h"
#include "ops/tensor/scatter.h"

namespace pellucid::cpu {
namespace {

struct TensorScatterAction {
  CacheUpdate update;
  CacheMove cache;
  Address updates;
  int64_t batch;
  /// Nowhere if every item starts at 0.
  Address indices;
  bool are_int32 = false;

  int64_t first_place(const Frame& frame, int64_t item) const {
    if (indices.buffer == Address::kNowhere) return 0;
    return update.first_place(are_int32 ? frame.at<int32_t>(indices)[item]
                                        : frame.at<int64_t>(indices)[item]);
  }

  void operator()(const Frame& frame) const {
    // Checked first, since a task must not throw, and a failed run must not change the past.
    for (int64_t item = 0; item < batch; ++item) first_place(frame, item);
    cache.keep_all(frame);
    const int64_t bytes = update.length * cache.row_bytes;
    if (bytes == 0) return;
    const auto write = [&](int64_t begin, int64_t end, int) {
      for (int64_t slab = begin; slab < end; ++slab) {
        const int64_t first = first_place(frame, slab / (cache.slabs / batch));
        const std::byte* from = frame.at<std::byte>(updates) + slab * bytes;
        const int64_t unwrapped = std::min(bytes, (update.room - first) * cache.row_bytes);
        std::memcpy(cache.row_at(frame, slab, first), from, unwrapped);
        std::memcpy(cache.row_at(frame, slab, 0), from + unwrapped, bytes - unwrapped);
      }
    };
    frame.threads.for_ranges(cache.slabs, ceil_div(4 * kGrain, bytes), write);
  }
};

}  // namespace

bool lower_tensor_scatter(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  if (kObjectTypes.contains(builder.fact(node.inputs[0]).type)) return false;
  const Shape shape = target.shape(node.inputs[0]);
  const Operand updates = target.row_major_input(node.inputs[1]);
  const Operand indices = node.has_input(2) ? target.row_major_input(node.inputs[2]) : Operand();
  const Operand present = builder.output(node.outputs[0], row_major(updates.rank()));
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), updates.rank());
  builder.emit(TensorScatterAction{.update = {node, shape, updates.shape},
                                   .cache = plan_cache_move(node, 0, present, axis, target),
                                   .updates = updates.address,
                                   .batch = shape[0],
                                   .indices = indices.address,
                                   .are_int32 = indices.type == ElementType::kInt32});
  builder.name_kernel("append");
  return true;
}

}  // namespace pellucid::cpu
