#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "session/value.h"

namespace pellucid {

class Engine;

/// Inputs and outputs that stay attached from one run to the next. Binding a name again replaces
/// what it had. A mistake throws kInvalidArgument. One thread uses a binding at a time.
class IoBinding {
 public:
  using Values = std::map<std::string, Value>;

  /// Takes only the names of the engine's inputs, and may outlive it.
  explicit IoBinding(const Engine& engine);

  /// Each run reads that memory as it then is.
  void bind_input(const std::string& name, Value value);
  /// Each run gives the output new memory there.
  void bind_output(const std::string& name, Location location);
  /// Each run writes the output into `target`, whose type and shape it must have. That may be the
  /// memory of an input: a cache that is bound as both past and present is appended to in place.
  void bind_output(const std::string& name, Value target);

  void clear_inputs() { inputs_.clear(); }
  void clear_outputs() { outputs_.clear(); }

  /// Waits for all work on the devices of the bound values.
  void synchronize_devices() const;

  /// A run that fails leaves the other outputs as they were, but may have written to targets.
  void run(const Engine& engine) { keep(compute(engine)); }
  /// The halves of run(), for a caller that computes with a copy of the binding. The first writes
  /// the targets and returns the other outputs.
  Values compute(const Engine& engine) const;
  void keep(const Values& results);

  /// In the order of binding.
  std::vector<std::string> output_names() const;
  /// The targets and the last run's other outputs, in the order of binding.
  std::vector<Value> outputs() const;

 private:
  struct Output {
    std::string name;
    Location location;
    bool is_target = false;
    /// The target, or else the last run's result.
    std::optional<Value> value;
  };

  void bind(Output output);

  std::vector<std::string> input_names_;
  Values inputs_;
  std::vector<Output> outputs_;
};

}  // namespace pellucid
