// Reductions over a set of axes, and the position of an extreme along one.

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "ops/arguments.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

std::optional<std::vector<int64_t>> listed_axes(const Node& node, Inputs<Fact> inputs) {
  return integer_list(node, inputs, "axes", 1, node.is("ReduceSum") ? 13 : 18);
}

/// `axes` are ascending.
Dims reduce_dims(const Node& node, const Dims& dims, std::span<const int> axes) {
  const bool keeps = node.attributes.flag("keepdims", true);
  Dims result;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!std::ranges::binary_search(axes, static_cast<int>(axis))) {
      result.push_back(dims[axis]);
    } else if (keeps) {
      result.emplace_back(1);
    }
  }
  return result;
}

void infer_reduction(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  outputs[0] = {.type = x.type};
  const std::optional<std::vector<int>> axes = reduced_axes(node, inputs);
  if (!x.dims) return;
  if (axes) {
    outputs[0].dims = reduce_dims(node, *x.dims, *axes);
  } else if (node.attributes.flag("keepdims", true)) {
    outputs[0].dims = Dims(x.rank());
  }
}

/// Where the elements of the input go, row by row of its last axis.
struct Destinations {
  /// The output to which each row's first element goes.
  std::vector<int64_t> rows;
  int64_t row_length = 1;
  /// 0 when the last axis is reduced, otherwise 1.
  int64_t step = 0;
};

Destinations destinations_of(const Node& node, Inputs<Tensor> inputs) {
  if (inputs[0].size() == 0) return {};
  const Shape& shape = inputs[0].shape();
  if (shape.empty()) return {.rows = {0}};
  const std::vector<int> axes = reduced_axes(node, InputFacts(inputs)).value();
  Shape kept = shape;
  for (const int axis : axes) kept[axis] = 1;
  const Strides strides = broadcast_strides(kept, shape);

  Destinations result = {.row_length = shape.back(), .step = strides.back()};
  Shape index(shape.size() - 1, 0);
  do {
    result.rows.push_back(offset_of(index, strides));
  } while (next_index(index, shape));
  return result;
}

template <typename T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double,
                                       std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

/// Combines the elements of the input into accumulators that start as `identity`.
template <typename T, typename Combine>
Tensor accumulate(const Node& node, Inputs<Tensor> inputs, const Shape& output_shape, T identity,
                  Combine combine) {
  using Wide = Accumulator<T>;
  const Destinations destinations = destinations_of(node, inputs);
  Tensor result(kElementTypeOf<Wide>, output_shape);
  Wide* totals = result.values<Wide>().data();
  std::fill_n(totals, result.size(), identity);
  const T* from = inputs[0].values<T>().data();
  for (const int64_t row : destinations.rows) {
    for (int64_t i = 0; i < destinations.row_length; ++i) {
      Wide& total = totals[row + i * destinations.step];
      total = combine(total, static_cast<Wide>(*from++));
    }
  }
  return result;
}

constexpr auto kSummable = kFloats + kWideIntegers;
constexpr auto kOrdered = kSummable + Types<int8_t, uint8_t, bool>();

// What each reduction gives for no elements.
constexpr auto kZero = []<typename T>(T) { return T{0}; };
constexpr auto kOne = []<typename T>(T) { return T{1}; };
constexpr auto kLeast = []<typename T>(T) { return kBottom<T>; };
constexpr auto kGreatest = []<typename T>(T) { return kTop<T>; };

template <const auto& kTypes, const auto& kIdentity, const auto& kCombine>
void reduce(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  visit_type(kTypes, y.type(), [&](auto type) {
    convert_into(accumulate(node, inputs, y.shape(), kIdentity(type), kCombine), y);
  });
}

/// The mean of no elements is NaN, or 0 for integers.
void reduce_mean(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  if (y.size() == 0) return;
  const int64_t count = inputs[0].size() / y.size();
  visit_type(kSummable, y.type(), [&]<typename T>(T) {
    using Wide = Accumulator<T>;
    Tensor sums = accumulate(node, inputs, y.shape(), T{0}, kAdd);
    if (count > 0 || std::is_floating_point_v<T>) {
      for (Wide& sum : sums.values<Wide>()) sum /= static_cast<Wide>(count);
    }
    convert_into(sums, y);
  });
}

int searched_axis(const Node& node, int rank) {
  return normalize_axis(node.attributes.integer("axis", 0), rank);
}

void infer_arg_extreme(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  outputs[0] = {.type = ElementType::kInt64};
  if (!x.dims) return;
  const int axis = searched_axis(node, x.rank());
  if ((*x.dims)[axis].same_as(0)) {
    fail(ErrorKind::kRuntime, "axis {} of shape {} is empty, so it has no extreme", axis,
         to_string(*x.dims));
  }
  outputs[0].dims = reduce_dims(node, *x.dims, {&axis, 1});
}

/// NaN counts as the extreme, so that the result points at what ReduceMax or ReduceMin gives.
template <bool kLargest>
void arg_extreme(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const int axis = searched_axis(node, x.rank());
  const int64_t length = x.shape()[axis];
  const int64_t stride = row_major_strides(x.shape())[axis];
  const bool takes_last = node.attributes.flag("select_last_index");
  const std::span<int64_t> positions = outputs[0].values<int64_t>();
  visit_type(kNumbers, x.type(), [&]<typename T>(T) {
    const auto beats = [](T a, T b) {
      return !is_nan(b) && (is_nan(a) || (kLargest ? b < a : a < b));
    };
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      const T* line = x.values<T>().data() + i / stride * length * stride + i % stride;
      int64_t best = 0;
      for (int64_t k = 1; k < length; ++k) {
        const T held = line[best * stride];
        const T next = line[k * stride];
        if (takes_last ? !beats(held, next) : beats(next, held)) best = k;
      }
      positions[i] = best;
    }
  });
}

constexpr Operator reduction(std::string_view name, TypeSet types, ReferenceKernel reference,
                             ShapeRule infer = infer_reduction, Arity inputs = {1, 2}) {
  return {.name = name,
          .inputs = inputs,
          .types = types | kHalves,
          .infer = infer,
          .reference = reference,
          .flops = per_input_element,
          .widens_halves = true};
}

constexpr std::array kOperators = {
    reduction("ReduceMean", kSummable, reduce_mean),
    reduction("ReduceSum", kSummable, reduce<kSummable, kZero, kAdd>),
    reduction("ReduceProd", kSummable, reduce<kSummable, kOne, kMultiply>),
    reduction("ReduceMax", kOrdered, reduce<kOrdered, kLeast, kMaximum>),
    reduction("ReduceMin", kOrdered, reduce<kOrdered, kGreatest, kMinimum>),
    reduction("ArgMax", kNumbers, arg_extreme<true>, infer_arg_extreme, {1, 1}),
    reduction("ArgMin", kNumbers, arg_extreme<false>, infer_arg_extreme, {1, 1}),
};

}  // namespace

std::optional<std::vector<int>> reduced_axes(const Node& node, Inputs<Fact> inputs) {
  const std::optional<std::vector<int64_t>> listed = listed_axes(node, inputs);
  if (!listed || !inputs[0].dims) return std::nullopt;
  const int rank = inputs[0].rank();
  const bool all = listed->empty() && !node.attributes.flag("noop_with_empty_axes");
  std::vector<bool> is_reduced(rank, all);
  for (const int64_t axis : *listed) is_reduced[normalize_axis(axis, rank)] = true;
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis]) axes.push_back(axis);
  }
  return axes;
}

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace pellucid
