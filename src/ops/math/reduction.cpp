// Reductions over a set of axes, and the position of an extreme along one.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction_walk.h"
#include "ops/math/sum_of_powers.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

std::optional<std::vector<int64_t>> listed_axes(const Node& node, Inputs<Fact> inputs) {
  return integer_list(node, inputs, "axes", 1, node.is("ReduceSum") ? 13 : 18);
}

/// `axes` are ascending.
Dims reduce_dims(const Node& node, const Dims& dims, std::span<const int> axes) {
  const bool keeps = attribute<bool>(node, "keepdims");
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
  } else if (attribute<bool>(node, "keepdims")) {
    outputs[0].dims = Dims(x.rank());
  }
}

ReductionWalk walk_of(const Node& node, Inputs<Tensor> inputs) {
  return {inputs[0].shape(), reduced_axes(node, InputFacts(inputs)).value()};
}

template <typename T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double,
                                       std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

/// Combines the elements of the input into accumulators that start as `identity`.
template <typename T, typename Combine>
Tensor accumulate(const Node& node, Inputs<Tensor> inputs, const Shape& output_shape, T identity,
                  Combine combine) {
  using Wide = Accumulator<T>;
  Tensor result(kElementTypeOf<Wide>, output_shape);
  Wide* totals = result.values<Wide>().data();
  std::fill_n(totals, result.size(), identity);
  const T* x = inputs[0].values<T>().data();
  walk_of(node, inputs).for_each([&](int64_t from, int64_t to) {
    totals[to] = combine(totals[to], static_cast<Wide>(x[from]));
  });
  return result;
}

constexpr auto kSummable = kFloats + kWideIntegers;
constexpr auto kOrdered = kSummable + Types<int8_t, uint8_t, bool>();

// What each reduction gives for no elements.
constexpr auto kZero = []<typename T>(T) { return T{0}; };
constexpr auto kOne = []<typename T>(T) { return T{1}; };
constexpr auto kLeast = []<typename T>(T) { return kBottom<T>; };
constexpr auto kGreatest = []<typename T>(T) { return kTop<T>; };

constexpr auto kAddMagnitude = []<typename T>(T total, T x) {
  return kAdd(total, std::is_signed_v<T> ? kMaximum(x, kNegate(x)) : x);
};
constexpr auto kAddSquare = []<typename T>(T total, T x) { return kAdd(total, kMultiply(x, x)); };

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

/// y = finish(the sum of term(x)), in double whatever the type.
template <const auto& kAddTerm, const auto& kFinish>
void reduce_reals(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> sums(outputs[0].size());
  walk_of(node, inputs).for_each([&](int64_t from, int64_t to) {
    sums[to] = kAddTerm(sums[to], x[from]);
  });
  for (double& sum : sums) sum = kFinish(sum);
  store_doubles(std::move(sums), outputs[0]);
}

constexpr auto kSquareRoot = [](double x) { return std::sqrt(x); };
constexpr auto kLogarithm = [](double x) { return std::log(x); };

void reduce_log_sum_exp(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const ReductionWalk walk = walk_of(node, inputs);
  const std::vector<double> x = to_doubles(inputs[0]);
  // Taking the largest away keeps the powers from overflowing.
  std::vector<double> shifts(outputs[0].size(), kBottom<double>);
  walk.for_each([&](int64_t from, int64_t to) { shifts[to] = kMaximum(shifts[to], x[from]); });
  std::ranges::replace_if(shifts, [](double shift) { return std::isinf(shift); }, 0.0);
  std::vector<SumOfPowers> sums(shifts.size());
  walk.for_each([&](int64_t from, int64_t to) { sums[to].add(x[from] - shifts[to]); });
  for (size_t i = 0; i < sums.size(); ++i) shifts[i] += sums[i].logarithm();
  store_doubles(std::move(shifts), outputs[0]);
}

int searched_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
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
  const bool takes_last = attribute<bool>(node, "select_last_index");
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

/// From opset `axes_input_since` on, the axes are an input.
Operator reduction(std::string_view name, TypeSet types, ReferenceKernel reference,
                   int axes_input_since = 18) {
  return {.name = name,
          .inputs = {1, 2},
          .attributes = {{"keepdims", 1},
                         AttributeSchema("axes", AttributeType::kIntList).before(axes_input_since),
                         AttributeSchema("noop_with_empty_axes", 0).since(axes_input_since)},
          .types = types | kHalfTypes,
          .infer = infer_reduction,
          .reference = reference,
          .flops = per_input_element,
          .computes_in_float32 = true};
}

Operator arg_reduction(std::string_view name, ReferenceKernel reference) {
  return {.name = name,
          .revisions = {11, 12, 13},
          .attributes = {{"axis", 0},
                         {"keepdims", 1},
                         AttributeSchema("select_last_index", 0).since(12)},
          .types = kNumbers + kHalfTypes,
          .infer = infer_arg_extreme,
          .reference = reference,
          .flops = per_input_element,
          .computes_in_float32 = true};
}

}  // namespace

std::optional<std::vector<int>> reduced_axes(const Node& node, Inputs<Fact> inputs) {
  const std::optional<std::vector<int64_t>> listed = listed_axes(node, inputs);
  if (!listed || !inputs[0].dims) return std::nullopt;
  const int rank = inputs[0].rank();
  const bool all = listed->empty() && !attribute<bool>(node, "noop_with_empty_axes");
  std::vector<bool> is_reduced(rank, all);
  for (const int64_t axis : *listed) is_reduced[normalize_axis(axis, rank)] = true;
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis]) axes.push_back(axis);
  }
  return axes;
}

std::span<const Operator> reduction_operators() {
  using enum Trait;
  static const std::vector<Operator> kOperators = {
      reduction("ReduceMean", kSummable, reduce_mean)
          .revised_in({11, 13, 18})
          .with(kKeepsExact | kSumsElements),
      reduction("ReduceSum", kSummable, reduce<kSummable, kZero, kAdd>, 13)
          .revised_in({11, 13})
          .with(kKeepsExact | kSumsElements),
      reduction("ReduceProd", kSummable, reduce<kSummable, kOne, kMultiply>)
          .revised_in({11, 13, 18}),
      reduction("ReduceMax", kOrdered, reduce<kOrdered, kLeast, kMaximum>)
          .revised_in({11, 12, 13, 18, 20})
          .with(kExact),
      reduction("ReduceMin", kOrdered, reduce<kOrdered, kGreatest, kMinimum>)
          .revised_in({11, 12, 13, 18, 20})
          .with(kExact),
      reduction("ReduceL1", kSummable, reduce<kSummable, kZero, kAddMagnitude>)
          .revised_in({11, 13, 18})
          .with(kSumsElements),
      reduction("ReduceSumSquare", kSummable, reduce<kSummable, kZero, kAddSquare>)
          .revised_in({11, 13, 18}),
      reduction("ReduceL2", kSummable, reduce_reals<kAddSquare, kSquareRoot>)
          .revised_in({11, 13, 18}),
      reduction("ReduceLogSum", kSummable, reduce_reals<kAdd, kLogarithm>)
          .revised_in({11, 13, 18, 28}),
      reduction("ReduceLogSumExp", kSummable, reduce_log_sum_exp).revised_in({11, 13, 18, 28}),
      arg_reduction("ArgMax", arg_extreme<true>),
      arg_reduction("ArgMin", arg_extreme<false>),
  };
  return kOperators;
}

}  // namespace pellucid
