#include "tools/show/plan_model.h"

#include <utility>

#include "core/fail.h"
#include "runtime/program.h"
#include "session/signature.h"

namespace pellucid {

PlanResult plan_model(const ModelRequest& request) {
  LoadedModel model = load_model(request);
  try {
    const Signature signature(model.engine->graph());
    const Feeds feeds = feeds_of(model.setup.inputs);
    PlanDescription plan =
        model.engine->program().describe(signature.bind(feeds), signature.all_output_positions());
    return {std::move(model), std::move(plan)};
  } catch (const Error& error) {
    rethrow_in(request.path, error);
  }
}

}  // namespace pellucid
