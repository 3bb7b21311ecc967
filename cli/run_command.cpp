#include <memory>

#include "command.h"
#include "options.h"
#include "tools/run/run_model.h"
#include "tools/run/run_report.h"

namespace pellucid::cli {

Command run_command() {
  struct Arguments : ModelArguments {
    RunRequest run;
  };
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "run",
      .help = "Run a model once and describe its outputs",
      .options = arguments->options({
          {"--output", "DIR", "Save each output there as a .npy file",
           [arguments](const std::string& folder) { arguments->run.folder = folder; }},
          {"--value", "NAME",
           "Compute this value, which may be any of the graph's, in place of the outputs",
           [arguments](const std::string& name) { arguments->run.values.push_back(name); }, true},
          {"--reference", "", "Run the graph as written on the plain reference kernels",
           [arguments](const std::string&) { arguments->run.reference = true; }},
      }),
      .execute =
          [arguments](Palette palette) {
            const RunResult result = run_model(arguments->request, arguments->run);
            return arguments->json ? run_json(result) : run_text(result, palette);
          },
  };
}

}  // namespace pellucid::cli
