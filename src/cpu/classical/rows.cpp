#include "cpu/classical/rows.h"

#include <array>

#include "cpu/classical/classical.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "runtime/plan/kernel_cache.h"

namespace pellucid::cpu {

bool NodeRows::can_plan(const Node& node) {
  return std::ranges::none_of(node.outputs, &std::string::empty);
}

NodeRows::NodeRows(const Node& node, PlanBuilder& builder)
    : kernel_(&builder.context().kernels.of(node)) {
  builder.keep_private();  // The kernel has the node's state.
  const auto order_of = [&](const std::string& name) {
    return row_major(builder.fact(name).rank());
  };
  operands_.push_back(builder.input(node.inputs[0], order_of(node.inputs[0])));
  for (const std::string& name : node.outputs) {
    operands_.push_back(builder.output(name, order_of(name)));
  }
  count_ = input().rank() < 2 ? 1 : input().shape.front();
}

void NodeRows::run_reference(const Frame& frame, int64_t first, int64_t count) const {
  std::array<Tensor, 3> tensors;
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    Shape shape = operand.shape;
    if (count < count_) shape.front() = count;
    const size_t skipped = byte_size_of(operand.type, operand.size() / count_ * first);
    tensors.at(i) = Tensor::view(operand.type, std::move(shape),
                                 frame.at<std::byte>(operand.address) + skipped);
  }
  const Tensor* const samples = tensors.data();
  (*kernel_)(Inputs<Tensor>({&samples, 1}), std::span(tensors).subspan(1, operands_.size() - 1));
}

void NodeRows::run_reference(const Frame& frame, int64_t first,
                             std::span<const bool> marked) const {
  for (auto begin = std::ranges::find(marked, true); begin != marked.end();) {
    const auto end = std::find(begin, marked.end(), false);
    run_reference(frame, first + (begin - marked.begin()), end - begin);
    begin = std::find(end, marked.end(), true);
  }
}

Weight attribute_weight(const Node& node, std::string_view name, PlanBuilder& builder) {
  return builder.context().kernels.weight_of(node, required_table(node, {name}));
}

/// The reference kernel of trees is made for speed, and lacks only threads.
bool lower_forest(const Node& node, const Target& target) {
  constexpr int64_t kLeastRows = 32;
  const int64_t count = samples_of(target.builder.fact(node.inputs[0])).rows.number();
  if (count <= kLeastRows || !NodeRows::can_plan(node)) return false;
  const int64_t block_rows =
      std::min(round_up(ceil_div(count, target.threads()), kLeastRows), kMostBlockRows);
  target.builder.emit([block_rows, rows = NodeRows(node, target.builder)](const Frame& frame) {
    for_each_block(frame, rows.count(), block_rows, kGrain, [&](int64_t first, int64_t size, int) {
      rows.run_reference(frame, first, size);
    });
  });
  target.builder.name_kernel("forest");
  return true;
}

}  // namespace pellucid::cpu
