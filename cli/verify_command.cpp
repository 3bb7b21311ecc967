#include <memory>
#include <optional>

#include <fmt/core.h>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/verify/verify_model.h"
#include "tools/verify/verify_report.h"

namespace pellucid::cli {

Command verify_command() {
  struct Arguments : ModelArguments {
    std::optional<std::string> other;
    VerifyOptions verify;
  };
  const auto arguments = std::make_shared<Arguments>();
  std::vector<Option> options = arguments->options({
      {"--tolerance", "ERROR",
       fmt::format("The largest relative error to accept (default: {} in a step)", kStepTolerance),
       [arguments](const std::string& text) {
         arguments->verify.tolerance = parse_error("--tolerance", text);
       }},
      {"--max-error", "ERROR",
       "Judge each output by the norm of its difference over its own norm, not by its elements",
       [arguments](const std::string& text) {
         arguments->verify.max_error = parse_error("--max-error", text);
       }},
      {"--data", "DIR", "Try every sample in this folder, each the inputs in one .npz file",
       [arguments](const std::string& path) { arguments->verify.data = path; }},
  });
  options.push_back({.name = "OTHER",
                     .help = "A second ONNX file, whose outputs should be the first's",
                     .set = [arguments](const std::string& path) { arguments->other = path; },
                     .optional = true});
  return {
      .name = "verify",
      .help = "Check an optimized run against the reference evaluator or another model",
      .options = std::move(options),
      .execute =
          [arguments](Palette palette) {
            const VerifyResult result =
                arguments->other
                    ? verify_against(arguments->request, *arguments->other, arguments->verify)
                    : verify_model(arguments->request, arguments->verify);
            return Outcome(arguments->json ? verify_json(result) : verify_text(result, palette),
                           result.verdict.agrees() ? 0 : kMismatch);
          },
  };
}

}  // namespace pellucid::cli
