#include "cpu/indexing/indices.h"

#include <array>

#include "cpu/typed/typed.h"
#include "ops/tensor/indexed_blocks.h"

namespace pellucid::cpu {

void Indices::require_in_range(const Frame& frame) const {
  const int64_t count = operand.size();
  for (int64_t i = 0; i < count; ++i) {
    checked_position(index_at(frame, operand, i), axes[i % axes.size()].size);
  }
}

bool is_indexable(const Node& node, const Target& target) {
  return kRunnableTypes.kSet.contains(target.builder.fact(node.inputs[0]).type) &&
         is_worth_a_loop(node.outputs[0], target) &&
         element_count(target.shape(node.inputs[0])) > 0 &&
         element_count(target.shape(node.inputs[1])) > 0;
}

std::vector<IndexedAxis> indexed_axes(const Layout& data, int first, int64_t count) {
  std::vector<IndexedAxis> axes;
  for (int64_t axis = first; axis < first + count; ++axis) {
    axes.push_back({data.shape[axis], data.strides[axis]});
  }
  return axes;
}

LoopNest element_nest(const Layout& indices, const Layout& data, int axis) {
  std::array layouts{indices, Layout{indices.shape, data.strides}};
  layouts[1].strides[axis] = 0;
  return {layouts, row_major(indices.rank())};
}

}  // namespace pellucid::cpu
