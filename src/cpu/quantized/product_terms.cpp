#include "cpu/quantized/product_terms.h"

#include <utility>

#include "ops/quantized/quantized_gemm.h"
#include "ops/schema/fused.h"

namespace pellucid::cpu {
namespace {

std::string_view input_at(const Node& node, size_t index) {
  return node.has_input(index) ? std::string_view(node.inputs[index]) : "";
}

QuantizedNames names_at(const Node& node, const QuantizedInputs& at = {0, 1, 2}) {
  return {input_at(node, at.values), input_at(node, at.scale), input_at(node, at.zero_point)};
}

int channel_axis_of(const ProductTerms& terms, const Target& target) {
  return terms.is_convolution ? 1 : target.builder.fact(terms.gemm->outputs[0]).rank() - 1;
}

ProductTerms terms_of_operator(const Node& node) {
  const QuantizedGemmForm& form = *quantized_gemm_form(node);
  ProductTerms terms{.gemm = &node,
                     .is_convolution = form.is_convolution,
                     .a = names_at(node, form.factors[0]),
                     .b = names_at(node, form.factors[1]),
                     .offsets = input_at(node, form.bias),
                     .result = names_at(node, form.result)};
  if (!terms.result.scale.empty()) terms.result.values = node.outputs[0];
  return terms;
}

bool may_overflow(const ProductTerms& terms, const Target& target) {
  const Shape filters = target.shape(terms.b.values);
  const int64_t depth = terms.is_convolution ? element_count(std::span(filters).subspan(1))
                                             : target.shape(terms.a.values).back();
  return depth > INT32_MAX / (UINT8_MAX * UINT8_MAX);
}

/// For DequantizeLinears and a product of floats.
std::optional<ProductTerms> terms_of_dequantized(const Node& node, const Target& target) {
  const Node& product = node.body.back();
  ProductTerms terms{.gemm = &product,
                     .is_convolution = product.is("Conv"),
                     .a = names_at(*producer_in(node.body, product.inputs[0])),
                     .b = names_at(*producer_in(node.body, product.inputs[1]))};
  if (!target.builder.weight(terms.b.values) && may_overflow(terms, target)) return std::nullopt;
  if (!product.has_input(2)) return terms;
  if (const Node* bias = producer_in(node.body, product.inputs[2])) {
    terms.offsets = bias->inputs[0];
  } else if (terms.is_convolution) {
    terms.epilogue.bias = product.inputs[2];
  } else {
    terms.epilogue.add(product.inputs[2], target.shape(product.outputs[0]),
                       channel_axis_of(terms, target), target);
  }
  return terms;
}

/// For a product of integers, a Cast and a Mul.
std::optional<ProductTerms> terms_of_scaled(const Node& node, const Target& target) {
  const Node& scaling = node.body.back();
  ProductTerms terms = terms_of_operator(node.body.front());
  terms.b.scale = scaling.inputs[scaling.inputs[0] == node.body[1].outputs[0] ? 1 : 0];
  const Shape shape = target.shape(scaling.outputs[0]);
  const Shape scales = target.shape(terms.b.scale);
  const bool fits =
      shape == target.shape(terms.gemm->outputs[0]) &&
      (element_count(scales) == 1 || is_per_channel(scales, shape, channel_axis_of(terms, target)));
  return fits ? std::optional(terms) : std::nullopt;
}

// Each of these extends the terms of a fused node's product by the rest of its body, if it can.

bool add_epilogue(const Node& node, ProductTerms& terms, const Target& target) {
  const auto epilogue =
      match_epilogue(node, terms.epilogue, channel_axis_of(terms, target), target);
  if (epilogue) terms.epilogue = *epilogue;
  return epilogue.has_value();
}

bool has_whole_residual(const Node& node, const ProductTerms& terms, const Target& target) {
  return target.shape(terms.epilogue.residual) == target.shape(node.outputs[0]);
}

bool add_quantize(const Node& node, ProductTerms& terms, const Target& target) {
  terms.quantize = &node.body.back();
  terms.result = names_at(*terms.quantize);
  terms.result.values = node.outputs[0];
  return terms.epilogue.residual.empty() || has_whole_residual(node, terms, target);
}

bool add_residual(const Node& node, ProductTerms& terms, const Target& target) {
  const Node& dequantize = node.body.front();
  EpilogueTerms& epilogue = terms.epilogue;
  const std::string& floats = dequantize.outputs[0];
  if (epilogue.residual != floats || epilogue.bias == floats || epilogue.slopes == floats ||
      terms.b.scale == floats || !has_whole_residual(node, terms, target)) {
    return false;
  }
  epilogue.residual = {};
  terms.residual = names_at(dequantize);
  return true;
}

bool add_chain(const Node& node, ProductTerms& terms, const Target& target) {
  const Shape shape = target.shape(terms.result.values);
  for (const Node& part : std::span(node.body).subspan(1)) {
    if (target.shape(part.outputs[0]) != shape) return false;
    if (part.is_fused(fused::kTable)) {
      terms.table = &table_of(part);
      continue;
    }
    std::optional<ByteBinary> sum = byte_binary_of(part, target);
    if (!sum || sum->a == sum->b) return false;
    if (sum->b == terms.result.values) {
      std::swap(sum->a, sum->b);
      std::swap(sum->arithmetic.a, sum->arithmetic.b);
    }
    if (target.shape(sum->b) != shape) return false;
    terms.sum = {sum->b, sum->arithmetic};
  }
  return true;
}

}  // namespace

std::optional<ProductTerms> product_terms(const Node& node, const Target& target) {
  if (!node.is_fused()) return terms_of_operator(node);
  if (node.is_fused(fused::kQuantizedGemm)) {
    return node.body.front().is("DequantizeLinear") ? terms_of_dequantized(node, target)
                                                    : terms_of_scaled(node, target);
  }
  const bool adds_residual = node.is_fused(fused::kQuantizedResidual);
  const auto extend = adds_residual                         ? add_residual
                      : node.is_fused(fused::kRequantized)  ? add_quantize
                      : node.is_fused(fused::kIntegerChain) ? add_chain
                                                            : add_epilogue;
  std::optional<ProductTerms> terms =
      product_terms(adds_residual ? node.body.back() : node.body.front(), target);
  return terms && extend(node, *terms, target) ? terms : std::nullopt;
}

}  // namespace pellucid::cpu
