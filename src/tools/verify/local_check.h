#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "profile/arithmetic.h"
#include "tools/verify/bounds/estimate.h"
#include "tools/verify/fault.h"
#include "tools/verify/graph_values.h"

namespace pellucid {

/// What a kernel or a rewritten graph made of some of a graph's values.
struct Witness {
  /// The cause and culprit for a fault.
  Fault accused;
  /// Relative to the size of each element's terms.
  double tolerance = 0;
  /// By place, as NodeWatcher gives it, followed by name.
  Values values;
  /// Float32 forms of half values, under the same keys.
  Values widened;
  /// These may have been changed under their names, so they count only where they are equal.
  Values constants;
  /// Whether an intermediate value may differ if what is computed from it is the same.
  bool may_reuse_names = false;
  /// What the float factors of products may have been rounded to.
  Arithmetic arithmetic = Arithmetic::kFloat32;
};

/// Runs graphs on the reference evaluator, with a bound on each element's rounding error. Holds
/// each value that a witness has to that bound, and then goes on from the witness's value. So
/// neither errors nor bounds add up.
class LocalCheck {
 public:
  /// Returns the graph's outputs. Later calls may go on from them, under the same names.
  std::vector<Tensor> run(const Graph& graph, const Feeds& feeds, const Witness& witness);

  /// The first.
  const std::optional<Fault>& fault() const { return fault_; }
  /// Among the values of the last run that agree, without steps to a neighbouring half or quantized
  /// value.
  double largest_error() const { return largest_error_; }

 private:
  /// A value as it would be, had the culprit of `fault` not rounded a result that is exact.
  struct Doubt {
    Tensor restored;
    Fault fault;
  };
  struct Visit {
    const Node& node;
    std::span<const Tensor* const> inputs;
    std::span<Tensor> outputs;
    const std::string& place;
  };

  void visit(const Visit& at);
  void follow_doubts(const Visit& at);
  bool is_witnessed_as_it_is(const Visit& at) const;
  bool may_be_widened(const Tensor& value) const;
  Estimate read(const Visit& at, size_t index) const;
  void judge(const Visit& at, size_t index, Estimate estimate, const Fault* suspicion);
  void accuse(const Fault& fault);

  const Graph* graph_ = nullptr;
  const Witness* witness_ = nullptr;
  /// Of the values that are not simply certain.
  std::unordered_map<std::string, Estimate> estimates_;
  /// Values that differ or depend on one that does, where the witness may reuse names.
  std::unordered_map<std::string, Fault> suspects_;
  std::unordered_map<std::string, Doubt> doubts_;
  std::optional<Fault> fault_;
  double largest_error_ = 0;
};

}  // namespace pellucid
