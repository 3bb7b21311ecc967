#pragma once

// Each time here is in nanoseconds, and is the least of several runs: other work only adds to one.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "profile/run_record.h"
#include "session/engine.h"
#include "session/signature.h"

namespace pellucid::quantize {

struct LayerTimes {
  std::vector<double> layers;
  /// Of the steps that serve no layer.
  double rest = 0;

  double total() const;
};

/// Times the layers of models that were written with Sources::kLayers.
class Stopwatch {
 public:
  /// A step that serves several layers is shared out by their `work`.
  Stopwatch(std::unique_ptr<Engine> baseline, Feeds feeds, std::vector<double> work);

  const Engine& baseline() const { return *baseline_; }
  const LayerTimes& baseline_times() const { return baseline_times_; }

  /// Runs `engine` in turns with the baseline, and corrects for how the baseline's time has
  /// drifted.
  LayerTimes measure(const Engine& engine) const;

 private:
  LayerTimes untimed() const;
  void take_turn(const Engine& engine, LayerTimes& least) const;
  LayerTimes shared_out(const RunRecord& record) const;

  std::unique_ptr<Engine> baseline_;
  Signature signature_;
  Feeds feeds_;
  std::vector<double> work_;
  LayerTimes baseline_times_;
};

/// The times of whole runs, taken in turns. `progress` hears the share that is done.
std::vector<double> race(std::span<const std::unique_ptr<Engine>> engines, const Feeds& feeds,
                         const std::function<void(double)>& progress);

/// The time that it takes to turn each number of floats into bytes.
std::vector<double> conversion_times(std::span<const int64_t> sizes, const SessionOptions& options);

}  // namespace pellucid::quantize
