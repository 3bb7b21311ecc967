#include <algorithm>
#include <limits>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"
#include "ops/schema/attribute_schema.h"
#include "passes/passes.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// The batch and the channels.
constexpr size_t kLeadingAxes = 2;
constexpr int kCountIncludePadSince = 7;
/// Operators refuse more.
constexpr int64_t kMostPadding = int64_t{1} << 30;

std::optional<double> fill_value(const GraphEditor& graph, const Node& pad) {
  if (attribute<std::string>(pad, "mode") != "constant") return std::nullopt;
  if (!pad.has_input(2)) return attribute<float>(pad, "value");
  const Tensor* value = graph.constant(pad.inputs[2]);
  return value != nullptr ? std::optional(to_doubles(*value)[0]) : std::nullopt;
}

/// A Pad's amounts in the form of the attribute `pads`, if it only extends spatial axes.
std::optional<Shape> spatial_amounts(const Shape& amounts) {
  const size_t rank = amounts.size() / 2;
  Shape spatial;
  for (size_t i = 0; i < amounts.size(); ++i) {
    const bool is_spatial = i % rank >= kLeadingAxes;
    if (amounts[i] < 0 || amounts[i] > (is_spatial ? kMostPadding : 0)) return std::nullopt;
    if (is_spatial) spatial.push_back(amounts[i]);
  }
  return spatial;
}

Shape own_pads(const Node& window) {
  return attribute<std::string>(window, "auto_pad") == "VALID" ? Shape()
                                                               : window.attributes.integers("pads");
}

/// Why a pooling cannot have `pads` in the place of `pad` and its own; empty when it can.
std::string_view obstacle_in_pool(const GraphEditor& graph, const Node& pad, const Node& pool,
                                  const Shape& pads) {
  if (attribute<bool>(pool, "ceil_mode")) return "ceil_mode treats padding and input differently";
  const Shape kernel = pool.attributes.integers("kernel_shape");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return "the padding is as wide as the window";
  }
  const auto exceeds = [](const Shape& list, int64_t limit) {
    return std::ranges::any_of(list, [&](int64_t value) { return value > limit; });
  };
  if (pool.is("AveragePool")) {
    const bool can_count = attribute<bool>(pool, "count_include_pad") ||
                           (pool.opset >= kCountIncludePadSince && !exceeds(own_pads(pool), 0));
    return can_count ? "" : "the average leaves out its own padding";
  }
  if (pool.has_output(1)) return "the indices count the padding";
  const Dims& input = *graph.fact(pad.inputs[0]).dims;
  const bool is_filled = std::all_of(input.begin() + kLeadingAxes, input.end(),
                                     [](Dim size) { return size.differs_from(0); });
  return is_filled && !exceeds(pool.attributes.integers("dilations"), 1)
             ? ""
             : "a window could hold nothing but padding";
}

bool fold_pad(GraphEditor& graph, const Node& window) {
  if (!window.is("Conv") && !window.is("AveragePool") && !window.is("MaxPool")) return false;
  if (!graph.is_checked(window)) return false;
  const Node* pad = graph.producer(window.inputs[0]);
  if (pad == nullptr || !pad->is("Pad") || !graph.is_checked(*pad)) return false;

  if (graph.sole_reader(pad->outputs[0]) == nullptr) {
    return graph.decline(*pad, "its output " + graph.other_use(pad->outputs[0], {&window}));
  }
  const double neutral = window.is("MaxPool") ? -std::numeric_limits<double>::infinity() : 0;
  if (fill_value(graph, *pad) != neutral) {
    return graph.decline(
        *pad, "it does not fill with the constant that " + window.op_type + " pads with");
  }
  const auto amounts = pad_amounts(*pad, Inputs<Fact>(graph.input_facts(*pad)));
  if (!amounts || !graph.fact(pad->inputs[0]).dims)
    return graph.decline(*pad, "its amounts are not known");
  std::optional<Shape> pads = spatial_amounts(*amounts);
  if (!pads) return graph.decline(*pad, "it crops, or pads the batch or the channels");
  if (attribute<std::string>(window, "auto_pad").starts_with("SAME")) {
    return graph.decline(*pad, "the next node's padding depends on the padded size");
  }
  const Shape own = own_pads(window);
  for (size_t i = 0; i < own.size(); ++i) pads->at(i) += own[i];
  if (!window.is("Conv")) {
    const std::string_view obstacle = obstacle_in_pool(graph, *pad, window, *pads);
    if (!obstacle.empty()) return graph.decline(*pad, std::string(obstacle));
  }

  Node folded = window;
  folded.inputs[0] = pad->inputs[0];
  folded.attributes.erase("auto_pad");
  folded.attributes.set("pads", std::move(*pads));
  if (window.is("AveragePool")) folded.attributes.set("count_include_pad", int64_t{1});
  absorb(folded.origin, *pad);
  graph.replace(window, std::move(folded));
  return true;
}

}  // namespace

int fold_pads(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    bool folded = false;
    while (fold_pad(graph, node)) folded = true;
    return folded;
  });
}

}  // namespace pellucid
