#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "session/engine.h"
#include "tools/run/deviation.h"
#include "tools/run/samples.h"

namespace pellucid::quantize {

/// The user's own error for one sample, from the original's outputs and a candidate's.
using Metric =
    std::function<double(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual)>;

struct Accuracy {
  std::vector<Deviation> outputs;
  /// That of the worst output, or the mean of the user's metric.
  double error = 0;
  /// The same with a margin for other samples, and for another engine's roundings.
  double bound = 0;
};

/// Keeps every third sample out of calibration, with the original model's outputs, as far as
/// their number and their memory stay bounded. A single sample has to serve both ends.
class Holdout {
 public:
  /// `samples` must outlive it. `metric` may be empty.
  Holdout(const Samples& samples, const Engine& original, Metric metric);

  size_t size() const { return held_.size(); }
  /// The other samples.
  const std::vector<size_t>& calibrating() const { return calibrating_; }

  Accuracy check(const Engine& candidate) const;

 private:
  struct Held {
    size_t sample = 0;
    std::vector<Tensor> outputs;
  };

  void require_numbers(const Engine& original) const;

  const Samples& samples_;
  Metric metric_;
  std::vector<Held> held_;
  std::vector<size_t> calibrating_;
};

/// `error` with its margin, given what it would be without each sample in turn.
double with_margin(double error, const std::vector<double>& without_each);

}  // namespace pellucid::quantize
