#pragma once

// What every back end asks of a node.

#include <optional>
#include <string_view>

#include "runtime/plan/plan_builder.h"

namespace pellucid {

inline bool has_only_first_output(const Node& node) {
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) return false;
  }
  return true;
}

/// The input of a fused node whose position the attribute `role` holds; "" when there is none.
inline std::string_view input_in_role(const Node& node, std::string_view role) {
  const int64_t position = node.attributes.integer(role, -1);
  return position < 0 ? std::string_view() : node.inputs.at(position);
}

/// The Conv, MatMul or Gemm of a node that may be fused.
inline const Node& gemm_node(const Node& node) {
  return node.is_fused() ? node.body.front() : node;
}

/// Whether `shape` has one value for each channel of `output`, and broadcasts so.
bool is_per_channel(const Shape& shape, const Shape& output, int channel_axis);

/// False only for the broadcasting of opsets before 7.
bool broadcasts_as_numpy(const Node& node, PlanBuilder& builder);

/// Whether it is a BatchNormalization that batch_norm_map() can describe.
bool has_known_statistics(const Node& node, PlanBuilder& builder);

/// (x - mean) * scale + shift. All are float32, and broadcast along the channels of x.
struct ChannelMap {
  Tensor mean;
  Tensor scale;
  Tensor shift;
};
ChannelMap batch_norm_map(const Node& node, PlanBuilder& builder);

/// A layer or RMS normalisation, fused or not, over the axes from `axis`.
struct RowNorm {
  int axis = 0;
  bool centers = true;
  float epsilon = 0;
  /// "" where there is none.
  std::string_view scale;
  std::string_view bias;
  /// Whether both have exactly the elements of one row.
  bool has_terms_by_row = false;
};
/// Nothing unless it has one output, of the input's shape, and float32 terms.
std::optional<RowNorm> row_norm_of(const Node& node, PlanBuilder& builder);

/// A tensor made while planning, as actions can read it.
Operand embedded(const Tensor& tensor, PlanBuilder& builder);

}  // namespace pellucid
