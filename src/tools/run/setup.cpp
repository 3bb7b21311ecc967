#include "tools/run/setup.h"

#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/thread_pool.h"
#include "cpu/cpu_backend.h"
#include "gpu/device/device.h"
#include "graph/model.h"
#include "tools/run/samples.h"

namespace pellucid {
namespace {

void read_samples(const Engine& engine, const InputRequest& request, Setup& setup) {
  require_only_samples(request);
  const Samples samples = Samples::from_files(engine.source_structure().graph, request.data);
  setup.data = request.data;
  setup.sample_count = samples.size();
  setup.inputs = samples.prepared(0);
  for_each_timed_sample(samples, [&](Feeds feeds) {
    setup.sample_names.push_back(samples.name(setup.samples.size()));
    setup.samples.push_back(std::move(feeds));
  });
}

}  // namespace

std::vector<Feeds> traffic_of(const Setup& setup) {
  return setup.samples.empty() ? std::vector{feeds_of(setup.inputs)} : setup.samples;
}

void run_sample(const Engine& engine, const Setup& setup, std::span<const Feeds> traffic,
                size_t index) {
  try {
    engine.run(traffic[index]);
  } catch (const Error& error) {
    if (index >= setup.sample_names.size()) throw;
    rethrow_in(setup.sample_names[index], error);
  }
}

std::unique_ptr<Engine> load_engine(const ModelRequest& request) {
  if (request.content) return std::make_unique<Engine>(*request.content, request.options);
  return std::make_unique<Engine>(request.path, request.options);
}

LoadedModel load_without_inputs(const ModelRequest& request) {
  const Tick start = now();
  auto engine = load_engine(request);
  const Tick load_time = now() - start;
  Setup setup{
      .model = request.path,
      .instruction_set = std::string(cpu_instruction_set()),
      .threads = engine->threads(),
      .level = std::string(kLevelNames.at(static_cast<size_t>(request.options.optimization))),
      .load_time = load_time,
      .precision = request.options.precision,
  };
  if (const gpu::Device* device = engine->device()) {
    setup.device = device->name();
    setup.uses_tf32 = request.options.use_tf32;
  }
  return {std::move(engine), std::move(setup)};
}

LoadedModel load_model(const ModelRequest& request,
                       const std::function<InputRules(const Engine&)>& rules_for) {
  auto [engine, setup] = load_without_inputs(request);
  if (!request.inputs.data.empty()) {
    if (rules_for) fail(ErrorKind::kInvalidArgument, "--data does not go with --generate");
    read_samples(*engine, request.inputs, setup);
    return {std::move(engine), std::move(setup)};
  }
  const InputRules rules = rules_for ? rules_for(*engine) : InputRules();
  try {
    setup.inputs = prepare_inputs(*engine, request.inputs, rules);
  } catch (const Error& error) {
    // The others are faults of the command line or of an input's own file.
    if (error.kind() != ErrorKind::kRuntime) throw;
    rethrow_in(request.path, error);
  }
  return {std::move(engine), std::move(setup)};
}

Installation this_installation() {
  return {std::string(version()), std::string(cpu_instruction_set()),
          Threads(system::usable_cores()).count()};
}

}  // namespace pellucid
