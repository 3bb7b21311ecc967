#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/model_shapes.h"
#include "graph/model.h"
#include "report/terminal.h"

namespace pellucid {

struct PlotOptions {
  bool indent = true;
  bool subgraphs = true;
  bool functions = true;
  /// The attributes to write in AttributeStyle::kFamiliar, instead of ONNX's common ones.
  std::optional<std::vector<std::string>> familiar_attributes;
  /// For comparing: nodes stay in the model's order, values are in AttributeStyle::kExact, and
  /// descriptions and node names are left out.
  bool exact = false;
  /// Of this very model, to follow each node.
  const ModelShapes* shapes = nullptr;
  Palette palette;
};

/// A line for each opset, input, initializer, node and output, in the form of onnx-array-api's
/// onnx_simple_text_plot. Every line is printable and has a line end.
std::string text_plot(const Model& model, const PlotOptions& options = {});

/// Rows of nodes, parameters and FLOPs.
std::string totals_text(const ModelShapes& shapes, Palette palette);

}  // namespace pellucid
