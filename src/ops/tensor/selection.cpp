// Operators that select elements by their values, by a mask or by tuples of indices.

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/indexed_blocks.h"
#include "ops/tensor/movement.h"
#include "ops/tensor/ranking.h"

namespace pellucid {
namespace {

int axis_of(const Node& node, int rank) {
  const bool flattens = (node.is("Compress") || node.is("Unique")) && !node.attributes.has("axis");
  return flattens ? 0 : normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

/// A size that an input of one element gives.
Dim size_from(const Fact& input, std::string_view what) {
  require_one_element(input, what);
  const Dim size = input.value      ? to_integers(*input.value)[0]
                   : input.elements ? input.elements->front()
                                    : Dim();
  if (size.is_number() && size.number() < 0) {
    fail(ErrorKind::kRuntime, "{} cannot be negative, but is {}", what, size.number());
  }
  return size;
}

Dim top_count(const Node& node, Inputs<Fact> inputs) {
  constexpr int kCountIsInputSince = 10;
  const Fact* count = inputs.find(1);
  if ((count != nullptr) != (node.opset >= kCountIsInputSince)) {
    fail(ErrorKind::kInvalidGraph, "k is an attribute before opset 10, and an input from then on");
  }
  if (count == nullptr) {
    return size_from(Fact::of(Tensor::of<int64_t>({}, {node.attributes.required<int64_t>("k")})),
                     "k");
  }
  require_type(*count, kIndexTypes, "k");
  return size_from(*count, "k");
}

void infer_top_k(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Dim count = top_count(node, inputs);
  std::optional<Dims> dims = inputs[0].dims;
  if (dims) {
    Dim& size = (*dims)[axis_of(node, inputs[0].rank())];
    if (count.differs_from(size) && count.number() > size.number()) {
      fail(ErrorKind::kRuntime, "k of {} exceeds an axis of size {}", count.number(),
           size.number());
    }
    size = count;
  }
  outputs[0] = {.type = inputs[0].type, .dims = dims};
  outputs[1] = {.type = ElementType::kInt64, .dims = dims};
}

/// Sorts the results whatever `sorted` says, which leaves their order open.
void run_top_k(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const int axis = axis_of(node, x.rank());
  const auto [outer, size, inner] = around_axis(x.shape(), axis);
  const int64_t count = outputs[0].shape()[axis];
  std::vector<uint64_t> keys = order_keys(x);
  if (attribute<bool>(node, "largest")) {
    for (uint64_t& key : keys) key = ~key;
  }
  SmallestKeys smallest(count);
  BlockList elements{std::vector<int64_t>(outputs[0].size())};
  const std::span<int64_t> positions = outputs[1].values<int64_t>();
  for (int64_t line = 0; line < outer * inner; ++line) {
    const int64_t from = line / inner * size * inner + line % inner;
    int64_t to = line / inner * count * inner + line % inner;
    for (const SmallestKeys::Entry& entry : smallest.of(&keys[from], size, inner)) {
      positions[to] = entry.position;
      elements.numbers[to] = from + entry.position * inner;
      to += inner;
    }
  }
  read_blocks(x, elements, outputs[0]);
}

// Unique and Compress keep some slices along an axis, or without one, some elements.

std::optional<Dims> dims_with_slices(const Node& node, const Fact& x, Dim count) {
  if (!node.attributes.has("axis")) return Dims{count};
  std::optional<Dims> dims = x.dims;
  if (dims) (*dims)[axis_of(node, x.rank())] = count;
  return dims;
}

Tensor flattened_without_axis(const Node& node, const Tensor& x) {
  return node.attributes.has("axis") ? x : x.reshaped({x.size()});
}

void infer_unique(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  std::ranges::fill(outputs, Fact{.type = ElementType::kInt64, .dims = Dims(1)});
  outputs[0] = {.type = x.type, .dims = dims_with_slices(node, x, Dim())};
  if (outputs.size() > 2 && x.dims) {
    outputs[2].dims =
        Dims{node.attributes.has("axis") ? (*x.dims)[axis_of(node, x.rank())] : product(*x.dims)};
  }
}

void run_unique(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor x = flattened_without_axis(node, inputs[0]);
  const int axis = axis_of(node, x.rank());
  const auto [outer, size, inner] = around_axis(x.shape(), axis);
  Tensor rows(x.type(), {size, outer, inner});
  copy_strided(x, 0, rows.shape(), Strides{inner, size * inner, 1}, rows);
  const DistinctRows distinct =
      distinct_rows(order_keys(rows), size, attribute<bool>(node, "sorted"));

  Shape shape = x.shape();
  shape[axis] = std::ssize(distinct.firsts);
  outputs[0] = Tensor(x.type(), shape);
  read_blocks(x, slices_at(x.shape(), axis, distinct.firsts), outputs[0]);
  const std::array lists = {&distinct.firsts, &distinct.inverse, &distinct.counts};
  for (size_t i = 1; i < outputs.size(); ++i) {
    outputs[i] = Tensor::of({std::ssize(*lists[i - 1])}, *lists[i - 1]);
  }
}

void infer_compress(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& condition = inputs[1];
  require_type(condition, kBools, "the condition");
  require_rank(condition, 1, "the condition");
  Dim count;
  if (condition.value) count = std::ranges::count(condition.value->values<bool>(), true);
  outputs[0] = {.type = inputs[0].type, .dims = dims_with_slices(node, inputs[0], count)};
}

void run_compress(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor x = flattened_without_axis(node, inputs[0]);
  const int axis = axis_of(node, x.rank());
  const std::span<const bool> condition = inputs[1].values<bool>();
  std::vector<int64_t> positions;
  positions.reserve(outputs[0].shape()[axis]);
  for (int64_t i = 0; i < std::ssize(condition); ++i) {
    if (condition[i]) positions.push_back(checked_position(i, x.shape()[axis]));
  }
  read_blocks(x, slices_at(x.shape(), axis, positions), outputs[0]);
}

void infer_one_hot(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& values = inputs[2];
  require_type(inputs[1], kNumbers + kHalfTypes, "the depth");
  require_type(values, kTensorTypes, "the values");
  require_rank(values, 1, "the tensor of values");
  if (values.dims && values.dims->front().differs_from(2)) {
    fail(ErrorKind::kRuntime, "the values must be two, off and on, but are {}",
         values.dims->front().number());
  }
  const Dim depth = size_from(inputs[1], "the depth");
  outputs[0] = {.type = values.type, .dims = inputs[0].dims};
  if (std::optional<Dims>& dims = outputs[0].dims) {
    dims->insert(dims->begin() + axis_of(node, inputs[0].rank() + 1), depth);
  }
}

void run_one_hot(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  constexpr int kNegativeIndicesSince = 11;
  Tensor& y = outputs[0];
  const AroundAxis around = around_axis(y.shape(), axis_of(node, y.rank()));
  // A large uint64 becomes negative on the way, and must not count from the end.
  const bool wraps =
      node.opset >= kNegativeIndicesSince && inputs[0].type() != ElementType::kUint64;
  const std::vector<int64_t> indices = to_integers(inputs[0]);
  visit_storage(y.type(), [&]<typename T>(const T&) {
    const T* values = reinterpret_cast<const T*>(inputs[2].data());
    T* to = reinterpret_cast<T*>(y.data());
    std::fill_n(to, y.size(), values[0]);
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      const int64_t position = indices[i] + (wraps && indices[i] < 0 ? around.size : 0);
      if (position < 0 || position >= around.size) continue;
      to[(i / around.inner * around.size + position) * around.inner + i % around.inner] = values[1];
    }
  });
}

/// The other of the first two axes is that of time.
int batch_axis_of(const Node& node) {
  const int64_t batch = attribute<int64_t>(node, "batch_axis");
  const int64_t time = attribute<int64_t>(node, "time_axis");
  if (std::min(batch, time) != 0 || std::max(batch, time) != 1) {
    fail(ErrorKind::kInvalidGraph,
         "of 'batch_axis' and 'time_axis' one must be 0 and one 1, but they are {} and {}", batch,
         time);
  }
  return static_cast<int>(batch);
}

void infer_reverse_sequence(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int batch_axis = batch_axis_of(node);
  require_least_rank(inputs[0], 2, "the input");
  require_type(inputs[1], kIndexTypes, "sequence_lens");
  require_rank(inputs[1], 1, "sequence_lens");
  if (inputs[0].dims && inputs[1].dims) {
    merge_dims((*inputs[0].dims)[batch_axis], inputs[1].dims->front(),
               "the batch size and that of sequence_lens");
  }
  same_as_input(node, inputs, outputs);
}

void run_reverse_sequence(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape& shape = inputs[0].shape();
  const int batch_axis = batch_axis_of(node);
  const int64_t steps = shape[1 - batch_axis];
  const int64_t batch_stride = batch_axis == 0 ? shape[1] : 1;
  const int64_t time_stride = batch_axis == 0 ? 1 : shape[1];
  BlockList blocks{std::vector<int64_t>(shape[0] * shape[1]), around_axis(shape, 1).inner};
  int64_t first = 0;
  for (const int64_t length : to_integers(inputs[1])) {
    if (length < 0 || length > steps) {
      fail(ErrorKind::kInvalidArgument, "length {} is out of range for {} steps", length, steps);
    }
    for (int64_t step = 0; step < steps; ++step) {
      blocks.numbers[first + step * time_stride] =
          first + (step < length ? length - 1 - step : step) * time_stride;
    }
    first += batch_stride;
  }
  read_blocks(inputs[0], blocks, outputs[0]);
}

void infer_gather_nd(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int64_t batch_rank = attribute<int64_t>(node, "batch_dims");
  outputs[0] = {.type = inputs[0].type, .dims = dims_at_tuples(inputs[0], inputs[1], batch_rank)};
}

void run_gather_nd(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto batch_rank = static_cast<int>(attribute<int64_t>(node, "batch_dims"));
  read_blocks(inputs[0], blocks_at_tuples(inputs[0].shape(), inputs[1], batch_rank), outputs[0]);
}

}  // namespace

std::span<const Operator> selection_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "TopK",
       .revisions = {10, 11, 24},
       .inputs = {1, 2},
       .outputs = {2, 2},
       .attributes = {{"axis", -1},
                      AttributeSchema("k", AttributeType::kInt).before(10),
                      AttributeSchema("largest", 1).since(11),
                      AttributeSchema("sorted", 1).since(11)},
       .traits = Trait::kSeesTies,
       .types = kNumbers + kHalfTypes,
       .infer = infer_top_k,
       .reference = run_top_k,
       .flops = per_input_element},
      {.name = "Unique",
       .since = 11,
       .revisions = {28},
       .outputs = {1, 4},
       .attributes = {{"axis", AttributeType::kInt}, {"sorted", 1}},
       .traits = Trait::kSeesTies,
       .types = kStrings | kRunnableTypes,
       .infer = infer_unique,
       .reference = run_unique,
       .makes_outputs = true},
      {.name = "Compress",
       .since = 9,
       .revisions = {11, 28},
       .inputs = {2, 2},
       .attributes = {{"axis", AttributeType::kInt}},
       .types = kTensorTypes,
       .infer = infer_compress,
       .reference = run_compress},
      {.name = "OneHot",
       .since = 9,
       .revisions = {11, 28},
       .inputs = {3, 3},
       .attributes = {{"axis", -1}},
       .types = kNumbers + kHalfTypes,
       .infer = infer_one_hot,
       .reference = run_one_hot},
      {.name = "ReverseSequence",
       .since = 10,
       .revisions = {28},
       .inputs = {2, 2},
       .attributes = {{"batch_axis", 1}, {"time_axis", 0}},
       .types = kTensorTypes,
       .infer = infer_reverse_sequence,
       .reference = run_reverse_sequence},
      {.name = "GatherND",
       .since = 11,
       .revisions = {12, 13, 29},
       .inputs = {2, 2},
       .attributes = {AttributeSchema("batch_dims", 0).since(12)},
       .types = kTensorTypes,
       .infer = infer_gather_nd,
       .reference = run_gather_nd},
  };
  return kOperators;
}

}  // namespace pellucid
