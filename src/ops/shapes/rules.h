#pragma once

// The checks, shape rules and cost rules that many operators share. A check passes while what it
// needs is not yet known. `what` names the value in a message: "the bias".

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

// Wrong types and attributes throw kInvalidGraph.

void require_type(const Fact& fact, TypeSet allowed, std::string_view what);
/// For the inputs in [first, first + count) that are present.
void require_same_type(Inputs<Fact> inputs, size_t first = 0, size_t count = Arity::kAny);
/// For an operator with any number of inputs, none of which may be left out.
void require_all_present(Inputs<Fact> inputs);
/// The index in `choices` of a string attribute, whose default is the first of them.
int choice_of(const Node& node, std::string_view name,
              std::initializer_list<std::string_view> choices);

// Wrong shapes throw kRuntime.

void require_rank(const Fact& fact, int rank, std::string_view what);
void require_least_rank(const Fact& fact, int least, std::string_view what);
/// Any rank will do, as exporters often write a scalar with shape [1].
void require_one_element(const Fact& fact, std::string_view what);
/// The better known of two sizes that must be equal: "<what> differ: 3 and 4".
Dim merge_dims(Dim a, Dim b, std::string_view what);
/// Maps each axis into [0, rank), keeping their order. Throws when one appears twice.
std::vector<int> normalize_axes(std::span<const int64_t> axes, int rank);

/// A list of integers that is the attribute `name` before opset `input_since`, and from then on
/// the input `index`, an int32 or int64 tensor of rank 1 at most. Empty when the node gives none;
/// nothing while the input's value is not known.
std::optional<std::vector<int64_t>> integer_list(const Node& node, Inputs<Fact> inputs,
                                                 std::string_view name, size_t index,
                                                 int input_since);

/// The facts of a kernel's inputs, values included, so that it can read its arguments with the
/// functions that its shape rule uses: `reduced_axes(node, InputFacts(inputs))`.
class InputFacts {
 public:
  explicit InputFacts(Inputs<Tensor> inputs);
  InputFacts(const InputFacts&) = delete;
  InputFacts& operator=(const InputFacts&) = delete;

  operator Inputs<Fact>() const { return Inputs<Fact>(pointers_); }  // NOLINT(*-explicit-*)

 private:
  std::vector<Fact> facts_;
  std::vector<const Fact*> pointers_;
};

/// The shape rule for a first output with the type and shape of the first input.
void same_as_input(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs);

/// The product of `factors`, which stops at the largest int64_t: an estimate must never throw.
int64_t saturating_product(std::initializer_list<int64_t> factors);
/// The number of elements of a concrete fact.
int64_t size_of(const Fact& fact);

/// The cost rule for `kFlops` operations on each element of the first output.
template <int kFlops = 1>
int64_t per_output_element(const Node& /*node*/, Inputs<Fact> /*inputs*/,
                           std::span<const Fact> outputs) {
  return kFlops * size_of(outputs[0]);
}

/// The cost rule for one operation on each element of the first input.
int64_t per_input_element(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs);

}  // namespace pellucid
