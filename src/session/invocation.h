#pragma once

#include <span>
#include <string>
#include <vector>

#include "session/engine.h"
#include "session/value.h"

namespace pellucid {

/// One run on values, wherever they lie. It copies those that are not where the engine, or the
/// caller, needs them.
class Invocation {
 public:
  explicit Invocation(const Engine& engine) : engine_(engine) {}

  /// What the model says of an input. For an unknown name, which run() refuses, it has no type.
  const ValueInfo& declaration(const std::string& name) const;

  /// An empty optional counts as not given.
  void add_input(std::string name, const Value& value);
  /// A tensor on the host, already in the form of its declaration.
  void add_input(std::string name, Tensor tensor);

  const Feeds& feeds() const { return feeds_; }
  /// Whether every input that a run needs has been added.
  bool is_complete() const;

  /// See Session::run(). The results are on the host.
  std::vector<Tensor> run(const std::vector<std::string>& outputs) const;
  /// The same with a location for each result. Strings and containers stay on the host. Where
  /// `targets` has a tensor, the result must have its type and shape, and is written into it.
  std::vector<Value> run(const std::vector<std::string>& outputs,
                         std::span<const Location> locations,
                         std::span<const Value* const> targets = {}) const;

 private:
  bool is_engines_device(Location location) const;

  const Engine& engine_;
  Feeds feeds_;
  std::vector<std::string> inputs_on_device_;
};

}  // namespace pellucid
