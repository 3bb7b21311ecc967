#include "tools/quantize/rewrite/regions.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace pellucid::quantize {
namespace {

/// Null unless the node is a static layer.
const Product* static_product_at(const Network& network, const Choice& choice, size_t node) {
  const std::optional<size_t> layer = network.layer_at(node);
  if (!layer || !is_static(choice[*layer])) return nullptr;
  return &network.layers()[*layer].product.value();
}

/// The values that lead to a static layer, and that no reader needs in float.
std::map<std::string, size_t> wanted_values(const Network& network, const Choice& choice,
                                            std::unordered_set<std::string> needed_in_float) {
  const Graph& graph = network.graph();
  std::map<std::string, size_t> wanted;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (node.is("Shape")) continue;
    const Product* product = static_product_at(network, choice, i);
    std::optional<size_t> leads_to;
    for (const std::string& name : node.outputs) {
      if (needed_in_float.contains(name)) wanted.erase(name);
      if (const auto found = wanted.find(name); found != wanted.end()) leads_to = found->second;
    }
    for (const std::string& name : network.activations_read(i)) {
      if (product != nullptr && name == product->input()) {
        wanted[name] = network.layer_at(i).value();
      } else if (leads_to && (product != nullptr || network.passes_int8(i))) {
        wanted.try_emplace(name, *leads_to);
      } else if (product == nullptr) {
        needed_in_float.insert(name);
      }
    }
  }
  return wanted;
}

}  // namespace

std::map<std::string, size_t> values_in_regions(const Network& network,
                                                const Calibration& calibration,
                                                const Choice& choice) {
  std::unordered_set<std::string> needed_in_float;
  for (const Declaration& output : network.graph().outputs) needed_in_float.insert(output.name);
  for (const auto& [name, smoothing] : calibration.smoothings) needed_in_float.insert(name);
  for (;;) {
    std::map<std::string, size_t> wanted = wanted_values(network, choice, needed_in_float);
    std::map<std::string, size_t> inside;
    const auto is_inside = [&](const std::string& name) { return inside.contains(name); };
    const size_t known = needed_in_float.size();
    for (size_t i = 0; i < network.graph().nodes.size(); ++i) {
      const std::vector<std::string>& read = network.activations_read(i);
      if (static_product_at(network, choice, i) != nullptr ||
          (network.passes_int8(i) && std::ranges::all_of(read, is_inside))) {
        for (const std::string& name : network.graph().nodes[i].outputs) {
          inside.insert(wanted.extract(name));
        }
      } else if (std::ranges::any_of(read, is_inside) && network.passes_int8(i)) {
        // With one float input it computes in float, so rounding the others would gain nothing.
        needed_in_float.insert(read.begin(), read.end());
      }
    }
    if (needed_in_float.size() == known) return inside;
  }
}

std::map<std::string, size_t> values_in_widest_regions(const Network& network,
                                                       const Calibration& calibration) {
  Choice choice;
  for (const Layer& layer : network.layers()) {
    choice.push_back(layer.product ? Form::kInt8 : Form::kFloat32);
  }
  return values_in_regions(network, calibration, choice);
}

std::vector<std::optional<size_t>> owning_layers(const Network& network) {
  std::vector<std::optional<size_t>> owners;
  for (size_t i = 0; i < network.graph().nodes.size(); ++i) {
    std::optional<size_t> owner = network.layer_at(i);
    for (const std::string& name : network.activations_read(i)) {
      const std::optional<size_t> source = network.producer(name);
      if (source && network.passes_int8(i)) owner = std::max(owner, owners[*source]);
    }
    owners.push_back(owner);
  }
  return owners;
}

std::vector<std::vector<size_t>> feeding_layers(const Network& network) {
  std::vector<std::set<size_t>> behind_node(network.graph().nodes.size());
  const auto behind = [&](const std::string& value) {
    const std::optional<size_t> source = network.producer(value);
    return source ? behind_node[*source] : std::set<size_t>();
  };
  std::vector<std::vector<size_t>> feeding(network.layers().size());
  for (size_t i = 0; i < behind_node.size(); ++i) {
    if (const std::optional<size_t> layer = network.layer_at(i)) {
      behind_node[i] = {*layer};
      if (const std::optional<Product>& product = network.layers()[*layer].product) {
        const std::set<size_t> sources = behind(product->input());
        feeding[*layer].assign(sources.begin(), sources.end());
      }
    } else if (network.passes_int8(i)) {
      for (const std::string& name : network.activations_read(i))
        behind_node[i].merge(behind(name));
    }
  }
  return feeding;
}

}  // namespace pellucid::quantize
