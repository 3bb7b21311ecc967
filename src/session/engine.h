#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/session.h"

namespace pellucid {

class FloatMode;
class JobQueue;
class Profiler;
class Program;
struct Additions;
struct Graph;
struct Model;
struct PassReport;
enum class Arenas;
namespace gpu {
class Device;
}

/// "0.1.0".
std::string_view version();

/// A part of loading a model: "read", "inline and check", a pass's name, "other optimizing" (shape
/// inference between the passes), "cache", "save" or "prepare".
struct LoadStage {
  std::string name;
  int64_t nanoseconds = 0;
};

/// The values of a run that lie on the session's device. See gpu/device/tensors.h.
struct OnDevice {
  std::vector<std::string> inputs;
  /// By position among the results. Strings and containers stay on the host.
  std::vector<bool> outputs;
};

/// The mode in which a session with these options runs.
FloatMode float_mode_of(const SessionOptions& options);

/// What stands behind a public Session: reads, optimizes and runs a model, and checks the caller's
/// arguments. The project's own tools use it directly, for what the public interface leaves out.
class Engine {
 public:
  Engine(const std::string& path, const SessionOptions& options);
  Engine(std::span<const std::byte> model, const SessionOptions& options);
  Engine(const std::string& path, const SessionOptions& options, const Additions& additions);
  Engine(std::span<const std::byte> model, const SessionOptions& options,
         const Additions& additions);
  Engine(Model model, const SessionOptions& options);
  /// Writes the trace if profiling is still on.
  ~Engine();

  const std::vector<ValueInfo>& inputs() const;
  /// Inputs that have a default in the model.
  const std::vector<ValueInfo>& optional_inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  int threads() const;
  /// Null on the CPU.
  gpu::Device* device() const;
  /// The graph that runs: the model's, optimized.
  const Graph& graph() const;
  const Program& program() const;
  /// A copy of the model after flatten() and with the options' dimensions fixed.
  Model source_model() const;
  /// That copy, and graph() for good, keep the weights in memory a second time, beside their packed
  /// forms. This and Program::structure() do not: they have placeholders for large weights.
  const Model& source_structure() const;
  /// In order. They add up to the time of loading.
  const std::vector<LoadStage>& load_stages() const;
  const std::vector<PassReport>& pass_reports() const;

  /// See Session::run(), and Program::run() for `targets`.
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& outputs = {},
                          const OnDevice& on_device = {},
                          std::span<const Tensor* const> targets = {}) const;
  /// The same from the source graph on the reference kernels.
  std::vector<Tensor> run_reference(const Feeds& feeds,
                                    const std::vector<std::string>& outputs = {}) const;
  /// For asynchronous runs.
  const JobQueue& background() const;
  /// Gives the working memory that no run is using back to the system.
  void release_arenas(Arenas arenas) const;

  /// Records the runs from now on into the returned profiler, which also holds the loading phases.
  /// No file is involved.
  std::shared_ptr<Profiler> start_profiling();
  /// See Session::start_profiling().
  void start_trace();
  /// See Session::end_profiling().
  std::string end_profiling();
  /// The moment from which the trace counts, in nanoseconds since 1970; 0 while profiling is off.
  int64_t profiling_start_time() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pellucid
