#include "tools/profile/profile_model.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/fail.h"
#include "profile/profiler.h"
#include "profile/trace_file.h"
#include "tools/profile/profile_collector.h"
#include "tools/run/contention.h"
#include "tools/run/machine_limits.h"

namespace pellucid {

Profile profile_model(const ModelRequest& request, const ProfileOptions& options) {
  const auto [engine, setup] = load_model(request);
  return profile_model(*engine, setup, options);
}

Profile profile_model(Engine& engine, const Setup& setup, const ProfileOptions& options) {
  check_profile_options(options);
  const std::vector<Feeds> samples = traffic_of(setup);
  const int runs =
      options.runs.value_or(std::max<int>(kUsualProfileRuns, static_cast<int>(samples.size())));
  const auto collector = std::make_shared<ProfileCollector>();
  const std::shared_ptr<Profiler> profiler = engine.start_profiling();
  profiler->listen([collector](const RunRecord& record) { collector->add_run(record); });
  const ContentionMeter meter(engine.threads());
  for (int run = 0; run < runs; ++run) run_sample(engine, setup, samples, run % samples.size());
  const double waiting_share = meter.waiting_share();
  engine.end_profiling();

  Profile profile = collector->profile();
  profile.sources = {setup.model};
  profile.setup = setup;
  profile.setup->waiting_share = waiting_share;
  if (std::cmp_less(runs, samples.size())) {
    profile.warnings.push_back(
        fmt::format("only the first {} of the {} samples ran", runs, samples.size()));
  }
  finish_profile(engine, *profiler, *collector, options, profile);
  return profile;
}

void check_profile_options(const ProfileOptions& options) {
  if (options.runs && *options.runs < 1) {
    fail(ErrorKind::kInvalidArgument, "a profile needs at least 1 run, not {}", *options.runs);
  }
  if (options.trace) check_new_trace_path(*options.trace);
}

void finish_profile(const Engine& engine, const Profiler& profiler,
                    const ProfileCollector& collector, const ProfileOptions& options,
                    Profile& profile) {
  if (options.trace) write_new_trace(profiler, *options.trace);
  profile.trace = options.trace;
  for (const auto& [name, nanoseconds] : engine.load_stages()) {
    profile.load.push_back({name, nanoseconds});
  }
  profile.load.push_back({"plan", collector.planning()});
  profile.load.push_back({"pack weights", collector.packing()});
  if (const int64_t dropped = profiler.dropped_events(); dropped > 0 && options.trace) {
    profile.warnings.push_back(fmt::format(
        "the trace was full and lacks the last {} events; the figures here count them", dropped));
  }
  // The limits that can be measured are the CPU's.
  if (profile.uses_device()) return;
  judge_against(options.limits ? *options.limits : measure_machine_limits(profile.setup->threads),
                profile);
}

void judge_against(MachineLimits limits, Profile& profile) {
  size_t weight_bytes = 0;
  for (const NodeProfile& node : profile.nodes) weight_bytes += node.step.weight_bytes;
  // Steps may share a weight.
  if (profile.memory) weight_bytes = std::min(weight_bytes, profile.memory->weight_bytes);
  for (NodeProfile& node : profile.nodes) {
    if (node.step.arithmetic) measure_peak(*node.step.arithmetic, limits);
    // The work is that of a mean call.
    const double time = profile.has_traffic()
                            ? node.times.mean * static_cast<double>(profile.runs.calls) /
                                  static_cast<double>(node.times.calls)
                            : node.times.median;
    node.roofline = roofline_of(node.step, time, limits, weight_bytes);
  }
  profile.limits = std::move(limits);
}

}  // namespace pellucid
