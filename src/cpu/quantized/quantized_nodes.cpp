// Lowers quantized MatMul, Gemm and Conv to int8 GEMM.

#include <algorithm>

#include "cpu/bytes/integer_depthwise.h"
#include "cpu/conv/convolution.h"
#include "cpu/quantized/integer_gemm.h"
#include "cpu/quantized/integer_winograd.h"
#include "cpu/quantized/product_terms.h"
#include "cpu/quantized/quantization.h"
#include "ops/shapes/broadcast.h"

namespace pellucid::cpu {
namespace {

bool suits_kernel(const ProductTerms& terms, const Target& target) {
  const auto count = [&](std::string_view name) {
    return name.empty() ? 1 : element_count(target.shape(name));
  };
  const auto is_int8 = [&](std::string_view name) {
    return name.empty() ||
           (kInt8Types.kSet.contains(target.builder.fact(name).type) && count(name) > 0);
  };
  const auto is_floats = [&](std::string_view name) {
    return name.empty() || target.holds_floats(name);
  };
  const Shape b = target.shape(terms.b.values);
  const auto is_by_channel = [&](std::string_view name) {
    return b.size() == 2 || terms.is_convolution || count(name) == 1 ||
           (count(name) == b.back() && target.shape(name).back() == b.back());
  };
  return is_int8(terms.a.values) && is_int8(terms.b.values) && is_int8(terms.result.zero_point) &&
         is_floats(terms.a.scale) && is_floats(terms.b.scale) && is_floats(terms.result.scale) &&
         b.size() >= 2 && count(terms.a.scale) == 1 && count(terms.a.zero_point) == 1 &&
         is_by_channel(terms.b.scale) && is_by_channel(terms.b.zero_point) &&
         count(terms.b.values) <= INT32_MAX;
}

Address zero_point_of(const QuantizedNames& names, const Target& target) {
  return names.zero_point.empty() ? embed_int8(target.builder, 0)
                                  : target.row_major_input(names.zero_point).address;
}

/// Whether the kernel can read these bytes where they lie, in runs of a multiple of `run`.
bool reads_in_place(ElementType type, int64_t run, const Target& target) {
  return run % kernels::kStepDepth == 0 &&
         (type == ElementType::kInt8) == integer_gemm_kernels(target.kernels).takes_signed;
}

void emit_direct(IntegerGemmBatch gemms, const IntegerSource& b, const PlannedIntegerOutput& c,
                 std::string kernel, const Target& target) {
  emit_integer_gemms(std::move(gemms), b, c, target);
  target.builder.name_kernel(std::move(kernel));
  target.builder.set_arithmetic(Arithmetic::kInt8);
}

IntegerGemmBatch arrange_matrices(IntegerInput input, Layout b) {
  Layout a = input.bytes;
  if (a.rank() == 1) a = a.reshaped({1, a.shape[0]}).value();
  const Layout b_stack = leading(b, 2);
  const int64_t columns = b.shape.back();
  IntegerGemmBatch gemms{
      .a = std::move(input),
      .depth = {{a.shape.back()}, {1}},
      .b = {offsets_of(b_stack), columns, b.strides.back(), a.shape.back(), b.strides.end()[-2]}};
  if (b_stack.size() == 1) {
    // All of A's matrices meet the same B, so they are one tall matrix.
    gemms.members = {{}};
    gemms.rows = leading(a, 1);
    return gemms;
  }
  gemms.rows = {{a.shape.end()[-2]}, {a.strides.end()[-2]}};
  const Layout a_stack = leading(a, 2);
  const Shape batch = *to_numbers(broadcast_dims(to_dims(a_stack.shape), to_dims(b_stack.shape)));
  const auto a_offsets = offsets_of(a_stack.broadcast(batch));
  const auto b_indices =
      offsets_of(Layout::dense(b_stack.shape, row_major(b_stack.rank())).broadcast(batch));
  for (int64_t i = 0; i < std::ssize(a_offsets); ++i) {
    gemms.members.push_back({a_offsets[i], b_indices[i], i * gemms.rows.size() * columns});
  }
  return gemms;
}

void plan_matrices(const ProductTerms& terms, std::string_view result, const Target& target) {
  PlanBuilder& builder = target.builder;
  IntegerInput a{builder.input(terms.a.values), zero_point_of(terms.a, target)};
  const bool in_place = reads_in_place(a.bytes.type, a.bytes.shape.back(), target);
  if (!in_place || a.bytes.strides.back() != 1) a.bytes = target.row_major_input(terms.a.values);
  const IntegerSource b(terms.b.values, terms.b.zero_point, false, target);
  const Layout b_layout = terms.transposes_b() ? b.operand.permuted({1, 0}) : Layout(b.operand);
  const PlannedIntegerOutput c(terms, result, row_major(builder.fact(result).rank()),
                               b_layout.shape.back(), target);
  if (!in_place) a = a.copied(integer_gemm_kernels(target.kernels).takes_signed, target);
  emit_direct(arrange_matrices(std::move(a), b_layout), b, c, "gemm_integer", target);
}

/// A row of the GEMM is an output pixel. Its depth runs over the taps, then the channels.
IntegerGemmBatch arrange_windows(IntegerInput padded, const Convolution& convolution,
                                 const Shape& filters) {
  const Layout x = padded.bytes;
  IntegerGemmBatch gemms{.a = std::move(padded), .rows = {{x.shape[0]}, {x.strides[0]}}};
  append_window(convolution, x, gemms.rows, gemms.depth);
  const int64_t taps = gemms.depth.size();
  const int64_t channels = filters[1];
  gemms.depth.shape.push_back(channels);
  gemms.depth.strides.push_back(1);

  const int64_t columns = filters[0] / convolution.groups;
  for (int64_t g = 0; g < convolution.groups; ++g) {
    gemms.members.push_back({g * channels, g, g * columns, g * columns});
  }
  const int64_t depth = taps * channels;
  gemms.b = {offsets_of({{convolution.groups}, {columns * depth}}),
             columns,
             depth,
             channels,
             taps,
             taps,
             1};
  return gemms;
}

void plan_windows(const ProductTerms& terms, std::string_view result, const Target& target) {
  // An image's few planes are interleaved on the way, when they are padded.
  constexpr int64_t kMostPlanes = 4;
  PlanBuilder& builder = target.builder;
  IntegerInput x{builder.input(terms.a.values), zero_point_of(terms.a, target)};
  const AxisOrder order = channels_last(x.bytes.rank());
  if (x.bytes.shape[1] > kMostPlanes || !x.bytes.is_row_major()) {
    x.bytes = builder.input(terms.a.values, order);
  }
  const IntegerSource filters(terms.b.values, terms.b.zero_point, true, target);
  const Shape& shape = filters.operand.shape;
  const Convolution convolution{
      .groups = attribute<int64_t>(*terms.gemm, "group"),
      .window =
          window_of(*terms.gemm, std::span(x.bytes.shape).subspan(2), std::span(shape).subspan(2))};
  const PlannedIntegerOutput y(terms, result, order, shape[0], target);

  if (convolution.groups == 1) {
    if (const auto choice =
            choose_integer_winograd(x.bytes.shape, convolution.window, filters, target)) {
      return plan_integer_winograd(*choice, x, convolution.window, y, target);
    }
  }
  const bool takes_signed = integer_gemm_kernels(target.kernels).takes_signed;
  const auto pads = [](const WindowAxis& axis) { return axis.pad_begin != 0 || axis.pad_end != 0; };
  if (!x.bytes.is_dense(order) || std::ranges::any_of(convolution.window, pads)) {
    x = x.padded(convolution.window, takes_signed, target);
  } else if (!reads_in_place(x.bytes.type, shape[1], target)) {
    x = x.copied(takes_signed, target);
  }
  emit_direct(arrange_windows(std::move(x), convolution, shape), filters, y, "conv_integer",
              target);
}

}  // namespace

bool lower_quantized_gemm(const Node& node, const Target& target) {
  const std::optional<ProductTerms> terms = product_terms(node, target);
  if (!terms || !suits_kernel(*terms, target)) return false;
  if (is_depthwise(*terms, target)) {
    if (lower_integer_depthwise(*terms, node.outputs[0], target)) return true;
    // That kernel takes the product alone, which is still far faster.
    if (terms->sum || !terms->residual.values.empty()) return false;
  }
  if (!suits_integer_output(*terms)) return false;
  (terms->is_convolution ? plan_windows : plan_matrices)(*terms, node.outputs[0], target);
  return true;
}

}  // namespace pellucid::cpu
