#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// A MatMulInteger or ConvInteger whose result is only cast to float32 and multiplied.
bool fuse_scaled_gemm(GraphEditor& graph, const Node& product) {
  if (!product.is("MatMulInteger") && !product.is("ConvInteger")) return false;
  const Node* cast = graph.sole_reader(product.outputs[0]);
  if (cast == nullptr || !cast->is("Cast") || !graph.is_checked(*cast) ||
      !gives_float32(graph, *cast)) {
    return false;
  }
  const Node* scaling = graph.sole_reader(cast->outputs[0]);
  if (scaling == nullptr || !scaling->is("Mul") || !graph.is_checked(*scaling)) return false;
  fuse(graph, {.kind = fused::kQuantizedGemm,
               .nodes = {&product, cast, scaling},
               .main = &product,
               .first_input = product.inputs[0]});
  return true;
}

/// The DequantizeLinear from `types` to float32 that gives the value, without blocks; or null.
const Node* dequantizer_of(const GraphEditor& graph, const std::string& name, TypeSet types) {
  const Node* node = graph.producer(name);
  const bool fits = node != nullptr && node->is("DequantizeLinear") && graph.is_checked(*node) &&
                    gives_float32(graph, *node) && attribute<int64_t>(*node, "block_size") == 0 &&
                    types.contains(graph.fact(node->inputs[0]).type) &&
                    graph.fact(node->inputs[1]).type == ElementType::kFloat32;
  return fits ? node : nullptr;
}

bool has_one_scale(const GraphEditor& graph, const Node& dequantize) {
  return is_per_tensor(dequantize, graph.fact(dequantize.inputs[1]));
}

/// The axis of a product's second input that becomes the channels of its result.
int channel_axis_of_weights(const Node& product, int rank) {
  return product.is("Conv") || (product.is("Gemm") && attribute<bool>(product, "transB"))
             ? 0
             : rank - 1;
}

/// The largest that a sum can be, as far as is known. A depth that is not known counts as 1,
/// and is checked in planning.
double largest_sum(const GraphEditor& graph, const Node& product, const Node& weights) {
  const Fact& fact = graph.fact(weights.inputs[0]);
  const int channels = channel_axis_of_weights(product, fact.rank());
  double depth = 1;
  for (int axis = product.is("Conv") ? 0 : fact.rank() - 2; axis < fact.rank(); ++axis) {
    const Dim size = (*fact.dims)[axis];
    if (axis != channels && size.is_number()) depth *= static_cast<double>(size.number());
  }
  double weight = UINT8_MAX;
  if (const Tensor* zero_points =
          weights.has_input(2) ? graph.constant(weights.inputs[2]) : nullptr) {
    const auto [least, most] = *quantized_range(fact.type);
    weight = 0;
    for (const double zero : to_doubles(*zero_points)) {
      weight = std::max({weight, zero - least, most - zero});
    }
  }
  return depth * weight * UINT8_MAX;
}

/// The DequantizeLinear of the product's bias, if its integers can start the sums; else null.
const Node* integer_bias(const GraphEditor& graph, const Node& product, const Node& a,
                         const Node& b) {
  const Node* bias = product.has_input(2)
                         ? dequantizer_of(graph, product.inputs[2], kSetOf<ElementType::kInt32>)
                         : nullptr;
  const auto is_known = [&](const std::string& name) {
    return name.empty() || graph.constant(name) != nullptr;
  };
  if (bias == nullptr || !std::ranges::all_of(bias->inputs, is_known) || !is_known(a.inputs[1]) ||
      !is_known(b.inputs[1])) {
    return nullptr;
  }
  const auto numbers = [&](const Node& node, size_t input) {
    return node.has_input(input) ? to_doubles(*graph.constant(node.inputs[input]))
                                 : std::vector<double>(1);
  };
  const Fact& weights = graph.fact(b.inputs[0]);
  const Dim channels = (*weights.dims)[channel_axis_of_weights(product, weights.rank())];
  const Tensor& integers = *graph.constant(bias->inputs[0]);
  if (integers.rank() != 1 || !channels.same_as(integers.size())) return nullptr;

  // A quantizer has rounded the product of the scales, perhaps twice.
  constexpr double kRoundings = 0x1p-22;
  const double room = INT32_MAX - largest_sum(graph, product, b);
  const double a_scale = numbers(a, 1)[0];
  const std::vector<double> b_scales = numbers(b, 1);
  const std::vector<double> scales = numbers(*bias, 1);
  const std::vector<double> zero_points = numbers(*bias, 2);
  for (size_t c = 0; const double value : numbers(*bias, 0)) {
    const auto of_channel = [c](const std::vector<double>& all) { return all[c % all.size()]; };
    const double ratio = of_channel(scales) / (a_scale * of_channel(b_scales));
    if (!(std::abs(ratio - 1) <= kRoundings) || of_channel(zero_points) != 0 ||
        std::abs(value) > room) {
      return nullptr;
    }
    ++c;
  }
  return bias;
}

bool is_quantized_next(const GraphEditor& graph, const Node& product) {
  const Node* next = graph.sole_reader(product.outputs[0]);
  return next != nullptr && next->is("QuantizeLinear");
}

bool fuse_dequantized_product(GraphEditor& graph, const Node& product) {
  if (!product.is("Conv") && !is_plain_product(product)) return false;
  const Node* b = dequantizer_of(graph, product.inputs[1], kInt8Types.kSet);
  const int rank = graph.least_rank(product.inputs[1]);
  if (b == nullptr || rank < 2) return false;
  // Two activations with a float result are left for attention, which needs no scores in memory.
  if (graph.constant(b->inputs[0]) == nullptr && !is_quantized_next(graph, product)) return false;
  const Node* a = dequantizer_of(graph, product.inputs[0], kInt8Types.kSet);
  if (a == nullptr || !has_one_scale(graph, *a)) {
    return graph.decline(product, "its first input is not quantized to bytes with one scale");
  }
  if (!has_one_scale(graph, *b) &&
      (!graph.fact(b->inputs[1]).is_concrete() ||
       quantized_axis(*b, rank) != channel_axis_of_weights(product, rank))) {
    return graph.decline(product, "the scales of its weights vary within a sum");
  }
  if (product.has_input(2) && std::ranges::count(product.inputs, product.inputs[2]) > 1) {
    return graph.decline(product, "it adds one of its own factors");
  }
  if (largest_sum(graph, product, *b) > INT32_MAX) {
    return graph.decline(product, "its sums could overflow int32");
  }
  std::vector<const Node*> nodes{a};
  if (b != a) nodes.push_back(b);
  if (const Node* bias = integer_bias(graph, product, *a, *b)) nodes.push_back(bias);
  nodes.push_back(&product);
  fuse_with_copies(graph, {.kind = fused::kQuantizedGemm,
                           .nodes = std::move(nodes),
                           .main = &product,
                           .first_input = a->inputs[0]});
  return true;
}

}  // namespace

int fuse_integer_products(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return graph.is_checked(node) &&
           (fuse_scaled_gemm(graph, node) || fuse_dequantized_product(graph, node));
  });
}

}  // namespace pellucid
