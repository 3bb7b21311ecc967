#include "analysis/profile_model.h"

#include <memory>
#include <utility>

#include "core/fail.h"
#include "profile/profiler.h"
#include "profile/trace_file.h"

namespace pellucid {

ProfileResult profile_model(const ModelRequest& request, const ProfileOptions& options) {
  if (options.runs < 1) {
    fail(ErrorKind::kInvalidArgument, "a profile needs at least 1 run, not {}", options.runs);
  }
  if (options.trace) check_new_trace_path(*options.trace);

  auto [engine, setup] = load_model(request);
  const Feeds feeds = feeds_of(setup.inputs);
  const std::shared_ptr<Profiler> profiler = engine->start_profiling();
  for (int run = 0; run < options.runs; ++run) engine->run(feeds);

  if (options.trace) write_new_trace(*profiler, *options.trace);
  return {std::move(setup), profiler->totals(), options.trace};
}

}  // namespace pellucid
