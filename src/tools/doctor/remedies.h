#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/run/setup.h"
#include "tools/run/statistics.h"

namespace pellucid {

/// A change that might make a model faster, and what came of trying it.
struct Remedy {
  enum class Kind { kFastPrecision, kThreads, kBatch, kFixedShapes, kCache, kQuantization };

  Kind kind = Kind::kFastPrecision;
  /// "1 thread".
  std::string title;
  /// Absent if it was not tried. Of a run; for a batch, of an item; for the cache, of loading and
  /// the first run.
  std::optional<Ratio> speedup;
  /// Of that same time before, in nanoseconds.
  double time_before = 0;
  /// The largest among the outputs, as Deviation::error() counts.
  double output_error = 0;
  /// Whether that leaves out outputs that differ from run to run anyway.
  bool has_random_outputs = false;
  /// Why it was not tried.
  std::string obstacle;
  bool lacked_time = false;
  /// What applies it. One may be "".
  std::string command;
  std::string python;

  /// Beyond the noise, though perhaps by too short a time to be worth it.
  bool is_measurably_faster() const;
  bool is_faster() const;
  bool is_too_inexact() const;
  bool helps() const { return is_faster() && !is_too_inexact(); }
};

/// "fast_precision".
std::string_view name_of(Remedy::Kind kind);

inline constexpr int kUsualBudgetSeconds = 60;

/// Tries those that apply to the model, and fit in `budget`. Those that help come first,
/// the fastest run first.
std::vector<Remedy> try_remedies(const ModelRequest& request, const Engine& engine,
                                 const Setup& setup, Tick budget);

}  // namespace pellucid
