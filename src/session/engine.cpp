#include "session/engine.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/fail.h"
#include "core/numeric/float_mode.h"
#include "core/system/memory_budget.h"
#include "core/system/system.h"
#include "core/threads/job_queue.h"
#include "cpu/cpu_backend.h"
#include "formats/onnx/reader.h"
#include "gpu/device/devices.h"
#include "gpu/lowering/gpu_backend.h"
#include "graph/fix_dimensions.h"
#include "graph/select_outputs.h"
#include "ops/math/random_seed.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/registry.h"
#include "passes/optimizer.h"
#include "runtime/backend.h"
#include "runtime/program.h"
#include "runtime/weights/graph_weights.h"
#include "session/additions.h"
#include "session/cached_model.h"
#include "session/optimized_model.h"
#include "session/probes.h"
#include "session/recorder.h"
#include "session/signature.h"

namespace pellucid {
namespace {

Threads threads_of(const SessionOptions& options) {
  if (options.threads < 0) {
    fail(ErrorKind::kInvalidArgument, "the number of threads must be 0 (automatic) or more, not {}",
         options.threads);
  }
  return Threads(options.threads == 0 ? system::usable_cores() : options.threads,
                 options.allow_spinning);
}

std::shared_ptr<const Accelerator> accelerator_of(const SessionOptions& options) {
  const std::optional<int> index = gpu::cuda_index_of(options.device);
  return index ? make_gpu_backend(gpu::cuda_device(*index), {.use_tf32 = options.use_tf32,
                                                             .use_graphs = options.use_cuda_graphs})
               : nullptr;
}

std::vector<std::string> sorted_set(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

}  // namespace

FloatMode float_mode_of(const SessionOptions& options) {
  return options.flush_subnormals ? FloatMode::flushing() : FloatMode::ieee();
}

struct Engine::State {
  State(std::string model_path, SessionOptions session_options)
      : path(std::move(model_path)),
        options(std::move(session_options)),
        threads(threads_of(options)),
        float_mode(float_mode_of(options)),
        accelerator(accelerator_of(options)) {
    if (options.enable_profiling) recorder.reserve_trace(options.profile_file_prefix);
    stage_start = now();
  }

  /// `read` gives the model, with the supplements that it is handed.
  void load(const std::function<Model(const Supplements&)>& read, const Additions& additions) {
    // A caller's operator takes part in optimizing, and no key can tell what it does.
    if (additions.operators.empty()) cache = open_cache(options, threads);
    Supplements supplements = additions.supplements;
    supplements.borrows = cache != nullptr && options.optimized_model_path.empty();
    start(read(supplements), additions.operators);
  }

  void start(Model model, std::span<const NamedCustomOperator> custom_operators = {}) {
    recorder.end_phase(path.empty() ? "model_loading_array" : "model_loading_uri");
    end_stage("read");
    backend = make_cpu_backend();
    in_model([&] {
      bind_custom_operators(model, custom_operators);
      std::optional<Model> to_save;
      if (!options.optimized_model_path.empty()) to_save = model;
      const auto prepare_it = [&](Model given) {
        return prepare(std::move(given), !custom_operators.empty());
      };
      PreparedModel prepared = cache != nullptr
                                   ? find_or_prepare(*cache, std::move(model), options, prepare_it)
                                   : prepare_it(std::move(model));
      if (cache != nullptr) end_stage("cache");
      if (to_save) {
        optimize_model(*std::move(to_save), options);
        end_stage("save");
      }
      source = std::move(prepared.source);
      pass_reports = std::move(prepared.passes);
      signature = Signature(prepared.optimized);
      program = std::make_unique<Program>(program_of(std::move(prepared.optimized)));
      source_weights = GraphWeights::take_shared_from(source.graph, program->weights());
    });
    end_stage("prepare");
    recorder.end_phase("session_initialization");
    if (options.enable_profiling) recorder.start();
  }

  PreparedModel prepare(Model model, bool has_custom_operators) {
    flatten(model, options);
    fix_dimensions(model.graph, options.dimensions_by_name, options.dimensions_by_denotation);
    require_supported(model.graph);
    if (has_custom_operators) make_custom_kernels(model.graph);
    PreparedModel prepared{.source = model};
    end_stage("inline and check");
    prepared.passes = optimize_flattened(model, options);
    end_pass_stages(prepared.passes);
    prepared.optimized = std::move(model.graph);
    return prepared;
  }

  void end_stage(std::string name) {
    const Tick end = now();
    load_stages.push_back({std::move(name), end - std::exchange(stage_start, end)});
  }

  void end_pass_stages(const std::vector<PassReport>& passes) {
    for (const PassReport& pass : passes) {
      load_stages.push_back({pass.name, pass.nanoseconds});
      stage_start += pass.nanoseconds;
    }
    end_stage("other optimizing");
  }

  /// Only what runs gets seeds: a saved or pickled model stays as random as it was.
  Graph seeded(Graph graph) const {
    if (seed) assign_seeds(graph, *seed);
    return graph;
  }

  Program program_of(Graph graph) const {
    return {seeded(std::move(graph)),
            backend,
            {.threads = threads,
             .tune = options.optimization == OptimizationLevel::kAll,
             .accelerator = accelerator,
             .precision = options.precision,
             .cache = cache}};
  }

  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& names,
                          const OnDevice& on_device, Targets targets, RunRecord* record) const {
    const FloatModeScope scope(float_mode);
    std::vector<Tensor> results = in_model([&] {
      const std::vector<const Tensor*> inputs = signature.bind(feeds);
      const Placement placement = placement_of(on_device);
      if (names.empty())
        return program->run(inputs, signature.all_output_positions(), record, placement, targets);
      if (const auto positions = signature.output_positions(names)) {
        return program->run(inputs, *positions, record, placement, targets);
      }
      return probe(inputs, names, record, placement);
    });
    program->age_arenas();
    probes.for_each_unless_busy([](const Program& each) { each.age_arenas(); });
    if (!options.keep_arena) release_arenas(Arenas::kOnHost);
    return results;
  }

  void release_arenas(Arenas arenas) const {
    program->release_arenas(arenas);
    probes.for_each_unless_busy([&](const Program& each) { each.release_arenas(arenas); });
  }

  Placement placement_of(const OnDevice& on_device) const {
    if (on_device.inputs.empty() && on_device.outputs.empty()) return {};
    if (accelerator == nullptr) fail(ErrorKind::kInvalidArgument, "the session has no device");
    Placement placement{.outputs = on_device.outputs};
    for (const Declaration& input : program->structure().inputs) {
      placement.inputs.push_back(std::ranges::count(on_device.inputs, input.name) != 0);
    }
    return placement;
  }

  /// Starts from the source: after a rewrite, a name that is still there may hold another value.
  std::vector<Tensor> probe(std::span<const Tensor* const> inputs,
                            const std::vector<std::string>& names, RunRecord* record,
                            const Placement& placement) const {
    const std::vector<std::string> outputs = sorted_set(names);
    const std::shared_ptr<const Program> found = probes.find(outputs, [&] {
      const FloatModeScope scope(FloatMode::ieee());
      signature.require_values(source.graph, names);
      Graph graph = select_outputs(source_weights.put_into(source.graph), outputs);
      optimize(graph, {.level = options.optimization, .disabled_passes = options.disabled_passes});
      return program_of(std::move(graph));
    });
    std::vector<int> positions;
    positions.reserve(names.size());
    for (const std::string& name : names) {
      positions.push_back(
          static_cast<int>(std::ranges::lower_bound(outputs, name) - outputs.begin()));
    }
    return found->run(inputs, positions, record, placement);
  }

  std::vector<Tensor> run_reference(const Feeds& feeds,
                                    const std::vector<std::string>& names) const {
    const FloatModeScope scope(float_mode);
    return in_model([&] {
      signature.bind(feeds);
      const Graph graph = source_weights.put_into(source.graph);
      signature.require_values(graph, names);
      std::vector<Tensor> results =
          evaluate_graph(seeded(names.empty() ? graph : select_outputs(graph, names)), feeds);
      for (Tensor& result : results) result = result.clone();
      return results;
    });
  }

  /// Has the errors of `work` name the model's file.
  template <typename Work>
  std::invoke_result_t<Work> in_model(const Work& work) const {
    try {
      return work();
    } catch (const std::exception&) {
      rethrow_caught_in(path);
    }
  }

  /// The process's when the session was made.
  std::optional<int64_t> seed = default_seed();
  /// "" for a model given as bytes.
  std::string path;
  SessionOptions options;
  Threads threads;
  FloatMode float_mode;
  std::shared_ptr<const Accelerator> accelerator;
  Recorder recorder;
  Tick stage_start = 0;
  std::vector<LoadStage> load_stages;
  std::vector<PassReport> pass_reports;
  std::shared_ptr<const Backend> backend;
  /// May be null.
  std::shared_ptr<const Cache> cache;
  /// Has placeholders for the large weights that it shares with the program.
  Model source;
  GraphWeights source_weights;
  Signature signature;
  std::unique_ptr<Program> program;
  mutable Probes probes;
  /// Takes as many runs at once as there are cores for, since each needs memory of its own.
  JobQueue background{system::usable_cores() / threads.count()};
};

Engine::Engine(const std::string& path, const SessionOptions& options)
    : Engine(path, options, {}) {}

Engine::Engine(std::span<const std::byte> model, const SessionOptions& options)
    : Engine(model, options, {}) {}

Engine::Engine(const std::string& path, const SessionOptions& options, const Additions& additions)
    : state_(std::make_unique<State>(path, options)) {
  state_->load([&](const Supplements& given) { return read_onnx_file(path, given); }, additions);
}

Engine::Engine(std::span<const std::byte> model, const SessionOptions& options,
               const Additions& additions)
    : state_(std::make_unique<State>("", options)) {
  if (model.empty()) fail(ErrorKind::kInvalidArgument, "the model is empty: no bytes were given");
  state_->load(
      [&](const Supplements& given) {
        return read_onnx(model, options.external_data_folder, given);
      },
      additions);
}

Engine::Engine(Model model, const SessionOptions& options)
    : state_(std::make_unique<State>("", options)) {
  state_->start(std::move(model));
}

Engine::~Engine() = default;

const std::vector<ValueInfo>& Engine::inputs() const { return state_->signature.required_inputs(); }

const std::vector<ValueInfo>& Engine::optional_inputs() const {
  return state_->signature.optional_inputs();
}

const std::vector<ValueInfo>& Engine::outputs() const { return state_->signature.outputs(); }

int Engine::threads() const { return state_->threads.count(); }

gpu::Device* Engine::device() const {
  return state_->accelerator == nullptr ? nullptr : &state_->accelerator->device();
}

const Graph& Engine::graph() const { return state_->program->graph(); }

const Program& Engine::program() const { return *state_->program; }

Model Engine::source_model() const {
  Model model = state_->source;
  model.graph = state_->source_weights.put_into(std::move(model.graph));
  return model;
}

const Model& Engine::source_structure() const { return state_->source; }

const std::vector<LoadStage>& Engine::load_stages() const { return state_->load_stages; }

const std::vector<PassReport>& Engine::pass_reports() const { return state_->pass_reports; }

std::vector<Tensor> Engine::run(const Feeds& feeds, const std::vector<std::string>& outputs,
                                const OnDevice& on_device, Targets targets) const {
  const std::shared_ptr<Profiler> profiler = state_->recorder.profiler();
  if (!profiler) return state_->run(feeds, outputs, on_device, targets, nullptr);

  RunRecord record;
  const Tick start = now();
  std::vector<Tensor> results = state_->run(feeds, outputs, on_device, targets, &record);
  record.start = start;
  record.end = now();
  profiler->add_run(std::move(record));
  return results;
}

const JobQueue& Engine::background() const { return state_->background; }

void Engine::release_arenas(Arenas arenas) const { state_->release_arenas(arenas); }

std::vector<Tensor> Engine::run_reference(const Feeds& feeds,
                                          const std::vector<std::string>& outputs) const {
  return state_->run_reference(feeds, outputs);
}

std::shared_ptr<Profiler> Engine::start_profiling() { return state_->recorder.start(); }

void Engine::start_trace() { state_->recorder.start_trace(state_->options.profile_file_prefix); }

std::string Engine::end_profiling() { return state_->recorder.finish(); }

int64_t Engine::profiling_start_time() const { return state_->recorder.start_time(); }

}  // namespace pellucid
