// GatherBlockQuantized of whole rows. They are the columns of a MatMulNBits with the same table, so
// a tied embedding and head share one packed form.

#include <algorithm>

#include "cpu/blocks/block_weights.h"
#include "cpu/elementwise/half_casts.h"

namespace pellucid::cpu {
namespace {

struct GatherAction {
  const kernels::BlockKernels& kernels;
  PlannedBlocks table;
  Blocking blocking;
  Operand indices;
  Address output;
  /// For each thread, the weights of one strip.
  Address strips;
  int64_t strip_size;

  void gather(const kernels::BlockMatrix& matrix, int64_t index, float* strip, float* to) const {
    if (index < -blocking.columns || index >= blocking.columns) {
      std::fill_n(to, blocking.depth, 0.0F);
      return;
    }
    const int64_t column = index < 0 ? index + blocking.columns : index;
    const int64_t lanes = kernels.lanes;
    const int64_t lane = column % lanes;
    kernels.expand(matrix, column - lane, {strip, lanes, blocking.depth, lanes});
    for (int64_t k = 0; k < blocking.depth; ++k) to[k] = strip[k * lanes + lane];
  }

  void operator()(const Frame& frame) const {
    const kernels::BlockMatrix matrix = table.at(frame);
    frame.threads.for_ranges(indices.size(), ceil_div(kGrain, blocking.depth),
                             [&](int64_t begin, int64_t end, int thread_id) {
                               for (int64_t i = begin; i < end; ++i) {
                                 gather(matrix, index_at(frame, indices, i),
                                        frame.at(strips) + thread_id * strip_size,
                                        frame.at(output) + i * blocking.depth);
                               }
                             });
  }
};

}  // namespace

bool lower_block_gather(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::optional<BlockWeights> weights = gathered_weights(node, target);
  if (!weights) return false;
  const kernels::BlockKernels& kernels = *target.kernels.blocks;
  const Operand indices = target.row_major_input(node.inputs[gather_block_quantized::kIndices]);
  const int64_t strip_size =
      round_up(weights->blocking.depth, kernels::kLeastBlock) * kernels.lanes;
  const Operand output = builder.output(node.outputs[0], row_major(indices.rank() + 1));
  const bool is_half = output.type != ElementType::kFloat32;
  const Operand floats = is_half ? builder.scratch(output.shape) : output;
  builder.emit(GatherAction{.kernels = kernels,
                            .table = PlannedBlocks(*weights, target),
                            .blocking = weights->blocking,
                            .indices = indices,
                            .output = floats.address,
                            .strips = builder.scratch({target.threads(), strip_size}).address,
                            .strip_size = strip_size});
  if (is_half) emit_half_cast(floats, output, target);
  builder.name_kernel("gather_blocks");
  return true;
}

}  // namespace pellucid::cpu
