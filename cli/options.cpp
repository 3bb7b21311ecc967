#include "options.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "core/thread_pool.h"

namespace pellucid::cli {

Option count_option(std::string name, std::string help, int most, int& target) {
  const auto set = [name, most, &target](const std::string& text) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, target);
    if (error != std::errc() || end != last || target < 1 || target > most) {
      fail(ErrorKind::kInvalidArgument, "{} takes a whole number from 1 to {}, not '{}'", name,
           most, text);
    }
  };
  return {std::move(name), "N", std::move(help), set};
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

std::vector<Option> ModelArguments::options(std::vector<Option> own) {
  own.insert(
      own.end(),
      {
          {"MODEL", "", "The ONNX file", [this](const std::string& path) { request.path = path; }},
          {"--input", "NAME=FILE.npy", "An input's values; those not given are generated",
           [this](const std::string& file) { request.inputs.files.push_back(file); }, true},
          {"--shape", "NAME=1x3x224x224", "The shape of an input to generate",
           [this](const std::string& shape) { request.inputs.shapes.push_back(shape); }, true},
          count_option("--threads", "Threads for one run (default: see --version)", Threads::kMost,
                       request.options.threads),
          choice_option("--level", kLevelNames, "How far to optimize the model (default: all)",
                        [this](size_t level) {
                          request.options.optimization = static_cast<OptimizationLevel>(level);
                        }),
          {"--json", "", "Print JSON instead of text", [this](const std::string&) { json = true; }},
      });
  return own;
}

}  // namespace pellucid::cli
