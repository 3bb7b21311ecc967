#pragma once

#include <string>

#include "formats/onnx/protobuf_writer.h"
#include "graph/model.h"

namespace pellucid::onnx {

struct EncodedModel {
  /// The ModelProto.
  Rope model;
  /// The file of external data.
  Rope data;
};

/// Encodes a model without fused nodes. Unless `data_location` is "", all but the smallest tensors
/// go to a file of that name.
EncodedModel encode_model(const Model& model, const std::string& data_location = "");

}  // namespace pellucid::onnx
