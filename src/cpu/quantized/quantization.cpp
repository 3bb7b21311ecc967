// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. Each keeps its input's layout.

#include "cpu/quantized/quantization.h"

#include <algorithm>
#include <array>

#include "cpu/packed/formats.h"
#include "cpu/scaled_conversion.h"

namespace pellucid::cpu {
namespace {

/// kernels::Scaling in a plan, for a dense tensor.
struct PlannedScaling {
  Address scales;
  Address zero_points;
  bool is_signed = false;
  ScaleSpread spread;
};

kernels::Scaling scaling_in(const Frame& frame, const PlannedScaling& planned) {
  return {.scales = frame.at(planned.scales),
          .zero_points = frame.at<uint8_t>(planned.zero_points),
          .is_signed = planned.is_signed};
}

// In these two, `floats` and `bytes` are dense, and lie alike.

void emit_quantize(const Operand& floats, const PlannedScaling& scaling, Address bytes,
                   const Target& target) {
  target.builder.emit([kernel = target.kernels.quantized->quantize, from = floats.address,
                       size = floats.size(), scaling, bytes](const Frame& frame) {
    convert_scaled(kernel, frame.at<const float>(from), frame.at<uint8_t>(bytes), size,
                   scaling_in(frame, scaling), scaling.spread, frame.threads);
  });
}

void emit_dequantize(const Operand& bytes, const PlannedScaling& scaling, Address floats,
                     const Target& target) {
  target.builder.emit([kernel = target.kernels.quantized->dequantize, from = bytes.address,
                       size = bytes.size(), scaling, floats](const Frame& frame) {
    convert_scaled(kernel, frame.at<const uint8_t>(from), frame.at(floats), size,
                   scaling_in(frame, scaling), scaling.spread, frame.threads);
  });
}

Operand dense_input(std::string_view name, PlanBuilder& builder) {
  return builder.input(name, builder.input(name).order());
}

/// Whether the node converts between float32 and int8, without blocks.
bool suits_kernels(const Node& node, std::string_view floats, std::string_view bytes,
                   const Target& target) {
  const int64_t precision = node.is("QuantizeLinear") ? attribute<int64_t>(node, "precision") : 0;
  return target.holds_floats(floats) && target.holds_floats(node.inputs[1]) &&
         kInt8Types.kSet.contains(target.builder.fact(bytes).type) &&
         attribute<int64_t>(node, "block_size") == 0 &&
         (precision == 0 || precision == static_cast<int64_t>(ElementType::kFloat32));
}

/// How the node's scales spread over a tensor that is dense in `layout`.
ScaleSpread spread_over(const Layout& layout, const Node& node, const Target& target) {
  const int64_t count = element_count(target.shape(node.inputs[1]));
  return {.count = count,
          .run = count == 1 ? 1 : layout.strides[quantized_axis(node, layout.rank())]};
}

PlannedScaling plan_scaling(const Node& node, const Operand& input, ElementType bytes,
                            const Target& target) {
  PlannedScaling scaling{.spread = spread_over(input, node, target)};
  scaling.scales = target.row_major_input(node.inputs[1]).address;
  scaling.zero_points = node.has_input(2) ? target.row_major_input(node.inputs[2]).address
                                          : embed_int8(target.builder, 0, scaling.spread.count);
  scaling.is_signed = bytes == ElementType::kInt8;
  return scaling;
}

/// Weights are dequantized once for all plans, and are constants from then on.
bool dequantize_now(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto is_known = [&](const std::string& name) {
    return name.empty() || builder.weight(name);
  };
  if (!std::ranges::all_of(node.inputs, is_known)) return false;
  const Weight& weight = builder.weight(node.inputs[0]);
  Dequantized format{
      .node = &node,
      .type = builder.fact(node.outputs[0]).type,
      .scales = Parameter(builder.constant(node.inputs[1])),
      .zero_points = Parameter(node.has_input(2) ? builder.constant(node.inputs[2]) : nullptr)};
  if (suits_kernels(node, node.outputs[0], node.inputs[0], target)) {
    const AxisOrder order = row_major(builder.fact(node.inputs[0]).rank());
    format.spread = spread_over(Layout::dense(weight.shape(), order), node, target);
  }
  builder.define(node.outputs[0], packed(weight, format, target));
  builder.name_kernel(StepKind::kPlanned);
  return true;
}

/// Writes the scale and the zero point that DynamicQuantizeLinear chooses for `x`.
void emit_measuring(const Operand& x, Address scale, Address zero_point, const Target& target) {
  target.builder.emit([extremes = target.kernels.quantized->extremes, from = x.address,
                       size = x.size(), scale, zero_point](const Frame& frame) {
    std::array<kernels::Extremes, Threads::kMost> by_thread;
    frame.threads.for_ranges(size, 2 * kGrain, [&](int64_t begin, int64_t end, int thread_id) {
      by_thread[thread_id] = extremes(frame.at(from) + begin, end - begin, by_thread[thread_id]);
    });
    kernels::Extremes all;
    for (const auto [least, most] : std::span(by_thread).first(frame.threads.count())) {
      all = {std::min(all.least, least), std::max(all.most, most)};
    }
    const DynamicScaling chosen = dynamic_scaling(all.least, all.most);
    *frame.at(scale) = chosen.scale;
    *frame.at<uint8_t>(zero_point) = chosen.zero_point;
  });
}

}  // namespace

bool lower_quantize(const Node& node, const Target& target) {
  if (!suits_kernels(node, node.inputs[0], node.outputs[0], target)) return false;
  PlanBuilder& builder = target.builder;
  const Operand x = dense_input(node.inputs[0], builder);
  const PlannedScaling scaling = plan_scaling(node, x, builder.fact(node.outputs[0]).type, target);
  emit_quantize(x, scaling, builder.output(node.outputs[0], x.order()).address, target);
  builder.name_kernel("quantize");
  return true;
}

bool lower_dequantize(const Node& node, const Target& target) {
  if (dequantize_now(node, target)) return true;
  if (!suits_kernels(node, node.outputs[0], node.inputs[0], target)) return false;
  PlanBuilder& builder = target.builder;
  const Operand x = dense_input(node.inputs[0], builder);
  const PlannedScaling scaling = plan_scaling(node, x, x.type, target);
  emit_dequantize(x, scaling, builder.output(node.outputs[0], x.order()).address, target);
  builder.name_kernel("dequantize");
  return true;
}

bool lower_dynamic_quantize(const Node& node, const Target& target) {
  if (!target.holds_floats(node.inputs[0]) || !node.has_output(0)) return false;
  PlanBuilder& builder = target.builder;
  const Operand x = dense_input(node.inputs[0], builder);
  const auto scalar = [&](size_t i, ElementType type) {
    return (node.has_output(i) ? builder.output(node.outputs[i], {}) : builder.scratch({}, type))
        .address;
  };
  const PlannedScaling scaling{scalar(1, ElementType::kFloat32), scalar(2, ElementType::kUint8)};
  emit_measuring(x, scaling.scales, scaling.zero_points, target);
  emit_quantize(x, scaling, builder.output(node.outputs[0], x.order()).address, target);
  builder.name_kernel("quantize_dynamic");
  return true;
}

bool lower_dynamic_rounding(const Node& node, const Target& target) {
  if (!target.holds_floats(node.inputs[0])) return false;
  PlanBuilder& builder = target.builder;
  const Operand x = dense_input(node.inputs[0], builder);
  const Operand y = builder.output(node.outputs[0], x.order());
  builder.allow_in_place(y, x);
  const Address scale = builder.scratch({}).address;
  const Address zero_point = builder.scratch({}, ElementType::kUint8).address;
  emit_measuring(x, scale, zero_point, target);
  builder.emit([unary = target.kernels.unary, from = x.address, to = y.address, size = x.size(),
                scale, zero_point](const Frame& frame) {
    const int zero = *frame.at<uint8_t>(zero_point);
    const kernels::Function rounding = rounding_to({*frame.at(scale), {-zero, UINT8_MAX - zero}});
    frame.threads.for_ranges(size, kGrain, [&](int64_t begin, int64_t end, int) {
      unary(rounding, {frame.at(from) + begin}, {frame.at(to) + begin, 0, 1, end - begin});
    });
  });
  builder.name_kernel("quantize_dynamic");
  return true;
}

kernels::Function rounding_to(const Grid& grid) {
  return {kernels::Unary::kRoundToStep, static_cast<float>(grid.multiples.least) * grid.step,
          static_cast<float>(grid.multiples.most) * grid.step, grid.step};
}

Address embed_int8(PlanBuilder& builder, uint8_t value, int64_t count) {
  return builder.embed(Tensor::of({count}, std::vector<uint8_t>(count, value)));
}

}  // namespace pellucid::cpu
