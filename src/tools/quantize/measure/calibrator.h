#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "tools/quantize/measure/histogram.h"
#include "tools/quantize/measure/stepper.h"
#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

/// Gathers a Calibration from any number of runs, in constant memory.
class Calibrator {
 public:
  /// `network` must outlive it.
  explicit Calibrator(const Network& network);

  void add(const Values& values);
  Calibration result() const;

 private:
  /// Of each channel of a product's input.
  struct Sums {
    std::vector<double> values;
    std::vector<double> squares;
    std::vector<float> least;
    std::vector<float> most;
    double count = 0;

    void add(const Tensor& input, const Product& product);
  };

  void smooth(Calibration& calibration) const;
  void share_scalings(Calibration& calibration) const;

  const Network& network_;
  std::map<std::string, Histogram> histograms_;
  std::map<size_t, Sums> sums_;
};

}  // namespace pellucid::quantize
