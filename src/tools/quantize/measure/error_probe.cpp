#include "tools/quantize/measure/error_probe.h"

#include <algorithm>
#include <utility>

#include "tools/quantize/rewrite/regions.h"

namespace pellucid::quantize {
namespace {

// In the first family an error follows the size of a whole tensor, and in the second that of a row.
// Each is in the order in which its forms are preferred for following.
constexpr std::array kTensorFamily = {Form::kInt8, Form::kInt8W7, Form::kDynamicInt8,
                                      Form::kDynamicInt8W7};
constexpr std::array kRowFamily = {Form::kWeights8, Form::kWeights4, Form::kFast};

/// Stands for an error that is infinite, as that of another shape is.
constexpr double kRuinous = 1e3;
/// Outputs such as labels may not move at all on a few samples. This share of a layer's own error
/// then orders the layers.
constexpr double kLeastSpread = 1e-3;
constexpr double kLeastError = 1e-12;

double bounded(const Deviation& deviation) {
  return std::clamp(deviation.error(), kLeastError, kRuinous);
}

}  // namespace

ErrorProbe::ErrorProbe(const Network& network, const Calibration& calibration,
                       const Stepper& stepper, Rewriter& rewriter,
                       std::vector<std::vector<Form>> forms)
    : network_(network),
      stepper_(stepper),
      rewriter_(rewriter),
      forms_(std::move(forms)),
      roundings_(forms_.size()),
      errors_(forms_.size()) {
  if (calibration.scalings.empty()) return;
  for (const auto& [value, layer] : values_in_widest_regions(network, calibration)) {
    roundings_[layer][value] = calibration.scalings.at(value);
  }
}

void ErrorProbe::add(size_t layer, const Values& plain) {
  for (const Form form : forms_[layer]) {
    if (form == Form::kFloat32) continue;
    Errors& errors = errors_[layer].at(index_of(form));
    const Program program = stepper_.compile(rewriter_.layer_alone(layer, form), plain);
    for (const auto& [name, value] : run_part(program, plain)) {
      errors.at_layer.add(plain.at(name), value);
    }
    if (followed_for(layer, form) != form || errors.at_layer.error() == 0) continue;
    Disturbance disturbance{.node = network_.layers()[layer].node, .replacement = &program};
    if (is_static(form)) disturbance.roundings = roundings_[layer];
    follow(disturbance, plain, errors);
  }
}

void ErrorProbe::follow(const Disturbance& disturbance, const Values& plain, Errors& errors) const {
  for (const auto& [name, value] : stepper_.rerun(plain, disturbance)) {
    errors.at_outputs[name].add(plain.at(name), value);
  }
}

double ErrorProbe::squared_error(size_t layer, Form form) const {
  if (form == Form::kFloat32) return 0;
  const Errors& followed = errors_[layer].at(index_of(followed_for(layer, form)));
  double squared_spread = kLeastSpread * kLeastSpread;
  for (const auto& [name, deviation] : followed.at_outputs) {
    const double spread = bounded(deviation) / bounded(followed.at_layer);
    squared_spread += spread * spread;
  }
  const double own = bounded(errors_[layer].at(index_of(form)).at_layer);
  return own * own * squared_spread;
}

Form ErrorProbe::followed_for(size_t layer, Form form) const {
  const bool is_by_tensor = is_static(form) || is_dynamic(form);
  const auto family = is_by_tensor ? std::span<const Form>(kTensorFamily) : kRowFamily;
  return *std::ranges::find_first_of(family, forms_[layer]);
}

}  // namespace pellucid::quantize
