#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tools/quantize/candidates.h"
#include "tools/quantize/measure/holdout.h"
#include "tools/quantize/measure/progress.h"
#include "tools/quantize/measure/stepper.h"
#include "tools/quantize/measure/stopwatch.h"
#include "tools/quantize/rewrite/rewriter.h"
#include "tools/quantize/trade_off.h"

namespace pellucid::quantize {

/// A whole model that has been run.
struct Trial {
  Choice choice;
  Accuracy accuracy;
  LayerTimes times;
  /// Set where every layer has this form that can.
  std::optional<Form> uniform;
};

/// Takes the measurements of one network on this machine. Each stage frees its packed weights
/// before the next one begins.
class Laboratory {
 public:
  /// All of these must outlive it.
  struct Subject {
    const Network& network;
    const std::vector<Candidates>& candidates;
    const Samples& samples;
    /// False for generated inputs, which are no ground for calibration.
    bool has_data;
    const Holdout& holdout;
    const SessionOptions& options;
    Threads threads;
    const Progress& progress;
  };

  /// Calibrates, and measures the error and the time of each layer in each of its forms.
  explicit Laboratory(const Subject& subject);

  const CostTable& table() const { return table_; }
  /// The sample of median size, on which all times are taken.
  size_t timed_sample() const { return timed_sample_; }
  /// Of the network in float32.
  double baseline_time() const { return baseline_time_; }
  const std::deque<Trial>& trials() const { return trials_; }

  /// Tries a choice unless it has been tried.
  const Trial& trial(const Choice& choice) { return find_or_try(choice); }
  /// Frees what further trials would need.
  void end_trials() { stopwatch_.reset(); }

  Model model(const Choice& choice) { return rewriter_.model(choice, Sources::kUserNodes); }

 private:
  /// Of a layer on the timed sample.
  struct Extent {
    int64_t input_size = 0;
    /// In multiplications, with an allowance for reading and writing.
    double work = 0;
  };

  void calibrate(const Stepper& stepper);
  std::vector<Extent> extents_in(const Values& values) const;
  void measure_errors(const Stepper& stepper);
  void measure_times(const std::vector<Extent>& extents);
  void measure_borders(const std::vector<Extent>& extents);
  Trial& find_or_try(const Choice& choice);

  Subject subject_;
  Calibration calibration_;
  Rewriter rewriter_;
  size_t timed_sample_ = 0;
  double baseline_time_ = 0;
  CostTable table_;
  std::optional<Stopwatch> stopwatch_;
  std::deque<Trial> trials_;
};

}  // namespace pellucid::quantize
