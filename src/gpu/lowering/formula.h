#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "gpu/lowering/lowering.h"

namespace pellucid::gpu {

/// Elementwise operations that become one launch. It plans nothing before emit(), so a lowering may
/// still give up.
class Formula {
 public:
  /// Names an input or a result.
  using Term = uint8_t;
  /// What the output holds before the launch.
  struct Earlier {};
  /// A vector that runs along the output's second axis.
  struct PerChannel {
    std::string_view value;
  };
  /// One of those, a value of the graph, or a constant made while planning.
  using Source = std::variant<Earlier, PerChannel, std::string_view, Tensor>;

  explicit Formula(const Target& target) : target_(target) {}

  /// It must broadcast to the output.
  Term input(Source source);
  Term per_channel(std::string_view value) { return input(PerChannel{value}); }
  Term apply(Instruction instruction);
  /// Has the nodes that follow find `term` under this name.
  void name(std::string_view value, Term term) { terms_[value] = term; }
  /// False for a node that it cannot compute, after which the formula is of no use.
  bool add(const Node& node);

  /// Whether one launch can do it all.
  bool fits(int output_rank) const;
  /// Writes the last result to `output`, which is row-major.
  void emit(const Operand& output) const;

 private:
  Term term_of(std::string_view value);
  std::optional<Term> translate(const Node& node);

  const Target& target_;
  std::vector<Source> sources_;
  std::vector<Instruction> instructions_;
  std::unordered_map<std::string_view, Term> terms_;
};

}  // namespace pellucid::gpu
