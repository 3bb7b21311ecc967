#include <memory>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/optimize/optimize_model.h"
#include "tools/optimize/optimize_report.h"

namespace pellucid::cli {

Command optimize_command() {
  struct Arguments : ModelArguments {
    SubnormalWeights subnormals = SubnormalWeights::kKeep;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto set_output = [arguments](const std::string& path) {
    if (path.empty()) fail(ErrorKind::kInvalidArgument, "-o takes a file's name, not ''");
    arguments->request.options.optimized_model_path = path;
  };
  return {
      .name = "optimize",
      .help = "Optimize a model, say what changed, and save it as plain ONNX",
      .options =
          {
              arguments->model_option(),
              {"-o,--output", "OUT", "The file to write, which may be MODEL", set_output},
              level_option(arguments->request.options),
              disable_pass_option(arguments->request.options),
              nchwc_block_option(arguments->request.options),
              {"--flush-subnormal-weights", "", "Set subnormal weights to zero, after optimizing",
               [arguments](const std::string&) {
                 arguments->subnormals = SubnormalWeights::kFlush;
               }},
              arguments->json_option(),
          },
      .execute =
          [arguments](Palette palette) {
            const OptimizeResult result =
                optimize_request(arguments->request, arguments->subnormals);
            return arguments->json ? optimize_json(result) : optimize_text(result, palette);
          },
  };
}

}  // namespace pellucid::cli
