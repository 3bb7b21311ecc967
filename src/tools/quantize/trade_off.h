#pragma once

// Chooses forms from measured tables alone.

#include <cstddef>
#include <vector>

#include "tools/quantize/rewrite/form.h"

namespace pellucid::quantize {

/// What a layer costs in one form.
struct Cost {
  Form form = Form::kFloat32;
  double time = 0;
  double squared_error = 0;
};

/// A conversion between floats and bytes, which is needed if just one of two layers is static.
struct Border {
  size_t from = 0;
  size_t to = 0;
  double time = 0;
};

struct CostTable {
  /// For each layer, its forms in the order of Form. None is empty.
  std::vector<std::vector<Cost>> layers;
  std::vector<Border> borders;
  /// The time that no form changes.
  double rest = 0;

  const Cost& of(size_t layer, Form form) const;
  double time(const Choice& choice) const;
  double squared_error(const Choice& choice) const;
};

/// From the fastest choice to the most exact. Each differs from the one before in the layer that
/// sheds the most error for the time that it loses.
std::vector<Choice> trade_off_path(const CostTable& table);

/// Makes `choice` faster, one layer at a time, as long as its squared error stays within `most`.
Choice spend_error(const CostTable& table, Choice choice, double most);

}  // namespace pellucid::quantize
