#include "cpu/quantized/integer_weights.h"

#include "cpu/packed/formats.h"

namespace pellucid::cpu {

IntegerSource::IntegerSource(std::string_view values, std::string_view zero_points,
                             bool are_filters, const Target& target) {
  PlanBuilder& builder = target.builder;
  if (!zero_points.empty()) zero_point_count = element_count(target.shape(zero_points));
  if (builder.weight(values) && (zero_points.empty() || builder.weight(zero_points))) {
    constant = builder.weight(values);
    if (!zero_points.empty()) constant_zero_points = Parameter(builder.constant(zero_points));
    operand = packing_source(values, target);
    return;
  }
  operand = are_filters ? target.row_major_input(values) : builder.input(values);
  if (!zero_points.empty()) zero_points_address = target.row_major_input(zero_points).address;
}

PackedIntegers plan_integer_packing(const IntegerSource& source, Matrices matrices, int64_t run,
                                    const Target& target) {
  PlanBuilder& builder = target.builder;
  const Int8Panels panels{.matrices = std::move(matrices),
                          .run = run,
                          .is_signed = source.operand.type == ElementType::kInt8,
                          .zero_point_count = source.zero_point_count,
                          .constant_zero_points = source.constant_zero_points};
  const int64_t bytes = panels.matrix_bytes(target.kernels);
  if (source.constant) return {embed_packed(source.constant, panels, target), bytes};
  const int64_t count = std::ssize(panels.matrices.offsets);
  const Address to = builder.scratch({count, bytes}, ElementType::kUint8).address;
  builder.emit([&kernels = target.kernels, panels, depth = panels.depth_offsets(), count, bytes,
                from = source.operand.address, zero_points = source.zero_points_address,
                to](const Frame& frame) {
    frame.threads.for_ranges(count, ceil_div(kGrain, bytes), [&](int64_t i, int64_t end, int) {
      for (; i < end; ++i) {
        panels.pack_matrix(kernels, depth, i, frame.at<uint8_t>(from),
                           frame.at<uint8_t>(zero_points), frame.at<std::byte>(to));
      }
    });
  });
  return {to, bytes};
}

}  // namespace pellucid::cpu
