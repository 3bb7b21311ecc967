#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/options.h"
#include "profile/run_record.h"
#include "session/engine.h"
#include "tools/run/inputs.h"

namespace pellucid {

/// Indexed by OptimizationLevel.
inline constexpr std::array<std::string_view, 4> kLevelNames = {"none", "basic", "extended", "all"};

/// A model to work on, how to run it, and on what.
struct ModelRequest {
  std::string path;
  SessionOptions options;
  InputRequest inputs;
  /// The model itself, if it is in memory. `path` is then only what reports call it.
  std::optional<std::span<const std::byte>> content;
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
  /// The GPU's name; "" on the CPU.
  std::string device;
  bool uses_tf32 = false;
  Precision precision = Precision::kFull;
  /// With a folder of samples: its name, how many it has, and those that were read. `inputs` then
  /// describes the first.
  std::string data;
  size_t sample_count = 0;
  std::vector<Feeds> samples;
  std::vector<std::string> sample_names;
  /// What a pass over them spends on planning, for each run. Only where `bench` has measured it.
  std::optional<Tick> planning;
  /// See ContentionMeter.
  double waiting_share = 0;
};

/// The samples, or else the one set of inputs.
std::vector<Feeds> traffic_of(const Setup& setup);

/// Runs one of those. An error names its file.
void run_sample(const Engine& engine, const Setup& setup, std::span<const Feeds> traffic,
                size_t index);

struct LoadedModel {
  std::unique_ptr<Engine> engine;
  Setup setup;
};

std::unique_ptr<Engine> load_engine(const ModelRequest& request);

/// Leaves the setup's inputs empty.
LoadedModel load_without_inputs(const ModelRequest& request);

/// Loads the model and prepares its inputs, by the rules that `rules_for` finds for it.
LoadedModel load_model(const ModelRequest& request,
                       const std::function<InputRules(const Engine&)>& rules_for = {});

/// What this program would run a model with.
struct Installation {
  std::string version;
  std::string instruction_set;
  int threads = 0;
};

Installation this_installation();

}  // namespace pellucid
