#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/model.h"

namespace pellucid::quantize {

/// A Conv, MatMul or Gemm of a computed float32 value and constant weights.
struct Product {
  Node node;
  /// As the model holds them, perhaps in a half type.
  Tensor weights;
  /// Whether their last axis, and not their first, runs over the output's channels.
  bool has_columns = false;
  /// One for each channel; empty unless the node has a constant bias of that shape.
  std::vector<float> bias;
  int64_t channels = 0;
  int64_t groups = 1;
  /// The weights that a channel has for each channel of the input.
  int64_t taps = 1;

  const std::string& input() const { return node.inputs[0]; }
  bool is_convolution() const { return node.is("Conv"); }
  /// The length of each sum.
  int64_t depth() const { return weights.size() / channels; }
  /// The weights in float32, with a row for each channel.
  Tensor rows() const;
};

/// What gets a form: a node that multiplies, with all that is fused to it.
struct Layer {
  /// Its position in the graph.
  size_t node = 0;
  /// Where there is none the layer can only be float, and `obstacle` says why.
  std::optional<Product> product;
  std::string obstacle;
  /// The layers that multiply by the same weights, this one included, in order.
  std::vector<size_t> sharers;
};

/// Whether a node that is not fused sums products, so that a note on its precision means something.
bool multiplies(const Node& node);

/// A model, simplified and fused as for a run, and its layers. The values between its nodes are
/// those that a run stores, so only they are ever quantized.
class Network {
 public:
  /// `flattened` has no functions.
  explicit Network(Model flattened);

  const Model& model() const { return model_; }
  const Graph& graph() const { return model_.graph; }
  /// Of the default domain.
  int opset() const;
  const std::vector<Layer>& layers() const { return layers_; }
  const Node& node_of(size_t layer) const { return graph().nodes[layers_[layer].node]; }
  std::optional<size_t> layer_at(size_t node) const { return layer_at_[node]; }
  /// Whether a node that is no layer may work on quantized values, as Add and pooling do.
  bool passes_int8(size_t node) const { return passes_int8_[node]; }
  /// The float32 values that a node reads and that differ from run to run.
  const std::vector<std::string>& activations_read(size_t node) const { return activations_[node]; }

  bool is_constant(const std::string& value) const { return constants_.contains(value); }
  std::optional<size_t> producer(const std::string& value) const;
  /// In order.
  const std::vector<size_t>& readers(const std::string& value) const;

  /// One node with the constants that it needs. Inputs and outputs have no declared types.
  Graph part(size_t node) const;

 private:
  void index();
  void add_layer(size_t node, const std::string& opset_obstacle);
  void find_sharers();
  void add_sources(const std::string& value, Graph& part,
                   std::unordered_set<std::string>& known) const;

  Model model_;
  std::vector<Layer> layers_;
  // By node.
  std::vector<std::optional<size_t>> layer_at_;
  std::vector<bool> passes_int8_;
  std::vector<std::vector<std::string>> activations_;

  std::unordered_set<std::string> constants_;
  std::unordered_map<std::string, size_t> initializers_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
};

}  // namespace pellucid::quantize
