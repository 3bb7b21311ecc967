// A 1 x 1 convolution mixes channels, and averaging and resizing mix pixels, so their order is
// free. The convolution goes to the side with fewer pixels. Each result has the same products in
// either order, so NaN and the infinities come out in the same places.

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/numeric/convert.h"
#include "core/numeric/exact_sums.h"
#include "core/tensor/shape.h"
#include "ops/schema/arguments.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/expansion.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// Moving an element takes about as long as this many multiply-adds of a GEMM.
constexpr double kCostOfMoving = 16;

bool lists_only(const Node& node, std::string_view attribute, int64_t value) {
  return std::ranges::all_of(node.attributes.integers(attribute),
                             [=](int64_t each) { return each == value; });
}

/// The float32 constant filters of a Conv that treats each pixel by itself; else null.
const Tensor* pointwise_filters(const GraphEditor& graph, const Node* conv) {
  if (conv == nullptr || !conv->is("Conv") || !graph.is_checked(*conv)) return nullptr;
  const Tensor* filters = graph.constant(conv->inputs[1]);
  const bool suits = filters != nullptr && filters->type() == ElementType::kFloat32 &&
                     filters->size() > 0 &&
                     filters->size() == filters->shape()[0] * filters->shape()[1] &&
                     attribute<int64_t>(*conv, "group") == 1 && lists_only(*conv, "strides", 1) &&
                     lists_only(*conv, "pads", 0);
  return suits ? filters : nullptr;
}

/// False, with a near miss, where the other order of `conv` and a mean or a copy of pixels would
/// show in `result`.
bool may_exchange(GraphEditor& graph, const Node& conv, bool averages, const std::string& result) {
  const std::span<const float> weights = graph.constant(conv.inputs[1])->values<float>();
  if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
    return graph.decline(conv, "its weights are not finite");
  }
  if (averages && pellucid::has_exact_sums(weights)) {
    return graph.decline(conv, "its sums can be exact, and in the other order they could not");
  }
  return may_change_rounding(graph, conv, result);
}

bool move_pool(GraphEditor& graph, const Node& pool) {
  const bool is_global = pool.is("GlobalAveragePool");
  if ((!is_global && !pool.is("AveragePool")) || !graph.is_checked(pool)) return false;
  const Node* conv = graph.producer(pool.inputs[0]);
  const Tensor* filters = pointwise_filters(graph, conv);
  if (filters == nullptr || (!is_global && lists_only(pool, "strides", 1))) return false;
  // The pooling then reads the convolution's inputs instead of its outputs.
  const auto outputs = static_cast<double>(filters->shape()[0]);
  const auto inputs = static_cast<double>(filters->shape()[1]);
  if (inputs * outputs / 2 <= kCostOfMoving * (inputs - outputs)) return false;

  if (graph.sole_reader(pool.inputs[0]) == nullptr) {
    return graph.decline(*conv, "its output " + graph.other_use(pool.inputs[0], {&pool}));
  }
  const bool is_padded =
      !is_global && (!lists_only(pool, "pads", 0) ||
                     attribute<std::string>(pool, "auto_pad").starts_with("SAME"));
  if (is_padded && conv->has_input(2)) {
    return graph.decline(*conv, "the average has padding, which lacks the bias");
  }
  if (!may_exchange(graph, *conv, true, pool.outputs[0])) return false;
  Expansion nodes(graph, pool);
  nodes.repeat(*conv, nodes.repeat(pool, conv->inputs[0]));
  return nodes.commit();
}

/// Where a Resize or Upsample has its sizes, if it has no scales.
constexpr size_t kSizesInput = 3;

/// The constant list with a number for each axis at this input; else null.
const Tensor* list_for_axes(const GraphEditor& graph, const Node& resize, size_t input) {
  const Tensor* list = resize.has_input(input) ? graph.constant(resize.inputs[input]) : nullptr;
  return list != nullptr && list->size() == graph.least_rank(resize.inputs[0]) ? list : nullptr;
}

/// By how much a Resize multiplies the pixels. 0 unless that is known, and it leaves the channels
/// alone and fills in no constant.
double growth_of(const GraphEditor& graph, const Node& resize) {
  const Attributes& attributes = resize.attributes;
  if (!(resize.is("Resize") || resize.is("Upsample")) || !graph.is_checked(resize) ||
      graph.least_rank(resize.inputs[0]) < 3 || !attributes.integers("axes").empty()) {
    return 0;
  }
  const bool has_region = resize.is("Resize") && resize.opset >= 11;
  if (has_region &&
      (attribute<std::string>(resize, "coordinate_transformation_mode") == "tf_crop_and_resize" ||
       attribute<std::string>(resize, "keep_aspect_ratio_policy") != "stretch")) {
    return 0;
  }
  std::vector<double> scales;
  if (const Tensor* given = list_for_axes(graph, resize, has_region ? 2 : 1)) {
    scales = to_doubles(*given);
  } else if (const Tensor* sizes = list_for_axes(graph, resize, kSizesInput)) {
    scales = to_doubles(*sizes);
    const Dims& dims = *graph.fact(resize.inputs[0]).dims;
    for (size_t axis = 1; axis < dims.size(); ++axis) {
      if (!dims[axis].is_number() || dims[axis].number() == 0) return 0;
      scales[axis] /= static_cast<double>(dims[axis].number());
    }
  }
  if (scales.empty() || scales[1] != 1) return 0;
  double growth = 1;
  for (const double scale : std::span(scales).subspan(2)) growth *= scale;
  return growth;
}

bool copies_pixels(const Node& resize) {
  return attribute<std::string>(resize, "mode") == "nearest";
}

/// Some of a convolution's input channels.
struct InputPiece {
  std::string name;
  int64_t first = 0;
  int64_t channels = 0;
  /// The Resize that makes them, if it is worth moving.
  const Node* resize = nullptr;
};

/// The convolution's input, or the inputs of a Concat that makes it. None if they cannot be told.
std::vector<InputPiece> pieces_read_by(const GraphEditor& graph, const Node& conv,
                                       const Node* concat, const Shape& filters) {
  std::vector<InputPiece> pieces;
  int64_t first = 0;
  for (const std::string& name : concat != nullptr ? concat->inputs : std::vector{conv.inputs[0]}) {
    if (graph.least_rank(name) != std::ssize(filters)) return {};
    const Dim channels = (*graph.fact(name).dims)[1];
    if (!channels.is_number() || channels.number() == 0) return {};
    InputPiece& piece = pieces.emplace_back(InputPiece{name, first, channels.number()});
    first += piece.channels;

    const Node* resize = graph.producer(name);
    const double growth = resize != nullptr ? growth_of(graph, *resize) : 0;
    if (growth < 2 || graph.sole_reader(name) == nullptr) continue;
    // The Resize then writes the outputs instead of the inputs, and another pass reads them.
    const auto outputs = static_cast<double>(filters[0]);
    const auto inputs = static_cast<double>(piece.channels);
    if (inputs * outputs * (1 - 1 / growth) > kCostOfMoving * (2 * outputs - inputs)) {
      piece.resize = resize;
    }
  }
  return first == filters[1] ? pieces : std::vector<InputPiece>();
}

/// Otherwise their sum could broadcast, where their Concat fails.
bool have_one_size(const GraphEditor& graph, std::span<const InputPiece> pieces) {
  const Dims& first = *graph.fact(pieces[0].name).dims;
  for (const InputPiece& piece : pieces.subspan(1)) {
    const Dims& dims = *graph.fact(piece.name).dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (axis != 1 && !dims[axis].same_as(first[axis])) return false;
    }
  }
  return true;
}

/// Writes a convolution as a sum: a term for each piece that is resized, and one for the rest.
class ConvolutionTerms {
 public:
  ConvolutionTerms(GraphEditor& graph, const Node& conv)
      : graph_(graph),
        conv_(conv),
        filters_(*graph.constant(conv.inputs[1])),
        nodes_(graph, conv) {}

  void add_resized(const InputPiece& piece, bool with_bias) {
    Node resize = Expansion::copy_of(*piece.resize);
    if (const Tensor* sizes = list_for_axes(graph_, resize, kSizesInput)) {
      std::vector<int64_t> revised = to_integers(*sizes);
      revised[1] = filters_.shape()[0];
      resize.inputs[kSizesInput] =
          graph_.new_constant(resize.inputs[kSizesInput], Tensor::of(sizes->shape(), revised));
    }
    Node conv = convolution_of(resize.inputs[0], std::span(&piece, 1), with_bias);
    // A saved model needs a name for each.
    if (piece.channels < filters_.shape()[1]) conv.origin.name += " of " + resize.inputs[0];
    resize.inputs[0] = nodes_.add(std::move(conv));
    add_term(nodes_.add(std::move(resize)));
  }

  /// Last, so that its epilogue takes the other terms.
  void add_rest(const Node& concat, std::span<const InputPiece> pieces) {
    Node shorter = Expansion::copy_of(concat);
    shorter.inputs.clear();
    for (const InputPiece& piece : pieces) shorter.inputs.push_back(piece.name);
    const std::string input = pieces.size() == 1 ? pieces[0].name : nodes_.add(std::move(shorter));
    Node conv = convolution_of(input, pieces, true);
    if (pieces.size() == 1) absorb(conv.origin, concat);
    add_term(nodes_.add(std::move(conv)));
  }

  void add_bias(const Tensor& bias) {
    Shape shape(filters_.rank() - 1, 1);
    shape[0] = bias.size();
    add_term(graph_.new_constant(conv_.inputs[2], bias.reshaped(shape)));
  }

  bool commit() { return nodes_.commit(); }

 private:
  Node convolution_of(const std::string& input, std::span<const InputPiece> pieces,
                      bool with_bias) {
    Node conv = Expansion::copy_of(conv_);
    conv.inputs[0] = input;
    if (!with_bias) conv.inputs.resize(2);
    Shape shape = filters_.shape();
    if (pieces[0].channels == shape[1]) return conv;
    std::vector<float> kept;
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (const InputPiece& piece : pieces) {
        const auto run =
            filters_.values<float>().subspan(row * shape[1] + piece.first, piece.channels);
        kept.insert(kept.end(), run.begin(), run.end());
      }
    }
    shape[1] = std::ssize(kept) / shape[0];
    conv.inputs[1] = graph_.new_constant(conv_.inputs[1], Tensor::of(shape, kept));
    return conv;
  }

  void add_term(const std::string& term) {
    if (sum_.empty()) {
      sum_ = term;
      return;
    }
    Node add{
        .op_type = "Add", .inputs = {sum_, term}, .opset = conv_.opset, .origin = conv_.origin};
    add.origin.name += " sum " + std::to_string(++sums_);
    add.origin.op_type = "Add";
    sum_ = nodes_.add(std::move(add));
  }

  GraphEditor& graph_;
  const Node& conv_;
  const Tensor filters_;
  Expansion nodes_;
  std::string sum_;
  int sums_ = 0;
};

bool move_resizes(GraphEditor& graph, const Node& conv) {
  const Tensor* filters = pointwise_filters(graph, &conv);
  if (filters == nullptr || conv.opset < kNumpyBroadcastingSince ||
      graph.sole_reader(conv.inputs[0]) == nullptr) {
    return false;
  }
  const Node* source = graph.producer(conv.inputs[0]);
  const bool is_joined = source != nullptr && source->is("Concat") && graph.is_checked(*source) &&
                         normalize_axis(attribute<int64_t>(*source, "axis"), filters->rank()) == 1;
  std::vector<InputPiece> pieces =
      pieces_read_by(graph, conv, is_joined ? source : nullptr, filters->shape());
  const auto rest = std::ranges::stable_partition(pieces, &InputPiece::resize);
  const std::span<const InputPiece> resized(pieces.begin(), rest.begin());
  if (resized.empty()) return false;
  if (!have_one_size(graph, pieces))
    return graph.decline(conv, "its input's parts may differ in size");
  const bool averages = !std::ranges::all_of(
      resized, [](const InputPiece& piece) { return copies_pixels(*piece.resize); });
  const Tensor* given = conv.has_input(2) ? graph.constant(conv.inputs[2]) : nullptr;
  if (conv.has_input(2) && given == nullptr) return graph.decline(conv, "its bias is not constant");
  if (!may_exchange(graph, conv, averages, conv.outputs[0])) return false;

  // A window of zeros gives exactly the bias, which interpolation would round.
  const std::optional<Tensor> late_bias =
      given != nullptr && rest.empty() && averages ? std::optional(*given) : std::nullopt;
  ConvolutionTerms terms(graph, conv);
  for (const InputPiece& piece : resized) {
    terms.add_resized(piece, rest.empty() && !averages && &piece == &resized.front());
  }
  if (!rest.empty()) terms.add_rest(*source, rest);
  if (late_bias) terms.add_bias(*late_bias);
  return terms.commit();
}

}  // namespace

int shrink_convolutions(GraphEditor& graph) {
  return graph.rewrite_each(
      [&](const Node& node) { return move_pool(graph, node) || move_resizes(graph, node); });
}

}  // namespace pellucid
