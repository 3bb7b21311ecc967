#include "cpu/quantized/integer_weights.h"

#include "cpu/packed/formats.h"

namespace pellucid::cpu {

IntegerSource::IntegerSource(std::string_view values, std::string_view zero_points,
                             const Target& target) {
  PlanBuilder& builder = target.builder;
  if (!zero_points.empty()) zero_point_count = element_count(target.shape(zero_points));
  if (builder.weight(values) && (zero_points.empty() || builder.weight(zero_points))) {
    constant = builder.weight(values);
    if (!zero_points.empty()) constant_zero_points = Parameter(builder.constant(zero_points));
    operand = packing_source(values, target);
    return;
  }
  operand = target.row_major_input(values);
  if (!zero_points.empty()) zero_points_address = target.row_major_input(zero_points).address;
}

PackedIntegers plan_integer_packing(const IntegerSource& source, Matrices matrices,
                                    const Target& target) {
  PlanBuilder& builder = target.builder;
  const IntegerLayout layout(target.kernels.lanes, matrices.depth(), matrices.columns);
  Int8Panels panels{.layout = layout,
                    .matrices = std::move(matrices),
                    .is_signed = source.operand.type == ElementType::kInt8,
                    .zero_point_count = source.zero_point_count,
                    .constant_zero_points = source.constant_zero_points};
  if (source.constant) return {layout, embed_packed(source.constant, panels, target)};
  const Address to = builder.scratch({panels.most_bytes()}, ElementType::kUint8).address;
  builder.emit([panels = std::move(panels), from = source.operand.address,
                zero_points = source.zero_points_address, to](const Frame& frame) {
    panels.pack_into(frame.at<uint8_t>(from), frame.at<uint8_t>(zero_points),
                     frame.at<std::byte>(to));
  });
  return {layout, to};
}

}  // namespace pellucid::cpu
