// Operators that copy a tensor and write updates into it. Updates are applied in their order.

#include "ops/tensor/scatter.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/indexed_blocks.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

enum class Combination { kReplace, kSum, kProduct, kLargest, kSmallest, kMean };

Combination combination_of(const Node& node) {
  if (node.is("Scatter")) return Combination::kReplace;
  return static_cast<Combination>(
      choice_of(node, "reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

template <const auto& kCombine>
void combine_blocks(const Tensor& updates, const BlockList& blocks, Tensor& target) {
  visit_type(kNumbers + kBools, target.type(), [&]<typename T>(T) {
    const T* from = updates.values<T>().data();
    const std::span<T> to = target.values<T>();
    for (const int64_t number : blocks.numbers) {
      for (T& held : to.subspan(number * blocks.length, blocks.length))
        held = kCombine(held, *from++);
    }
  });
}

/// The mean of each element and its updates. That of integers is rounded down.
void average_blocks(const Tensor& updates, const BlockList& blocks, Tensor& target) {
  __extension__ using WideInteger = __int128;
  visit_type(kNumbers, target.type(), [&]<typename T>(T) {
    using Sum = std::conditional_t<std::is_integral_v<T>, WideInteger, long double>;
    const std::span<T> held = target.values<T>();
    count_table(target.size(), sizeof(Sum) + sizeof(int64_t));
    std::vector<Sum> sums(held.begin(), held.end());
    std::vector<int64_t> counts(target.size() / blocks.length, 1);
    const T* from = updates.values<T>().data();
    for (const int64_t number : blocks.numbers) {
      ++counts[number];
      for (Sum& sum : std::span(sums).subspan(number * blocks.length, blocks.length))
        sum += *from++;
    }
    for (int64_t i = 0; i < target.size(); ++i) {
      const int64_t count = counts[i / blocks.length];
      if (std::is_integral_v<T> && sums[i] < 0) sums[i] -= count - 1;
      held[i] = static_cast<T>(sums[i] / count);
    }
  });
}

/// The inputs are the data, the indices and the updates.
void scatter(const Node& node, Inputs<Tensor> inputs, const BlockList& blocks,
             std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  copy_input(node, inputs, outputs);
  const Combination combination = combination_of(node);
  if (combination == Combination::kReplace) return write_blocks(inputs[2], blocks, y);

  constexpr std::array kCombiners = {combine_blocks<kAdd>, combine_blocks<kMultiply>,
                                     combine_blocks<kMaximum>, combine_blocks<kMinimum>,
                                     average_blocks};
  const bool is_half = kHalfTypes.kSet.contains(y.type());
  Tensor target = is_half ? convert(y, ElementType::kFloat32) : y;
  kCombiners[static_cast<int>(combination) - 1](convert(inputs[2], target.type()), blocks, target);
  if (is_half) convert_into(target, y);
}

/// `dims` is the shape that the updates must have.
void require_updates(const Fact& updates, ElementType type, const std::optional<Dims>& dims) {
  require_type(updates, TypeSet(type),
               fmt::format("for data of type {}, the updates", name_of(type)));
  if (!dims || !updates.dims) return;
  const auto may_be_equal = [](Dim a, Dim b) { return !a.differs_from(b); };
  if (!std::equal(dims->begin(), dims->end(), updates.dims->begin(), updates.dims->end(),
                  may_be_equal)) {
    fail(ErrorKind::kRuntime, "the updates must have shape {}, but have {}", to_string(*dims),
         to_string(*updates.dims));
  }
}

void require_combinable(const Node& node, const Fact& data) {
  if (combination_of(node) == Combination::kMean) {
    require_type(data, kNumbers + kHalfTypes, "for a mean, the data");
  } else if (combination_of(node) != Combination::kReplace) {
    require_type(data, kRunnableTypes, "with a reduction, the data");
  }
}

int scattered_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

void infer_scatter_elements(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& data = inputs[0];
  const Fact& indices = inputs[1];
  require_combinable(node, data);
  require_type(indices, kIndexTypes, "the indices");
  require_updates(inputs[2], data.type, indices.dims);
  same_as_input(node, inputs, outputs);
  if (!data.dims || !indices.dims) return;
  require_rank(indices, data.rank(), "the tensor of indices");
  const int scattered = scattered_axis(node, data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    const Dim wanted = (*indices.dims)[axis];
    const Dim size = (*data.dims)[axis];
    if (axis != scattered && wanted.differs_from(size) && wanted.number() > size.number()) {
      fail(ErrorKind::kRuntime, "indices of shape {} exceed data of shape {} along axis {}",
           to_string(*indices.dims), to_string(*data.dims), axis);
    }
  }
}

void run_scatter_elements(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape& shape = inputs[0].shape();
  const int axis = scattered_axis(node, inputs[0].rank());
  Strides strides = row_major_strides(shape);
  const int64_t axis_stride = std::exchange(strides[axis], 0);

  BlockList elements{to_integers(inputs[1])};
  const int64_t row_length = inputs[1].shape().back();
  Shape row(shape.size() - 1, 0);
  for (auto next = elements.numbers.begin(); next != elements.numbers.end();) {
    const int64_t start = offset_of(row, strides);
    for (int64_t i = 0; i < row_length; ++i, ++next) {
      *next = start + i * strides.back() + checked_position(*next, shape[axis]) * axis_stride;
    }
    next_index(row, inputs[1].shape());
  }
  scatter(node, inputs, elements, outputs);
}

void infer_scatter_nd(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_combinable(node, inputs[0]);
  require_updates(inputs[2], inputs[0].type, dims_at_tuples(inputs[0], inputs[1], 0));
  same_as_input(node, inputs, outputs);
}

void run_scatter_nd(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  scatter(node, inputs, blocks_at_tuples(inputs[0].shape(), inputs[1], 0), outputs);
}

int64_t scatter_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  return combination_of(node) == Combination::kReplace ? 0 : size_of(inputs[2]);
}

// TensorScatter: the inputs are a cache, the updates, and where each batch entry's updates start.

bool is_circular(const Node& node) { return choice_of(node, "mode", {"linear", "circular"}) == 1; }

int sequence_axis(const Node& node, int rank) {
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), rank);
  if (axis == 0) fail(ErrorKind::kRuntime, "'axis' cannot be the batch axis");
  return axis;
}

void infer_tensor_scatter(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& cache = inputs[0];
  const Fact& updates = inputs[1];
  is_circular(node);
  std::optional<Dims> dims = cache.dims;
  if (dims && updates.dims) {
    const int axis = sequence_axis(node, cache.rank());
    require_rank(updates, cache.rank(), "the tensor of updates");
    const Dim length = (*updates.dims)[axis];
    const Dim room = std::exchange((*dims)[axis], length);
    if (length.differs_from(room) && length.number() > room.number()) {
      fail(ErrorKind::kRuntime, "{} updates exceed a cache of {}", length.number(), room.number());
    }
  }
  require_updates(updates, cache.type, dims);
  if (const Fact* starts = inputs.find(2)) {
    require_type(*starts, kIndexTypes, "write_indices");
    require_rank(*starts, 1, "write_indices");
    require_least_rank(cache, 2, "the cache");
    if (starts->dims && dims) {
      merge_dims(dims->front(), starts->dims->front(), "the batch size and that of write_indices");
    }
  }
  same_as_input(node, inputs, outputs);
}

void run_tensor_scatter(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape& shape = inputs[0].shape();
  const CacheUpdate update(node, shape, inputs[1].shape());
  const Shape starts = inputs.find(2) != nullptr ? to_integers(inputs[2]) : Shape(shape[0], 0);

  BlockList blocks{.length = update.inner};
  blocks.numbers.reserve(update.outer * update.length);
  for (int64_t row = 0; row < update.outer; ++row) {
    const int64_t first = update.first_place(starts[row / (update.outer / shape[0])]);
    for (int64_t i = 0; i < update.length; ++i) {
      blocks.numbers.push_back(row * update.room + (first + i) % update.room);
    }
  }
  copy_input(node, inputs, outputs);
  write_blocks(inputs[1], blocks, outputs[0]);
}

Operator scattering(std::string_view name, int since, ShapeRule infer, ReferenceKernel reference) {
  return {.name = name,
          .since = since,
          .inputs = {3, 3},
          .types = kTensorTypes,
          .infer = infer,
          .reference = reference,
          .flops = scatter_flops};
}

}  // namespace

CacheUpdate::CacheUpdate(const Node& node, const Shape& cache, const Shape& updates)
    : wraps(is_circular(node)) {
  const int axis = sequence_axis(node, static_cast<int>(cache.size()));
  const auto [before, along, after] = around_axis(cache, axis);
  outer = before;
  room = along;
  inner = after;
  length = updates[axis];
}

int64_t CacheUpdate::first_place(int64_t index) const {
  if (!wraps && (index < 0 || index > room - length)) {
    fail(ErrorKind::kInvalidArgument, "{} updates from index {} do not fit a cache of {}", length,
         index, room);
  }
  return (index % room + room) % room;
}

std::span<const Operator> scatter_operators() {
  static const std::vector<Operator> kOperators = {
      scattering("Scatter", 9, infer_scatter_elements, run_scatter_elements)
          .revised_in({11})
          .with({{"axis", 0}}),
      scattering("ScatterElements", 11, infer_scatter_elements, run_scatter_elements)
          .revised_in({13, 16, 18, 29})
          .with({{"axis", 0}, AttributeSchema("reduction", "none").since(16)}),
      scattering("ScatterND", 11, infer_scatter_nd, run_scatter_nd)
          .revised_in({13, 16, 18, 29})
          .with({AttributeSchema("reduction", "none").since(16)}),
      {.name = "TensorScatter",
       .since = 24,
       .inputs = {2, 3},
       .attributes = {{"axis", -2}, {"mode", "linear"}},
       .traits = Trait::kKeepsHalves,  // A widened cache could not be appended to in place.
       .types = kTensorTypes,
       .infer = infer_tensor_scatter,
       .reference = run_tensor_scatter},
  };
  return kOperators;
}

}  // namespace pellucid
