#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/inputs.h"
#include "pellucid/options.h"
#include "profile/run_record.h"
#include "session/engine.h"

namespace pellucid {

/// Indexed by OptimizationLevel.
inline constexpr std::array<std::string_view, 4> kLevelNames = {"none", "basic", "extended", "all"};

/// A model to work on, how to run it, and on what.
struct ModelRequest {
  std::string path;
  SessionOptions options;
  InputRequest inputs;
};

/// The conditions under which a result was obtained.
struct Setup {
  std::string model;
  std::string instruction_set;
  int threads = 0;
  std::string level;
  /// Reading and optimizing the model.
  Tick load_time = 0;
  std::vector<PreparedInput> inputs;
};

struct LoadedModel {
  std::unique_ptr<Engine> engine;
  Setup setup;
};

/// Loads the model and prepares its inputs.
LoadedModel load_model(const ModelRequest& request);

/// What this program would run a model with.
struct Installation {
  std::string version;
  std::string instruction_set;
  int threads = 0;
};

Installation this_installation();

}  // namespace pellucid
