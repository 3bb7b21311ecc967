#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "pellucid/session.h"

namespace pellucid {

/// A graph's inputs and outputs as its callers see them. Turns their names into positions, and
/// throws kInvalidArgument, saying what the model expects, for anything that does not fit.
class Signature {
 public:
  Signature() = default;
  explicit Signature(const Graph& graph);

  const std::vector<ValueInfo>& required_inputs() const { return required_; }
  const std::vector<ValueInfo>& optional_inputs() const { return optional_; }
  /// What the graph declares, completed by inference.
  const std::vector<ValueInfo>& outputs() const { return outputs_; }

  /// An entry for each of the graph's inputs, which is null where its default applies.
  std::vector<const Tensor*> bind(const Feeds& feeds) const;

  /// Throws unless `source` defines every one of `names`.
  void require_values(const Graph& source, const std::vector<std::string>& names) const;

  /// Nothing if one of `names` is not an output.
  std::optional<std::vector<int>> output_positions(const std::vector<std::string>& names) const;
  std::span<const int> all_output_positions() const { return all_outputs_; }

 private:
  struct Input {
    ValueInfo info;
    bool has_default = false;
  };

  [[noreturn]] void fail_on_names(const Feeds& feeds) const;

  std::vector<Input> inputs_;
  std::vector<ValueInfo> required_;
  std::vector<ValueInfo> optional_;
  std::vector<ValueInfo> outputs_;
  std::vector<int> all_outputs_;
};

}  // namespace pellucid
