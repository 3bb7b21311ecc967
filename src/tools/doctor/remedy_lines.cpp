#include "tools/doctor/remedy_lines.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include <fmt/core.h>

#include "core/json_writer.h"

namespace pellucid {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./=:,+@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + '\'';
}

/// A JSON string is one of Python's too.
std::string python_string(std::string_view text) {
  std::string literal;
  JsonWriter(literal).value(text);
  return literal;
}

/// Those that `quantize` takes too.
std::string shared_options(const ModelRequest& request) {
  std::string text;
  if (!request.inputs.data.empty()) text += " --data " + shell_word(request.inputs.data);
  if (request.options.threads > 0) text += fmt::format(" --threads {}", request.options.threads);
  if (request.options.nchwc_block > 0) {
    text += fmt::format(" --nchwc-block {}", request.options.nchwc_block);
  }
  return text;
}

}  // namespace

std::string bench_line(const ModelRequest& request, std::string_view more) {
  if (request.content) return "";
  const SessionOptions& options = request.options;
  std::string line = "pellucid bench " + shell_word(request.path) + shared_options(request);
  for (const std::string& file : request.inputs.files) line += " --input " + shell_word(file);
  for (const std::string& shape : request.inputs.shapes) line += " --shape " + shell_word(shape);
  if (options.device != "cpu") line += " --device " + shell_word(options.device);
  if (options.use_tf32) line += " --tf32";
  if (options.precision == Precision::kFast) line += " --precision fast";
  if (options.optimization != OptimizationLevel::kAll) {
    line += fmt::format(" --level {}", kLevelNames.at(static_cast<size_t>(options.optimization)));
  }
  for (const std::string& pass : options.disabled_passes) line += " --disable-pass " + pass;
  if (options.flush_subnormals) line += " --flush-subnormals";
  return more.empty() ? line : fmt::format("{} {}", line, more);
}

std::string batch_line(ModelRequest request, const Feeds& batch) {
  request.inputs = {};
  for (const auto& [name, tensor] : batch) {
    std::string sizes;
    for (const int64_t size : tensor.shape()) {
      sizes += fmt::format("{}{}", sizes.empty() ? "" : "x", size);
    }
    request.inputs.shapes.push_back(fmt::format("{}={}", name, sizes.empty() ? "[]" : sizes));
  }
  return bench_line(request, "");
}

std::string quantize_line(const ModelRequest& request, double error) {
  if (request.content) return "";
  // The search keeps a margin, and holds samples out.
  constexpr double kRoom = 1.25;
  const double budget = std::isfinite(error) ? std::max(kRoom * error, 1e-3) : 0.01;
  const std::string name = std::filesystem::path(request.path).stem().string() + ".int8.onnx";
  return fmt::format("pellucid quantize {}{}{} --max-error {:.2g} -o {}", shell_word(request.path),
                     request.inputs.data.empty() ? " --data SAMPLES" : "", shared_options(request),
                     budget, shell_word(name));
}

std::string entry_line(std::string_view key, std::string_view value) {
  return fmt::format("options.add_session_config_entry({}, {})", python_string(key),
                     python_string(value));
}

std::string override_lines(const std::map<std::string, int64_t>& sizes) {
  std::string lines;
  for (const auto& [name, size] : sizes) {
    lines += fmt::format("{}options.add_free_dimension_override_by_name({}, {})",
                         lines.empty() ? "" : "; ", python_string(name), size);
  }
  return lines;
}

}  // namespace pellucid
