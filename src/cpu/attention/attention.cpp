// Finds attention's heads by their strides, so that nothing is transposed or repeated, and chooses
// an algorithm.

#include "cpu/attention/attention.h"

#include "cpu/attention/heads.h"
#include "cpu/matmul/gemm.h"

namespace pellucid::cpu {
namespace {

/// Few queries do not repay packing the keys and values, unless those are hardly more.
bool suits_streaming(int64_t queries, int64_t keys) {
  return queries == 1 || (queries <= 8 && keys >= 4 * queries);
}

/// The size of the last axis of `heads`, if along it the keys and values stay the same.
int64_t members_of(const Shape& heads, const Stack& key, const Stack& value) {
  if (heads.empty() || heads.back() == 1) return 1;
  const bool share = key.offsets[0] == key.offsets[1] && value.offsets[0] == value.offsets[1];
  return share ? heads.back() : 1;
}

}  // namespace

Stack::Stack(const Operand& operand, const Shape& heads)
    : address(operand.address),
      offsets(offsets_of(leading(operand, 2).broadcast(heads))),
      row_stride(operand.strides.end()[-2]),
      column_stride(operand.strides.back()) {}

Operand by_heads(const Operand& operand, int64_t heads) {
  HeadLayout layout(operand.shape, operand.strides, heads);
  return operand.viewed({std::move(layout.shape), std::move(layout.strides)});
}

Operand grouped(const Operand& operand, int64_t groups) {
  const Shape& shape = operand.shape;
  const Strides& strides = operand.strides;
  const int64_t members = shape[1] / groups;
  return operand.viewed({{shape[0], groups, members, shape[2], shape[3]},
                         {strides[0], members * strides[1], strides[1], strides[2], strides[3]}});
}

Operand tokens_of(const Operand& operand, int64_t first, int64_t count) {
  Layout part = operand;
  part.shape[2] = count;
  return operand.viewed(std::move(part), first * operand.strides[2]);
}

Operand input_with_dense_rows(std::string_view name, const Target& target) {
  Operand operand = target.builder.input(name);
  const bool is_dense =
      operand.rank() == 0 || operand.shape.back() == 1 || operand.strides.back() == 1;
  return is_dense ? operand : target.row_major_input(name);
}

void emit_attention(const Operand& query, const Operand& key, const Operand& value,
                    const Operand& output, Scoring scoring, const Target& target) {
  const Shape shape = leading(output, 2).shape;
  Heads heads{.kernels = target.kernels,
              .query = {query, shape},
              .key = {key, shape},
              .value = {value, shape},
              .output = {output, shape},
              .scoring = std::move(scoring),
              .queries = query.shape.end()[-2],
              .depth = query.shape.back(),
              .keys = key.shape.back(),
              .width = value.shape.back(),
              .storage = key.type == ElementType::kFloat16 ? kernels::Storage::kFloat16
                                                           : kernels::Storage::kFloat32};
  heads.members = members_of(shape, heads.key, heads.value);
  const auto is_dense = [](const Stack& s) { return s.row_stride == 1 || s.column_stride == 1; };
  if (suits_streaming(heads.queries, heads.keys) && is_dense(heads.key) && is_dense(heads.value)) {
    emit_streamed_attention(std::move(heads), target);
  } else {
    emit_packed_attention(std::move(heads), target);
  }
  target.builder.name_kernel("attention");
}

void emit_grouped_attention(const Operand& query, const Operand& key, const Operand& value,
                            const Operand& output, Scoring scoring, const Target& target) {
  const int64_t groups = key.shape[1];
  emit_attention(grouped(query, groups), grouped(key.viewed(key.permuted({0, 1, 3, 2})), groups),
                 grouped(value, groups), grouped(output, groups), std::move(scoring), target);
}

}  // namespace pellucid::cpu
