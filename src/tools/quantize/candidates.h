#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/quantize/rewrite/form.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

/// Fixes the form of the layers that have a node whose name fits a pattern, in which `*` stands for
/// any text.
struct Pin {
  std::string pattern;
  Form form = Form::kFloat32;
};

/// Reads "PATTERN=FORM".
Pin parse_pin(std::string_view text);

struct Restrictions {
  /// Those to choose from, beside float32.
  std::vector<Form> forms = {kForms.begin(), kForms.end()};
  /// A later one goes before an earlier one.
  std::vector<Pin> pins;
};

/// The forms that a layer may take.
struct Candidates {
  /// In the order of Form. One at least.
  std::vector<Form> forms;
  bool is_pinned = false;
  /// Why all of them are float, if so.
  std::string obstacle;
};

/// The forms that the model's own notes give.
Choice original_choice(const Network& network);

/// For each layer. Throws kInvalidArgument for a pin that no layer can take.
std::vector<Candidates> candidates_for(const Network& network, const Restrictions& restrictions,
                                       bool has_data);

/// Gives each layer `form` if it can take it, or else `fast`, or else its most exact one.
Choice uniform_choice(const std::vector<Candidates>& candidates, Form form);

}  // namespace pellucid::quantize
