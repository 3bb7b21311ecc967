#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "tools/render/terminal.h"
#include "tools/show/model_shapes.h"

namespace pellucid {

struct PlotOptions {
  bool indent = true;
  bool subgraphs = true;
  bool functions = true;
  /// Draws lines from each value to its readers, unless only the next line reads it. Not in colour.
  bool links = false;
  /// That of the main graph; its subgraphs count on from it. At 0 its sections have headings.
  int level = 1;
  /// The attributes to write in AttributeStyle::kFamiliar, instead of ONNX's common ones.
  std::optional<std::vector<std::string>> familiar_attributes;
  /// For comparing: nodes stay in the model's order, values are in AttributeStyle::kExact, and
  /// descriptions and node names are left out.
  bool exact = false;
  /// Of this very model, to follow each node.
  const ModelShapes* shapes = nullptr;
  Palette palette;
  /// Gives each subgraph in turn its label, in place of G1, G2 and so on.
  std::function<std::string()> name_subgraph;
  /// Hears of each node that reads nothing from the node above it.
  std::function<void(const Node&)> note_chain;
};

/// A line for each opset, input, initializer, node and output, in the form of onnx-array-api's
/// onnx_simple_text_plot. Every line is printable and has a line end.
std::string text_plot(const Model& model, const PlotOptions& options = {});

/// Rows of nodes, parameters and FLOPs.
std::string totals_text(const ModelShapes& shapes, Palette palette);

}  // namespace pellucid
