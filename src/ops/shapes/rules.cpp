#include "ops/shapes/rules.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"

namespace pellucid {

void require_type(const Fact& fact, TypeSet allowed, std::string_view what) {
  if (!allowed.contains(fact.type)) {
    fail(ErrorKind::kInvalidGraph, "{} cannot be of type {}", what, name_of(fact.type));
  }
}

void require_same_type(Inputs<Fact> inputs, size_t first, size_t count) {
  const Fact* previous = nullptr;
  for (size_t i = first; i < std::min(inputs.size(), first + count); ++i) {
    const Fact* input = inputs.find(i);
    if (input == nullptr) continue;
    if (previous != nullptr && input->type != previous->type) {
      fail(ErrorKind::kInvalidGraph, "the inputs must have one type, but are {} and {}",
           name_of(previous->type), name_of(input->type));
    }
    previous = input;
  }
}

void require_all_present(Inputs<Fact> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) == nullptr) fail(ErrorKind::kInvalidGraph, "input {} is missing", i);
  }
}

int choice_of(const Node& node, std::string_view name,
              std::initializer_list<std::string_view> choices) {
  const std::string text = attribute<std::string>(node, name);
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' has the unknown value '{}'", name, text);
  }
  return static_cast<int>(found - choices.begin());
}

void require_rank(const Fact& fact, int rank, std::string_view what) {
  if (fact.dims && fact.rank() != rank) {
    fail(ErrorKind::kRuntime, "{} must have rank {}, but has shape {}", what, rank,
         to_string(*fact.dims));
  }
}

void require_least_rank(const Fact& fact, int least, std::string_view what) {
  if (fact.dims && fact.rank() < least) {
    fail(ErrorKind::kRuntime, "{} must have rank {} or more, but has shape {}", what, least,
         to_string(*fact.dims));
  }
}

void require_one_element(const Fact& fact, std::string_view what) {
  if (fact.dims && std::ranges::any_of(*fact.dims, [](Dim dim) { return dim.differs_from(1); })) {
    fail(ErrorKind::kRuntime, "{} must be one element, but has shape {}", what,
         to_string(*fact.dims));
  }
}

Dim merge_dims(Dim a, Dim b, std::string_view what) {
  if (a.differs_from(b)) {
    fail(ErrorKind::kRuntime, "{} differ: {} and {}", what, a.number(), b.number());
  }
  return b.is_number() || a.is_unknown() ? b : a;
}

std::vector<int> normalize_axes(std::span<const int64_t> axes, int rank) {
  std::vector<int> result;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (seen[axis]) fail(ErrorKind::kRuntime, "axes {} name axis {} twice", to_string(axes), axis);
    seen[axis] = true;
    result.push_back(axis);
  }
  return result;
}

std::optional<std::vector<int64_t>> integer_list(const Node& node, Inputs<Fact> inputs,
                                                 std::string_view name, size_t index,
                                                 int input_since) {
  const Fact* input = inputs.find(index);
  if (node.opset < input_since) {
    if (input != nullptr) {
      fail(ErrorKind::kInvalidGraph, "'{}' is an attribute, not an input, before opset {}", name,
           input_since);
    }
    return node.attributes.integers(name);
  }
  if (input == nullptr) return std::vector<int64_t>();
  require_type(*input, Types<int32_t, int64_t>(), name);
  if (input->dims && input->rank() > 1) require_rank(*input, 1, name);
  const std::optional<Dims> elements = known_elements(*input);
  return elements ? to_numbers(*elements) : std::nullopt;
}

InputFacts::InputFacts(Inputs<Tensor> inputs) : facts_(inputs.size()), pointers_(inputs.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) == nullptr) continue;
    facts_[i] = Fact::of(inputs[i]);
    pointers_[i] = &facts_[i];
  }
}

void same_as_input(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = inputs[0].type, .dims = inputs[0].dims};
}

int64_t saturating_product(std::initializer_list<int64_t> factors) {
  int64_t result = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(result, factor, &result)) {
      result = std::numeric_limits<int64_t>::max();
    }
  }
  return result;
}

int64_t size_of(const Fact& fact) { return element_count(fact.shape()); }

int64_t per_input_element(const Node& /*node*/, Inputs<Fact> inputs,
                          std::span<const Fact> /*outputs*/) {
  return size_of(inputs[0]);
}

}  // namespace pellucid
