#pragma once

#include <limits>
#include <string>
#include <vector>

#include "c_api/custom/custom_op.h"
#include "ops/schema/operator.h"

namespace pellucid::c_api {

/// What an OrtCustomOp takes and gives. Several may share a name, for other types or opsets.
class Overload {
 public:
  explicit Overload(const OrtCustomOp& op);

  const OrtCustomOp& op() const { return *op_; }
  int first_opset() const { return first_opset_; }

  /// Why it does not fit, or "". An input of unknown type fits.
  std::string objection_to(const Node& node, Inputs<Fact> inputs) const;
  // These are for a node that fits.

  /// kUndefined if it is left open.
  ElementType output_type(size_t index) const { return outputs_.at(index).type; }
  /// The type of the last input that may have any, which such an output most likely has too.
  ElementType open_input_type(Inputs<Fact> inputs) const;
  bool is_optional_output(size_t index) const;

 private:
  struct Formal {
    ElementType type = ElementType::kUndefined;
    Presence presence = Presence::kRequired;
  };
  struct Formals {
    std::vector<Formal> listed;
    /// How many the last stands for at least, and whether those have one type, if it is variadic.
    size_t least_variadic = 1;
    bool are_alike = true;

    bool is_variadic() const {
      return !listed.empty() && listed.back().presence == Presence::kVariadic;
    }
    const Formal& at(size_t index) const { return listed.at(std::min(index, listed.size() - 1)); }
    std::string objection_to(const std::vector<std::string>& names, std::string_view role) const;
  };

  const OrtCustomOp* op_;
  Formals inputs_;
  Formals outputs_;
  int first_opset_ = 1;
  int last_opset_ = std::numeric_limits<int>::max();
};

}  // namespace pellucid::c_api
