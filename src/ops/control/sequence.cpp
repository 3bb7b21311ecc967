// Operators on sequences. A sequence shares the elements of its items, so only cutting and joining
// copy any.

#include "ops/control/sequence.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/system/memory_budget.h"
#include "core/tensor/containers.h"
#include "ops/control/pieces.h"
#include "ops/schema/families.h"
#include "ops/shapes/container_facts.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

constexpr ElementType kSequence = ElementType::kSequence;
constexpr TypeSet kSequences = kSetOf<kSequence>;
constexpr TypeSet kItemTypes = kTensorTypes | kSetOf<ElementType::kMap>;
/// Even without elements, more parts than this would fill any memory.
constexpr int64_t kMostParts = int64_t{1} << 31;

void check_position(const Fact* position) {
  if (position == nullptr) return;
  require_type(*position, kIndexTypes, "the position");
  require_one_element(*position, "the position");
}

/// Negative positions count from the end. `last` is the greatest that is allowed.
size_t position_in(std::span<const Tensor> items, const Tensor& position, int64_t last) {
  const int64_t given = to_integers(position).front();
  const int64_t count = std::ssize(items);
  if (given < -count || given > last) {
    fail(ErrorKind::kRuntime, "position {} is outside a sequence of length {}", given, count);
  }
  return given < 0 ? given + count : given;
}

void infer_empty(const Node& node, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  const int64_t type = node.attributes.integer("dtype", static_cast<int>(ElementType::kFloat32));
  if (!is_element_type(type)) fail(ErrorKind::kInvalidGraph, "'dtype' {} is not a type", type);
  outputs[0] = empty_container(kSequence, static_cast<ElementType>(type));
}

void infer_construct(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  Fact item = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) item = either(item, inputs[i], "the items have");
  outputs[0] = Fact::container(kSequence, item);
}

void run_construct(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<Tensor> items(inputs.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = inputs[i];
  outputs[0] = Tensor::sequence(std::move(items));
}

void infer_insert(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kItemTypes, "the item");
  check_position(inputs.find(2));
  outputs[0] = inputs[0].item
                   ? either(inputs[0], Fact::container(kSequence, inputs[1]), "the items have")
                   : Fact::container(kSequence, types_of(inputs[1]));
}

void run_insert(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const Tensor> items = inputs[0].items();
  if (!items.empty() && items.front().type() != inputs[1].type()) {
    fail(ErrorKind::kRuntime, "the items have different types: {} and {}",
         name_of(items.front().type()), name_of(inputs[1].type()));
  }
  const size_t at =
      inputs.find(2) != nullptr ? position_in(items, inputs[2], std::ssize(items)) : items.size();
  if (at == items.size()) {
    outputs[0] = appended(inputs[0], inputs[1]);
    return;
  }
  std::vector<Tensor> longer(items.begin(), items.end());
  longer.insert(longer.begin() + at, inputs[1]);
  outputs[0] = Tensor::sequence(std::move(longer));
}

void infer_erase(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  check_position(inputs.find(1));
  outputs[0] = form_of(inputs[0]);
}

void run_erase(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const Tensor> items = inputs[0].items();
  if (items.empty()) fail(ErrorKind::kRuntime, "the sequence is empty");
  const int64_t last = std::ssize(items) - 1;
  const size_t at = inputs.find(1) != nullptr ? position_in(items, inputs[1], last) : last;
  std::vector<Tensor> shorter(items.begin(), items.end());
  shorter.erase(shorter.begin() + at);
  outputs[0] = Tensor::sequence(std::move(shorter));
}

void infer_at(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  check_position(inputs.find(1));
  outputs[0] = item_of(inputs[0]);
}

void run_at(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const Tensor> items = inputs[0].items();
  outputs[0] = items[position_in(items, inputs[1], std::ssize(items) - 1)];
}

void infer_length(const Node& /*node*/, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  outputs[0] = Fact::of(ElementType::kInt64, {});
}

void run_length(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  outputs[0].values<int64_t>()[0] = std::ssize(inputs[0].items());
}

int split_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

/// The size that every part has along an axis of size `total`, if that is known.
Dim common_part_size(const Fact* split, Dim total) {
  if (split == nullptr) return 1;
  if (!split->value) return {};
  const std::vector<int64_t> sizes = to_integers(*split->value);
  if (split->rank() == 0) {
    if (sizes[0] < 1) fail(ErrorKind::kRuntime, "'split' must be positive, but is {}", sizes[0]);
    return total.is_number() && total.number() % sizes[0] == 0 ? Dim(sizes[0]) : Dim();
  }
  Dim sum = 0;
  for (const int64_t size : sizes) sum = sum + size;
  if (sum.differs_from(total) || std::ranges::any_of(sizes, [](int64_t n) { return n < 0; })) {
    fail(ErrorKind::kRuntime, "cannot split a size of {} into parts of sizes {}",
         total.is_number() ? std::to_string(total.number()) : "?", to_string(sizes));
  }
  const bool are_equal = !sizes.empty() && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  return are_equal ? Dim(sizes[0]) : Dim();
}

void infer_split(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact* split = inputs.find(1);
  if (split != nullptr) {
    require_type(*split, kIndexTypes, "'split'");
    if (split->dims && split->rank() > 1) require_rank(*split, 1, "'split'");
  }
  Fact item = form_of(inputs[0]);
  if (item.dims) {
    const auto dim = item.dims->begin() + split_axis(node, item.rank());
    *dim = common_part_size(split, *dim);
    if (drops_split_axis(node)) item.dims->erase(dim);
  }
  outputs[0] = Fact::container(kSequence, item);
}

void run_split(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& whole = inputs[0];
  const int axis = split_axis(node, whole.rank());
  const auto sizes = part_sizes(node, InputFacts(inputs), kMostParts);
  if (!sizes) fail(ErrorKind::kRuntime, "shape {} gives too many parts", to_string(whole.shape()));
  const bool drops_axis = drops_split_axis(node);
  std::vector<Tensor> parts;
  parts.reserve(sizes->size());
  int64_t start = 0;
  for (const int64_t size : *sizes) {
    parts.push_back(drops_axis ? piece_at(whole, axis, start) : piece_of(whole, axis, start, size));
    start += size;
  }
  outputs[0] = Tensor::sequence(std::move(parts));
}

void infer_concat(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int64_t axis = node.attributes.required<int64_t>("axis");
  Fact& whole = outputs[0] = item_of(inputs[0]);
  if (whole.type != ElementType::kUndefined) require_type(whole, kTensorTypes, "an item");
  if (!whole.dims) return;
  if (attribute<bool>(node, "new_axis")) {
    whole.dims->insert(whole.dims->begin() + normalize_axis(axis, whole.rank() + 1), Dim());
  } else {
    (*whole.dims)[normalize_axis(axis, whole.rank())] = Dim();
  }
}

void run_concat(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const Tensor> items = inputs[0].items();
  if (items.empty()) fail(ErrorKind::kRuntime, "the sequence is empty");
  const int64_t axis = node.attributes.required<int64_t>("axis");
  const int rank = items.front().rank();
  outputs[0] = attribute<bool>(node, "new_axis") ? stacked(items, normalize_axis(axis, rank + 1))
                                                 : concatenated(items, normalize_axis(axis, rank));
}

}  // namespace

std::optional<std::vector<int64_t>> part_sizes(const Node& node, Inputs<Fact> inputs,
                                               int64_t most) {
  const Fact* split = inputs.find(1);
  if (!inputs[0].dims || (split != nullptr && !split->value)) return std::nullopt;
  if (split != nullptr && split->rank() == 1) {
    return split->value->size() <= most ? std::optional(to_integers(*split->value)) : std::nullopt;
  }
  const Dim total = (*inputs[0].dims)[split_axis(node, inputs[0].rank())];
  const int64_t size = split != nullptr ? to_integers(*split->value).front() : 1;
  if (!total.is_number() || size < 1 || total.number() / size >= most) return std::nullopt;
  count_table(total.number() / size, sizeof(int64_t) + sizeof(Tensor));
  std::vector<int64_t> sizes(total.number() / size, size);
  if (total.number() % size != 0) sizes.push_back(total.number() % size);
  return sizes;
}

std::span<const Operator> sequence_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "SequenceEmpty",
       .since = 11,
       .inputs = {0, 0},
       .attributes = {type_attribute("dtype")},
       .infer = infer_empty,
       .reference = run_construct,
       .makes_outputs = true},
      {.name = "SequenceConstruct",
       .since = 11,
       .inputs = {1, Arity::kAny},
       .types = kItemTypes,
       .infer = infer_construct,
       .reference = run_construct,
       .makes_outputs = true},
      {.name = "SequenceInsert",
       .since = 11,
       .inputs = {2, 3},
       .types = kSequences,
       .infer = infer_insert,
       .reference = run_insert,
       .makes_outputs = true},
      {.name = "SequenceErase",
       .since = 11,
       .inputs = {1, 2},
       .types = kSequences,
       .infer = infer_erase,
       .reference = run_erase,
       .makes_outputs = true},
      {.name = "SequenceAt",
       .since = 11,
       .inputs = {2, 2},
       .types = kSequences,
       .infer = infer_at,
       .reference = run_at,
       .makes_outputs = true},
      {.name = "SequenceLength",
       .since = 11,
       .types = kSequences,
       .infer = infer_length,
       .reference = run_length},
      {.name = "SplitToSequence",
       .since = 11,
       .revisions = {24},
       .inputs = {1, 2},
       .attributes = {{"axis", 0}, {"keepdims", 1}},
       .types = kTensorTypes,
       .infer = infer_split,
       .reference = run_split,
       .makes_outputs = true},
      {.name = "ConcatFromSequence",
       .since = 11,
       .attributes = {{"axis", AttributeType::kInt}, {"new_axis", 0}},
       .types = kSequences,
       .infer = infer_concat,
       .reference = run_concat,
       .makes_outputs = true},
  };
  return kOperators;
}

}  // namespace pellucid
