#include "session/configuration.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <utility>

#include "core/fail.h"
#include "passes/passes.h"
#include "runtime/program.h"
#include "session/engine.h"

namespace pellucid {
namespace {

template <typename T, size_t kCount>
using Choices = std::array<std::pair<std::string_view, T>, kCount>;

constexpr Choices<bool, 2> kSwitch{{{"0", false}, {"1", true}}};
constexpr Choices<int, 2> kBlocks{{{"8", 8}, {"16", 16}}};
constexpr Choices<Precision, 2> kPrecisions{
    {{"full", Precision::kFull}, {"fast", Precision::kFast}}};
constexpr Choices<OptimizationLevel, 4> kLevels{{{"none", OptimizationLevel::kNone},
                                                 {"basic", OptimizationLevel::kBasic},
                                                 {"extended", OptimizationLevel::kExtended},
                                                 {"all", OptimizationLevel::kAll}}};

template <typename T, size_t kCount>
T chosen(std::string_view setting, std::string_view text, const Choices<T, kCount>& choices) {
  std::string allowed;
  for (size_t i = 0; i < kCount; ++i) {
    if (choices[i].first == text) return choices[i].second;
    allowed += fmt::format("{}\"{}\"",
                           i == 0           ? ""
                           : i + 1 < kCount ? ", "
                                            : " or ",
                           choices[i].first);
  }
  fail(ErrorKind::kInvalidArgument, "{} is {}, not '{}'", setting, allowed, text);
}

/// Programs name onnxruntime's passes here, so a name that is no pass of ours is welcome.
void disable_passes(std::string list, SessionOptions& options) {
  std::ranges::replace(list, ';', ',');
  list = "," + list + ",";
  for (const Pass& pass : all_passes()) {
    if (list.find(fmt::format(",{},", pass.name)) != std::string::npos) {
      options.disabled_passes.emplace_back(pass.name);
    }
  }
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void apply_config_entries(const ConfigEntries& entries, SessionOptions& options) {
  for (const auto& [key, value] : entries) {
    if (key == "pellucid.nchwc_block") {
      options.nchwc_block = chosen(key, value, kBlocks);
    } else if (key == "pellucid.optimization") {
      options.optimization = chosen(key, value, kLevels);
    } else if (key == "pellucid.cache_dir") {
      options.cache_dir = value;
    } else if (key == "pellucid.precision") {
      options.precision = chosen(key, value, kPrecisions);
    } else if (key == "optimization.disable_specified_optimizers") {
      disable_passes(value, options);
    } else if (key == "session.model_external_initializers_file_folder_path") {
      options.external_data_folder = value;
    } else if (key == "session.intra_op.allow_spinning") {
      options.allow_spinning = chosen(key, value, kSwitch);
    } else if (key == "session.set_denormal_as_zero") {
      options.flush_subnormals = chosen(key, value, kSwitch);
    } else if (key == "session.save_model_format" && value == "ORT" &&
               !options.optimized_model_path.empty()) {
      fail(ErrorKind::kUnsupported, "{} is \"ORT\", but Pellucid saves only ONNX", key);
    }
  }
}

void apply_run_entries(const ConfigEntries& entries, const Engine& engine) {
  const auto devices = entries.find("memory.enable_memory_arena_shrinkage");
  if (devices == entries.end() || devices->second.empty()) return;
  const bool names_gpu = devices->second.find("gpu") != std::string::npos;
  engine.release_arenas(names_gpu ? Arenas::kAll : Arenas::kOnHost);
}

void apply_environment(const std::string& model_path, SessionOptions& options) {
  if (const std::string_view precision = variable("PELLUCID_PRECISION"); !precision.empty()) {
    options.precision = chosen("PELLUCID_PRECISION", precision, kPrecisions);
  }
  const std::string_view prefix = variable("PELLUCID_PROFILE");
  if (prefix.empty() || options.enable_profiling) return;
  options.enable_profiling = true;
  options.profile_file_prefix = prefix;
  // A program may have many models.
  if (!model_path.empty()) {
    options.profile_file_prefix += "_" + std::filesystem::path(model_path).stem().string();
  }
}

}  // namespace pellucid
