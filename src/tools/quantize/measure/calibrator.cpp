#include "tools/quantize/measure/calibrator.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/tensor/shape.h"
#include "ops/schema/traits.h"
#include "tools/quantize/measure/smoothing.h"
#include "tools/quantize/rewrite/regions.h"

namespace pellucid::quantize {

Calibrator::Calibrator(const Network& network) : network_(network) {
  for (const auto& [value, layer] : values_in_widest_regions(network, {}))
    histograms_.try_emplace(value);
  for (size_t i = 0; i < network.layers().size(); ++i) {
    const std::optional<Product>& product = network.layers()[i].product;
    if (!product) continue;
    histograms_.try_emplace(product->input());
    const int64_t channels = product->depth() / product->taps * product->groups;
    sums_[i] = {std::vector<double>(channels), std::vector<double>(channels),
                std::vector<float>(channels), std::vector<float>(channels)};
  }
}

void Calibrator::add(const Values& values) {
  for (auto& [name, histogram] : histograms_) histogram.add(values.at(name).values<float>());
  for (auto& [layer, sums] : sums_) {
    const Product& product = network_.layers()[layer].product.value();
    sums.add(values.at(product.input()), product);
  }
}

void Calibrator::Sums::add(const Tensor& input, const Product& product) {
  const std::span<const float> elements = input.values<float>();
  const auto run = static_cast<size_t>(
      product.is_convolution() ? element_count(std::span(input.shape()).subspan(2)) : 1);
  for (size_t start = 0, channel = 0; start < elements.size(); start += run) {
    double sum = 0;
    double squared = 0;
    float low = least[channel];
    float high = most[channel];
    for (const float x : elements.subspan(start, run)) {
      sum += x;
      squared += double{x} * x;
      low = std::min(low, x);
      high = std::max(high, x);
    }
    if (std::isfinite(squared)) {
      values[channel] += sum;
      squares[channel] += squared;
      least[channel] = low;
      most[channel] = high;
    }
    if (++channel == values.size()) {
      channel = 0;
      count += static_cast<double>(run);
    }
  }
}

Calibration Calibrator::result() const {
  Calibration calibration;
  for (const auto& [name, histogram] : histograms_) {
    calibration.scalings[name] = histogram.best_scaling();
  }
  for (const auto& [layer, sums] : sums_) {
    if (sums.count == 0) continue;
    ChannelStatistics& channels =
        calibration.channels[layer] = {.least = sums.least, .most = sums.most};
    for (size_t i = 0; i < sums.values.size(); ++i) {
      const double mean = channels.mean.emplace_back(sums.values[i] / sums.count);
      channels.variance.push_back(std::max(sums.squares[i] / sums.count - mean * mean, 0.0));
    }
  }
  smooth(calibration);
  share_scalings(calibration);
  return calibration;
}

void Calibrator::smooth(Calibration& calibration) const {
  std::map<std::string, std::vector<size_t>> layers_by_input;
  for (const auto& [layer, channels] : calibration.channels) {
    layers_by_input[network_.layers()[layer].product.value().input()].push_back(layer);
  }
  for (const auto& [input, layers] : layers_by_input) {
    // Convolutions gain more from passing bytes, and shared weights must suit other values too.
    std::vector<const Product*> products;
    for (const size_t index : layers) {
      const Layer& layer = network_.layers()[index];
      const Product& product = layer.product.value();
      if (!product.is_convolution() && layer.sharers.size() == 1) products.push_back(&product);
    }
    if (products.size() < layers.size()) continue;
    if (auto smoothing = best_smoothing(calibration.channels.at(layers.front()), products)) {
      calibration.smoothings[input] = *std::move(smoothing);
    }
  }
}

/// A node that only moves elements then moves bytes, and rounds nothing a second time.
void Calibrator::share_scalings(Calibration& calibration) const {
  const std::map<std::string, size_t> in_regions = values_in_widest_regions(network_, calibration);
  std::map<std::string, Scaling>& scalings = calibration.scalings;
  const std::vector<Node>& nodes = network_.graph().nodes;
  std::set<std::string> joined;
  for (size_t i = nodes.size(); i-- > 0;) {
    const std::string& output = nodes[i].outputs.front();
    const bool joins =
        nodes[i].is("Concat") || (joined.contains(output) && has_trait(nodes[i], Trait::kSelects));
    if (!joins || !in_regions.contains(output)) continue;
    for (const std::string& input : network_.activations_read(i)) {
      if (network_.readers(input).size() > 1) continue;
      scalings.at(input) = scalings.at(output);
      joined.insert(input);
    }
  }
  for (const Node& node : nodes) {
    if (!has_trait(node, Trait::kSelects) && !node.is("Split")) continue;
    for (const std::string& output : node.outputs) {
      if (in_regions.contains(output) && !joined.contains(output)) {
        scalings.at(output) = scalings.at(node.inputs[0]);
      }
    }
  }
}

}  // namespace pellucid::quantize
