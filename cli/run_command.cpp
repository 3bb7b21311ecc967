#include <memory>
#include <optional>

#include "analysis/run_model.h"
#include "command.h"
#include "options.h"
#include "report/run_report.h"

namespace pellucid::cli {

Command run_command() {
  struct Arguments : ModelArguments {
    std::optional<std::string> folder;
  };
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "run",
      .help = "Run a model once and describe its outputs",
      .options = arguments->options({
          {"--output", "DIR", "Save each output there as a .npy file",
           [arguments](const std::string& folder) { arguments->folder = folder; }},
      }),
      .execute =
          [arguments](Palette palette) {
            const RunResult result = run_model(arguments->request, arguments->folder);
            return arguments->json ? run_json(result) : run_text(result, palette);
          },
  };
}

}  // namespace pellucid::cli
