#include "options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "core/threads/thread_pool.h"
#include "gpu/device/devices.h"
#include "graph/precision.h"

namespace pellucid::cli {
namespace {

constexpr int kMostTokens = 1'000'000;

template <typename Target>
Option count_option_for(std::string name, std::string help, int most, Target& target) {
  const auto set = [name, most, &target](const std::string& text) {
    const char* last = text.data() + text.size();
    int count = 0;
    const auto [end, error] = std::from_chars(text.data(), last, count);
    if (error != std::errc() || end != last || count < 1 || count > most) {
      fail(ErrorKind::kInvalidArgument, "{} takes a whole number from 1 to {}, not '{}'", name,
           most, text);
    }
    target = count;
  };
  return {std::move(name), "N", std::move(help), set};
}

}  // namespace

Option count_option(std::string name, std::string help, int most, int& target) {
  return count_option_for(std::move(name), std::move(help), most, target);
}

Option count_option(std::string name, std::string help, int most, std::optional<int>& target) {
  return count_option_for(std::move(name), std::move(help), most, target);
}

Option choice_option(std::string name, std::span<const std::string_view> choices, std::string help,
                     std::function<void(size_t)> set) {
  std::string listed;
  for (const std::string_view choice : choices) listed.append(listed.empty() ? "" : "|") += choice;
  const auto choose = [name, choices, listed, set = std::move(set)](const std::string& text) {
    const auto found = std::ranges::find(choices, text);
    if (found == choices.end()) {
      fail(ErrorKind::kInvalidArgument, "{} takes {}, not '{}'", name, listed, text);
    }
    set(found - choices.begin());
  };
  return {std::move(name), std::move(listed), std::move(help), choose};
}

double parse_error(std::string_view option, const std::string& text) {
  double bound = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, bound);
  if (error != std::errc() || end != last || !std::isfinite(bound) || bound < 0) {
    fail(ErrorKind::kInvalidArgument, "{} takes a number from 0 up, not '{}'", option, text);
  }
  return bound;
}

Option level_option(SessionOptions& target) {
  return choice_option(
      "--level", kLevelNames, "How far to optimize the model (default: all)",
      [&target](size_t level) { target.optimization = static_cast<OptimizationLevel>(level); });
}

Option disable_pass_option(SessionOptions& target) {
  return {"--disable-pass", "NAME", "A pass of the optimizer to leave out",
          [&target](const std::string& name) { target.disabled_passes.push_back(name); }, true};
}

Option nchwc_block_option(SessionOptions& target) {
  static constexpr std::array<std::string_view, 2> kSizes = {"8", "16"};
  return choice_option("--nchwc-block", kSizes,
                       "The block size of a model saved by ONNX Runtime, if the file does not tell",
                       [&target](size_t choice) { target.nchwc_block = choice == 0 ? 8 : 16; });
}

Option ModelArguments::model_option() {
  return {"MODEL", "", "The ONNX file", [this](const std::string& path) { request.path = path; }};
}

Option ModelArguments::data_option() {
  return {"--data", "DIR", "Run the samples in this folder, each the inputs in one .npz file",
          [this](const std::string& folder) { request.inputs.data = folder; }};
}

Option ModelArguments::json_option() {
  return {"--json", "", "Print JSON instead of text", [this](const std::string&) { json = true; }};
}

std::vector<Option> ModelArguments::options(std::vector<Option> own) {
  own.insert(
      own.end(),
      {
          model_option(),
          {"--input", "[NAME=]FILE", "Values from .npy, .npz or .pb; others are generated",
           [this](const std::string& file) { request.inputs.files.push_back(file); }, true},
          {"--shape", "NAME=1x3x224x224", "The shape of an input to generate",
           [this](const std::string& shape) { request.inputs.shapes.push_back(shape); }, true},
          count_option("--threads", "Threads for one run (default: see --version)", Threads::kMost,
                       request.options.threads),
          {"--device", "cpu|cuda[:N]", "Where to run the model (default: cpu)",
           [this](const std::string& name) {
             gpu::cuda_index_of(name);
             request.options.device = name;
           }},
          {"--tf32", "", "Let a GPU round the factors of products to TF32",
           [this](const std::string&) { request.options.use_tf32 = true; }},
          choice_option("--precision", kPrecisionNames,
                        "fast multiplies in 16 bits, as accurately as float16 (default: full)",
                        [this](size_t choice) {
                          request.options.precision = static_cast<Precision>(choice);
                        }),
          level_option(request.options),
          disable_pass_option(request.options),
          nchwc_block_option(request.options),
          {"--cache-dir", "DIR",
           "Keep the optimized graph and packed weights there, to load faster",
           [this](const std::string& folder) { request.options.cache_dir = folder; }},
          {"--flush-subnormals", "", "Treat subnormal floats as zero while running",
           [this](const std::string&) { request.options.flush_subnormals = true; }},
          json_option(),
      });
  return own;
}

std::vector<Option> GenerationArguments::options(std::vector<Option> own) {
  own.push_back(count_option("--prompt", "Generate with a language model, from so many tokens",
                             kMostTokens, prompt));
  own.push_back(count_option("--generate", "The steps after that prompt", kMostTokens, steps));
  return own;
}

}  // namespace pellucid::cli
