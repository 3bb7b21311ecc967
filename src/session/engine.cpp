#include "session/engine.h"

#include <type_traits>
#include <utility>

#include "core/fail.h"
#include "core/system.h"
#include "cpu/cpu_backend.h"
#include "formats/onnx_reader.h"
#include "graph/inline_functions.h"
#include "ops/registry.h"
#include "passes/optimizer.h"
#include "runtime/program.h"
#include "session/recorder.h"
#include "session/signature.h"

namespace pellucid {
namespace {

Threads threads_of(const SessionOptions& options) {
  if (options.threads < 0) {
    fail(ErrorKind::kInvalidArgument, "the number of threads must be 0 (automatic) or more, not {}",
         options.threads);
  }
  return Threads(options.threads == 0 ? system::usable_cores() : options.threads);
}

/// Empties `model`, so that the graph alone holds the weights and each rewrite frees what it drops.
Graph take_graph(Model& model) { return inline_functions(std::exchange(model, {})); }

}  // namespace

struct Engine::State {
  State(std::string model_path, const SessionOptions& options)
      : path(std::move(model_path)), threads(threads_of(options)) {
    if (options.enable_profiling) recorder.reserve_trace(options.profile_file_prefix);
  }

  void prepare(Model model, const SessionOptions& options) {
    recorder.end_phase(path.empty() ? "model_loading_array" : "model_loading_uri");
    const std::shared_ptr<const Backend> backend = make_cpu_backend();
    in_model([&] {
      Graph graph = take_graph(model);
      require_supported(graph);
      optimize(graph, options.optimization);
      signature = Signature(graph);
      const bool tune = options.optimization == OptimizationLevel::kAll;
      program = std::make_unique<Program>(std::move(graph), backend, ProgramOptions{threads, tune});
    });
    recorder.end_phase("session_initialization");
    if (options.enable_profiling) recorder.start();
  }

  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& outputs,
                          RunRecord* record) const {
    return in_model([&] {
      const std::vector<const Tensor*> inputs = signature.bind(feeds);
      if (outputs.empty()) return program->run(inputs, signature.all_output_positions(), record);
      return program->run(inputs, signature.output_positions(outputs), record);
    });
  }

  /// Has the errors of `work` name the model's file.
  template <typename Work>
  std::invoke_result_t<Work> in_model(const Work& work) const {
    try {
      return work();
    } catch (const Error& error) {
      if (path.empty()) throw;
      rethrow_in(path, error);
    }
  }

  /// "" for a model given as bytes.
  std::string path;
  Threads threads;
  Recorder recorder;
  Signature signature;
  std::unique_ptr<Program> program;
};

Engine::Engine(const std::string& path, const SessionOptions& options)
    : state_(std::make_unique<State>(path, options)) {
  state_->prepare(read_onnx_file(path), options);
}

Engine::Engine(std::span<const std::byte> model, const SessionOptions& options)
    : state_(std::make_unique<State>("", options)) {
  if (model.empty()) fail(ErrorKind::kInvalidArgument, "the model is empty: no bytes were given");
  state_->prepare(read_onnx(model, options.external_data_folder), options);
}

Engine::~Engine() = default;

const std::vector<ValueInfo>& Engine::inputs() const { return state_->signature.required_inputs(); }

const std::vector<ValueInfo>& Engine::optional_inputs() const {
  return state_->signature.optional_inputs();
}

const std::vector<ValueInfo>& Engine::outputs() const { return state_->signature.outputs(); }

int Engine::threads() const { return state_->threads.count(); }

const Graph& Engine::graph() const { return state_->program->graph(); }

std::vector<Tensor> Engine::run(const Feeds& feeds, const std::vector<std::string>& outputs) const {
  const std::shared_ptr<Profiler> profiler = state_->recorder.profiler();
  if (!profiler) return state_->run(feeds, outputs, nullptr);

  RunRecord record;
  const Tick start = now();
  std::vector<Tensor> results = state_->run(feeds, outputs, &record);
  record.start = start;
  record.end = now();
  profiler->add_run(std::move(record));
  return results;
}

std::shared_ptr<Profiler> Engine::start_profiling() { return state_->recorder.start(); }

std::string Engine::end_profiling() { return state_->recorder.finish(); }

}  // namespace pellucid
