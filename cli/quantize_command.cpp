#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/quantize/quantize_model.h"
#include "tools/quantize/report/text_report.h"
#include "tools/render/progress_bar.h"

namespace pellucid::cli {
namespace {

struct QuantizeArguments : ModelArguments {
  quantize::Request job;
  std::optional<double> max_error;
};

std::vector<quantize::Form> parse_forms(std::string_view text) {
  std::vector<quantize::Form> forms;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    forms.push_back(quantize::form_named(text.substr(start, end - start)));
    start = end + 1;
  }
  return forms;
}

std::string run_quantize(QuantizeArguments& arguments, Palette palette) {
  if (!arguments.max_error) {
    fail(ErrorKind::kInvalidArgument, "--max-error is required; 0.01 allows an error of 1%");
  }
  ProgressBar bar;
  quantize::Request& job = arguments.job;
  job.model = arguments.request;
  job.max_error = *arguments.max_error;
  job.progress = [&](std::string_view stage, double share) { bar.show(stage, share); };
  const quantize::Result result = quantize::quantize_model(job);
  return arguments.json ? quantize::report_json(result) : quantize::report_text(result, palette);
}

}  // namespace

Command quantize_command() {
  const auto arguments = std::make_shared<QuantizeArguments>();
  quantize::Request& job = arguments->job;
  std::vector<Option> options = {
      {"--data", "DIR", "A folder with an .npz file of inputs for each sample",
       [&job](const std::string& path) { job.data = path; }},
      {"--max-error", "E", "For each output, the norm of the difference over its own (required)",
       [arguments](const std::string& text) {
         arguments->max_error = parse_error("--max-error", text);
       }},
      {"-o,--output", "OUT", "The file to write",
       [&job](const std::string& path) { job.output = path; }},
      {"--html", "FILE", "Also write a page that plots speed against error",
       [&job](const std::string& path) { job.page = path; }},
      {"--forms", "FORM,...", "Choose only among these forms and float32",
       [&job](const std::string& text) { job.restrictions.forms = parse_forms(text); }},
      {"--pin", "NODE=FORM", "Give these nodes this form; * stands for any text",
       [&job](const std::string& text) {
         job.restrictions.pins.push_back(quantize::parse_pin(text));
       },
       true},
  };
  // The others would time the model under conditions that its users do not have.
  const std::array shared = {"MODEL", "--shape", "--threads", "--nchwc-block", "--json"};
  for (Option& option : arguments->options({})) {
    if (std::ranges::count(shared, option.name) > 0) options.push_back(std::move(option));
  }
  return {
      .name = "quantize",
      .help = "Find the fastest model within an error budget, and save it as plain ONNX",
      .options = std::move(options),
      .execute = [arguments](Palette palette) { return run_quantize(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
