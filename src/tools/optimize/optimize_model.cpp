#include "tools/optimize/optimize_model.h"

namespace pellucid {

OptimizeResult optimize_request(const ModelRequest& request, SubnormalWeights subnormals) {
  const SessionOptions& options = request.options;
  return {.model = request.path,
          .level = std::string(kLevelNames.at(static_cast<size_t>(options.optimization))),
          .file = options.optimized_model_path,
          .optimization = optimize_file(request.path, options, subnormals)};
}

}  // namespace pellucid
