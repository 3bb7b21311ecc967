#include "tools/quantize/candidates.h"

#include <algorithm>

#include "core/fail.h"

namespace pellucid::quantize {
namespace {

constexpr const char* kNotedFull = "its note asks for full precision";

bool fits_pattern(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  for (size_t end = pattern.find('*'); end != std::string_view::npos; end = pattern.find('*')) {
    const size_t found = name.find(pattern.substr(0, end));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + end);
    pattern.remove_prefix(end + 1);
  }
  return name.ends_with(pattern);
}

/// "" if the layer can take the form.
std::string obstacle_to(const Layer& layer, Form form, bool has_data) {
  if (is_float(form)) return "";
  if (!layer.product) return layer.obstacle;
  if (is_static(form) && !has_data) return "static int8 needs samples";
  if (has_blocks(form) && layer.product->is_convolution()) {
    return "a convolution has no form with blocks";
  }
  return "";
}

Candidates free_candidates(const Layer& layer, const std::vector<Form>& allowed, bool has_data) {
  Candidates candidates;
  for (const Form form : kForms) {
    const bool is_allowed = form == Form::kFloat32 || std::ranges::count(allowed, form) > 0;
    if (is_allowed && obstacle_to(layer, form, has_data).empty()) candidates.forms.push_back(form);
  }
  // A convolution's dynamic form does all the work of its static one, and more.
  if (std::ranges::any_of(candidates.forms, is_static) && layer.product.value().is_convolution()) {
    std::erase_if(candidates.forms, is_dynamic);
  }
  if (std::ranges::all_of(candidates.forms, is_float)) {
    candidates.obstacle = layer.product ? "none of the forms allowed suits it" : layer.obstacle;
    if (layer.product && !has_data && std::ranges::any_of(allowed, is_static)) {
      candidates.obstacle = obstacle_to(layer, Form::kInt8, has_data);
    }
  }
  return candidates;
}

void apply_pin(const Pin& pin, const Network& network, bool has_data,
               std::vector<Candidates>& candidates) {
  std::string failure = "no node that multiplies has such a name";
  bool is_applied = false;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Node& node = network.node_of(i);
    const auto fits = [&](const std::string& name) { return fits_pattern(name, pin.pattern); };
    if (std::ranges::none_of(node.origin.source_nodes, fits)) continue;
    const bool stays = node.origin.precision == Precision::kFull && pin.form != Form::kFloat32;
    const std::string obstacle =
        stays ? kNotedFull : obstacle_to(network.layers()[i], pin.form, has_data);
    if (obstacle.empty()) {
      candidates[i] = {{pin.form}, true, is_float(pin.form) ? "it is pinned" : ""};
      is_applied = true;
    } else {
      failure = fmt::format("node '{}': {}", node.origin.name, obstacle);
    }
  }
  if (!is_applied) {
    fail(ErrorKind::kInvalidArgument, "cannot pin '{}' to {}: {}", pin.pattern,
         kFormNames.at(index_of(pin.form)), failure);
  }
}

}  // namespace

Pin parse_pin(std::string_view text) {
  const size_t sign = text.rfind('=');
  if (sign == std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "a pin is written NODE=FORM, not '{}'", text);
  }
  return {std::string(text.substr(0, sign)), form_named(text.substr(sign + 1))};
}

Choice original_choice(const Network& network) {
  Choice choice;
  for (size_t i = 0; i < network.layers().size(); ++i) {
    const bool is_fast = network.node_of(i).origin.precision == Precision::kFast;
    choice.push_back(is_fast ? Form::kFast : Form::kFloat32);
  }
  return choice;
}

std::vector<Candidates> candidates_for(const Network& network, const Restrictions& restrictions,
                                       bool has_data) {
  const Choice noted = original_choice(network);
  std::vector<Candidates> candidates;
  for (size_t i = 0; i < network.layers().size(); ++i) {
    std::vector<Form> allowed = restrictions.forms;
    allowed.push_back(noted[i]);
    if (network.node_of(i).origin.precision == Precision::kFull) {
      candidates.push_back({{Form::kFloat32}, false, kNotedFull});
    } else {
      candidates.push_back(free_candidates(network.layers()[i], allowed, has_data));
    }
  }
  for (const Pin& pin : restrictions.pins) apply_pin(pin, network, has_data, candidates);
  return candidates;
}

Choice uniform_choice(const std::vector<Candidates>& candidates, Form form) {
  const std::array preferred = {form, Form::kFast};
  Choice choice;
  for (const Candidates& each : candidates) {
    const auto* found = std::ranges::find_first_of(preferred, each.forms);
    choice.push_back(form == Form::kFloat32 || found == preferred.end() ? each.forms.front()
                                                                        : *found);
  }
  return choice;
}

}  // namespace pellucid::quantize
