#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tools/quantize/measure/stepper.h"
#include "tools/quantize/rewrite/form.h"
#include "tools/quantize/rewrite/rewriter.h"
#include "tools/run/deviation.h"

namespace pellucid::quantize {

/// Measures the error that one layer's form, with all other layers in float32, gives the outputs.
///
/// Each form's error at the layer itself is measured. Forms that round alike spread alike, so only
/// one of each family is followed to the outputs, and the others are taken in proportion.
class ErrorProbe {
 public:
  /// `forms` has those to measure for each layer. The other arguments must outlive the probe.
  ErrorProbe(const Network& network, const Calibration& calibration, const Stepper& stepper,
             Rewriter& rewriter, std::vector<std::vector<Form>> forms);

  /// Measures a layer on the values of one more sample.
  void add(size_t layer, const Values& plain);

  /// The squares of the outputs' relative errors, summed. They add up over layers, since their
  /// roundings are nearly independent. Above 0 for every form but float32.
  double squared_error(size_t layer, Form form) const;

 private:
  struct Errors {
    Deviation at_layer;
    /// By name, for the forms that are followed.
    std::map<std::string, Deviation> at_outputs;
  };

  Form followed_for(size_t layer, Form form) const;
  void follow(const Disturbance& disturbance, const Values& plain, Errors& errors) const;

  const Network& network_;
  const Stepper& stepper_;
  Rewriter& rewriter_;
  std::vector<std::vector<Form>> forms_;
  /// By layer: the values that become bytes when it joins a region.
  std::vector<std::map<std::string, Scaling>> roundings_;
  std::vector<std::array<Errors, kForms.size()>> errors_;
};

}  // namespace pellucid::quantize
