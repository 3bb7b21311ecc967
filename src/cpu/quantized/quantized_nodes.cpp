// Lowers quantized MatMul, Gemm and Conv to int8 GEMM.

#include "cpu/bytes/integer_depthwise.h"
#include "cpu/conv/convolution.h"
#include "cpu/quantized/integer_gemm.h"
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

/// Describes the matrices of `a` and `b`, all but their addresses.
Matrices arrange_matrices(const ProductTerms& terms, Layout a, Layout b, IntegerGemmBatch& gemms) {
  if (a.rank() == 1) a = a.reshaped({1, a.shape[0]}).value();
  if (terms.transposes_b()) b = b.permuted({1, 0});
  const Layout b_stack = leading(b, 2);
  gemms.columns = gemms.c_stride = b.shape.back();
  gemms.depth = {{a.shape.back()}, {a.strides.back()}};
  if (b_stack.size() == 1) {
    // All of A's matrices meet the same B, so they are one tall matrix.
    gemms.members = {{}};
    gemms.rows = leading(a, 1);
  } else {
    gemms.rows = {{a.shape.end()[-2]}, {a.strides.end()[-2]}};
    const Layout a_stack = leading(a, 2);
    const Shape batch = *to_numbers(broadcast_dims(to_dims(a_stack.shape), to_dims(b_stack.shape)));
    const auto a_offsets = offsets_of(a_stack.broadcast(batch));
    const auto b_indices =
        offsets_of(Layout::dense(b_stack.shape, row_major(b_stack.rank())).broadcast(batch));
    for (int64_t i = 0; i < std::ssize(a_offsets); ++i) {
      gemms.members.push_back({a_offsets[i], b_indices[i], i * gemms.rows.size() * gemms.columns});
    }
  }
  return {offsets_of(b_stack), b.shape.back(), b.strides.back(), a.shape.back(),
          b.strides.end()[-2]};
}

/// The same for a convolution, whose padding, of the zero point, it makes real.
Matrices arrange_windows(const ProductTerms& terms, Operand& x, const Shape& filters,
                         IntegerGemmBatch& gemms, const Target& target) {
  const Convolution convolution{.window = window_of(*terms.gemm, std::span(x.shape).subspan(2),
                                                    std::span(filters).subspan(2))};
  x = with_padding(x, convolution, target, gemms.a_zero_point);
  gemms.rows = {{x.shape[0]}, {x.strides[0]}};
  append_window(convolution, x, gemms.rows, gemms.depth);
  const int64_t taps = gemms.depth.size();
  const int64_t channels = filters[1];
  gemms.depth.shape.push_back(channels);
  gemms.depth.strides.push_back(x.strides[1]);

  const int64_t groups = attribute<int64_t>(*terms.gemm, "group");
  const int64_t columns = filters[0] / groups;
  gemms.columns = columns;
  gemms.c_stride = filters[0];
  for (int64_t g = 0; g < groups; ++g) {
    gemms.members.push_back({g * channels * x.strides[1], g, g * columns, g * columns});
  }
  const int64_t depth = taps * channels;
  return {offsets_of({{groups}, {columns * depth}}), columns, depth, channels, taps, taps, 1};
}

void plan_gemm(const ProductTerms& terms, std::string_view result, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto address_of = [&](std::string_view name) {
    return name.empty() ? Address{} : target.row_major_input(name).address;
  };
  const auto order_of = [&](std::string_view name) {
    return (terms.is_convolution ? channels_last : row_major)(builder.fact(name).rank());
  };
  Operand a = builder.input(terms.a.values, order_of(terms.a.values));
  const IntegerSource b(terms.b.values, terms.b.zero_point, target);
  IntegerGemmBatch gemms{
      .a_is_signed = a.type == ElementType::kInt8,
      .a_zero_point =
          terms.a.zero_point.empty() ? embed_int8(builder, 0) : address_of(terms.a.zero_point),
      .offsets = address_of(terms.offsets),
      .factor = address_of(terms.a.scale),
      .scales = address_of(terms.b.scale),
      .scales_repeat = terms.b.scale.empty() || element_count(target.shape(terms.b.scale)) == 1};
  const Operand output = builder.output(result, order_of(result));
  gemms.c = output.address;
  gemms.gives_int8 = !terms.result.scale.empty();
  gemms.result = {address_of(terms.result.scale),
                  terms.result.zero_point.empty() ? embed_int8(builder, 0)
                                                  : address_of(terms.result.zero_point),
                  output.type == ElementType::kInt8};
  gemms.epilogue = plan_epilogue(terms.epilogue, output, {terms.b.scale}, target);

  Matrices matrices = terms.is_convolution
                          ? arrange_windows(terms, a, b.operand.shape, gemms, target)
                          : arrange_matrices(terms, a, b.operand, gemms);
  gemms.a = a.address;
  gemms.b = plan_integer_packing(b, std::move(matrices), target);
  emit_integer_gemms(std::move(gemms), target);
  builder.name_kernel(terms.is_convolution ? "conv_integer" : "gemm_integer");
  builder.set_arithmetic(Arithmetic::kInt8);
}

}  // namespace

bool lower_quantized_gemm(const Node& node, const Target& target) {
  const std::optional<ProductTerms> terms = product_terms(node, target);
  if (!terms || !suits_kernel(*terms, target)) return false;
  if (is_depthwise(*terms, target) && lower_integer_depthwise(*terms, node.outputs[0], target)) {
    return true;
  }
  // The parts of such a node run as steps of their own.
  if (terms->sum || terms->table != nullptr || !terms->residual.values.empty() ||
      (terms->quantize != nullptr &&
       (!terms->epilogue.bias.empty() || !terms->epilogue.residual.empty() ||
        !terms->epilogue.slopes.empty() ||
        terms->epilogue.function.kind != kernels::Unary::kIdentity))) {
    return false;
  }
  plan_gemm(*terms, node.outputs[0], target);
  return true;
}

}  // namespace pellucid::cpu
