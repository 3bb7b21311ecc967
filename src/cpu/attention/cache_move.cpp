#include "cpu/attention/cache_move.h"

#include "ops/tensor/movement.h"

namespace pellucid::cpu {

CacheMove plan_cache_move(const Node& node, size_t past, const Operand& present, int axis,
                          const Target& target) {
  const auto [slabs, room, row] = around_axis(present.shape, axis);
  CacheMove move{.present = present.address,
                 .slabs = slabs,
                 .row_bytes = static_cast<int64_t>(byte_size_of(present.type, row))};
  move.present_bytes = room * move.row_bytes;
  if (!node.has_input(past)) return move;

  const Operand earlier = target.row_major_input(node.inputs[past]);
  move.past = earlier.address;
  move.past_bytes = earlier.shape[axis] * move.row_bytes;
  target.builder.allow_appending(present, earlier);
  return move;
}

}  // namespace pellucid::cpu
