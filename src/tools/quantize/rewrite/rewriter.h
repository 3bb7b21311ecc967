#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "graph/rename.h"
#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/form.h"
#include "tools/quantize/rewrite/network.h"
#include "tools/quantize/rewrite/weight_rounding.h"

namespace pellucid::quantize {

/// Whether a model's nodes name the user's nodes as their sources, or the layers that they serve.
enum class Sources { kUserNodes, kLayers };

/// The layers that a step of a model with Sources::kLayers works for: those whose products it
/// computes, or if there are none, those for which it prepares or finishes a value.
std::vector<size_t> layers_served(const std::vector<std::string>& source_nodes);

/// Writes a network's layers in chosen forms. It rounds each layer's weights once for a form.
class Rewriter {
 public:
  /// Both must outlive it.
  Rewriter(const Network& network, const Calibration& calibration);

  /// Plain ONNX, without fused nodes.
  Model model(const Choice& choice, Sources sources);
  /// Network::part() of a layer, between float values.
  Graph layer_alone(size_t layer, Form form);

 private:
  class Writer;
  /// The first layer with these weights, their bits, and whether they have blocks.
  using WeightsKey = std::tuple<size_t, int, bool>;

  WeightsKey key_of(size_t layer, Form form) const;
  const RoundedWeights& rounded(size_t layer, Form form);
  std::vector<float> least_scales(const Layer& layer) const;

  const Network& network_;
  const Calibration& calibration_;
  FreshNames names_;
  std::map<WeightsKey, RoundedWeights> rounded_;
};

}  // namespace pellucid::quantize
