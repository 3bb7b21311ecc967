#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tools/quantize/candidates.h"
#include "tools/quantize/measure/holdout.h"
#include "tools/quantize/measure/progress.h"
#include "tools/quantize/trade_off.h"
#include "tools/run/setup.h"

namespace pellucid::quantize {

struct Request {
  /// Its inputs count only without samples.
  ModelRequest model;
  /// A folder of samples, or samples in memory, or neither.
  std::string data;
  std::optional<std::vector<Feeds>> feeds;
  double max_error = 0;
  /// Takes the place of the norm, if set.
  Metric metric;
  Restrictions restrictions;
  /// Where to write the model and the report's page; "" for nowhere.
  std::string output;
  std::string page;
  Progress progress = [](std::string_view, double) {};
};

/// A whole model that was tried.
struct Attempt {
  Choice choice;
  /// Set where every layer has this form that can.
  std::optional<Form> uniform;
  double speed_up = 1;
  double error = 0;
  bool fits = false;
  bool is_chosen = false;
};

struct LayerResult {
  std::string name;
  std::string op_type;
  /// Of each form that it could take.
  std::vector<Cost> costs;
  Cost chosen;
  /// Why it is left in float; "" if it is not.
  std::string reason;
  /// The fastest form that is not float, where its error is that reason.
  std::optional<Cost> forgone;
  /// What that would save the whole model, conversions included.
  double forgone_time = 0;
};

/// A choice as the cost table predicts it.
struct Estimate {
  double speed_up = 1;
  double error = 0;
};

struct Result {
  /// Has inputs only where there are no samples.
  Setup setup;
  /// Where the samples are; "" for those in memory.
  std::string data;
  /// 0 without any.
  size_t samples = 0;
  size_t held_out = 0;
  std::string timed_sample;
  double max_error = 0;
  bool has_metric = false;

  /// False if nothing within the budget is faster. The output is then the model as it was.
  bool is_changed = false;
  /// In nanoseconds.
  double time_before = 0;
  double time_after = 0;
  size_t bytes_before = 0;
  size_t bytes_after = 0;
  std::vector<std::string> output_names;
  Accuracy accuracy;
  std::vector<LayerResult> layers;
  std::vector<Attempt> attempts;
  /// From the fastest to the most exact.
  std::vector<Estimate> estimates;

  std::string file;
  /// The file that took the weights of a model too large for one, or "".
  std::string data_file;
  std::string page;

  double speed_up() const { return time_before / time_after; }
};

/// Finds the fastest form of a model on this machine whose error is within the budget, and writes
/// it and its page.
Result quantize_model(const Request& request);

}  // namespace pellucid::quantize
