#pragma once

// The operators of classical machine learning. Each function is like those of cpu/lowering.h.

#include "cpu/lowering.h"

namespace pellucid::cpu {

bool lower_binarizer(const Node& node, const Target& target);
bool lower_feature_extractor(const Node& node, const Target& target);
bool lower_forest(const Node& node, const Target& target);
bool lower_imputer(const Node& node, const Target& target);
bool lower_linear_model(const Node& node, const Target& target);
bool lower_normalizer(const Node& node, const Target& target);
bool lower_one_hot_encoder(const Node& node, const Target& target);
/// ReduceProd along the last axis, of which polynomial features are made.
bool lower_row_products(const Node& node, const Target& target);
bool lower_scaler(const Node& node, const Target& target);
bool lower_support_vectors(const Node& node, const Target& target);

}  // namespace pellucid::cpu
