// Pooling of any spatial rank. Computed in double, which holds every allowed type exactly.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/shapes/window.h"

namespace pellucid {
namespace {

void infer_pool(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Shape& kernel = kernel_of(node);
  require_least_rank(inputs[0], 3, "the input");
  const Dims x = inputs[0].dims.value_or(Dims(kernel.size() + 2));
  Dims dims = window_output_dims(node, std::span(x).subspan(2), kernel);
  dims.insert(dims.begin(), {x[0], x[1]});
  if (outputs.size() > 1) outputs[1] = {.type = ElementType::kInt64, .dims = dims};
  outputs[0] = {.type = inputs[0].type, .dims = std::move(dims)};
}

/// What one output reads from a channel.
struct Patch {
  /// The places of the elements, in row-major order, padding left out.
  std::vector<int64_t> sources = {0};
  /// Their count with the padding, but without what ceil_mode adds beyond it.
  double padded_count = 1;
};

Patch patch_at(std::span<const WindowAxis> window, std::span<const int64_t> output) {
  Patch patch;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    const int64_t start = output[i] * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t limit) {
      return std::min(ceil_div(std::max<int64_t>(limit - start, 0), axis.dilation), axis.kernel);
    };
    const int64_t first = taps_before(0);
    const int64_t end = taps_before(axis.input);
    std::vector<int64_t> sources;
    for (const int64_t outer : patch.sources) {
      for (int64_t tap = first; tap < end; ++tap) {
        sources.push_back(outer * axis.input + start + tap * axis.dilation);
      }
    }
    patch.sources = std::move(sources);
    patch.padded_count *= static_cast<double>(taps_before(axis.input + axis.pad_end));
  }
  return patch;
}

/// Sets each output to `pool(values, first, patch, place)`, where its channel begins at
/// values[first] and `place` is its own.
template <typename Pool>
void pool_windows(const Node& node, const Tensor& x, Tensor& y, Pool pool) {
  if (y.size() == 0) return;
  const std::vector<WindowAxis> window = window_of(node, spatial_shape(x), kernel_of(node));
  const int64_t input_plane = element_count(spatial_shape(x));
  const int64_t output_plane = element_count(spatial_shape(y));
  const int64_t planes = y.size() / output_plane;
  const std::vector<double> values = to_doubles(x);
  std::vector<double> results(y.size());
  Shape index(window.size(), 0);
  for (int64_t position = 0; position < output_plane; ++position) {
    const Patch patch = patch_at(window, index);
    for (int64_t plane = 0; plane < planes; ++plane) {
      const int64_t place = plane * output_plane + position;
      results[place] = pool(values, plane * input_plane, patch, place);
    }
    next_index(index, spatial_shape(y));
  }
  store_doubles(std::move(results), y);
}

/// Renumbers the place of an element of `x` so that the first spatial axis varies fastest.
int64_t to_column_major(const Tensor& x, int64_t place) {
  int64_t within = 0;
  int64_t plane = 1;
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const int64_t size = x.shape()[axis];
    within = within * size + place % size;
    place /= size;
    plane *= size;
  }
  return place * plane + within;
}

/// The first NaN or else the first maximum wins. A window of nothing but padding gives the type's
/// least value, at index -1.
void run_max_pool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  int64_t* indices = node.has_output(1) ? outputs[1].values<int64_t>().data() : nullptr;
  const bool column_major = attribute<bool>(node, "storage_order");
  pool_windows(
      node, inputs[0], outputs[0],
      [&](std::span<const double> values, int64_t first, const Patch& patch, int64_t place) {
        double most = kBottom<double>;
        int64_t best = -1;
        for (const int64_t source : patch.sources) {
          const double value = values[first + source];
          if (best >= 0 && value <= most) continue;
          most = value;
          best = first + source;
          if (is_nan(value)) break;
        }
        if (indices != nullptr) {
          indices[place] = column_major && best >= 0 ? to_column_major(inputs[0], best) : best;
        }
        return most;
      });
}

void run_average_pool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool counts_padding = attribute<bool>(node, "count_include_pad");
  pool_windows(node, inputs[0], outputs[0],
               [&](std::span<const double> values, int64_t first, const Patch& patch, int64_t) {
                 double sum = 0;
                 for (const int64_t source : patch.sources) sum += values[first + source];
                 const auto count = static_cast<double>(patch.sources.size());
                 return sum / (counts_padding ? patch.padded_count : count);
               });
}

int64_t pool_flops(const Node& node, Inputs<Fact> /*inputs*/, std::span<const Fact> outputs) {
  int64_t flops = size_of(outputs[0]);
  for (const int64_t size : kernel_of(node)) flops = saturating_product({flops, size});
  return flops;
}

void infer_global_pool(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_least_rank(inputs[0], 2, "the input");
  same_as_input(node, inputs, outputs);
  if (std::optional<Dims>& dims = outputs[0].dims) std::fill(dims->begin() + 2, dims->end(), 1);
}

template <bool kAverages>
void run_global_pool(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t plane = element_count(spatial_shape(inputs[0]));
  const std::vector<double> values = to_doubles(inputs[0]);
  std::vector<double> results(outputs[0].size(), kAverages ? 0 : kBottom<double>);
  const double* next = values.data();
  for (double& result : results) {
    for (int64_t i = 0; i < plane; ++i, ++next) {
      result = kAverages ? result + *next : kMaximum(result, *next);
    }
    if (kAverages) result /= static_cast<double>(plane);
  }
  store_doubles(std::move(results), outputs[0]);
}

/// The Lp norm of the values that are added to it.
class Norm {
 public:
  explicit Norm(const Node& node)
      : p_(node.opset < 2 ? attribute<float>(node, "p")
                          : static_cast<double>(attribute<int64_t>(node, "p"))) {
    if (!(p_ > 0)) fail(ErrorKind::kInvalidGraph, "'p' must be positive, but is {}", p_);
  }

  void add(double value) { sum_ += p_ == 2 ? value * value : std::pow(std::abs(value), p_); }
  double value() const { return p_ == 2 ? std::sqrt(sum_) : std::pow(sum_, 1 / p_); }

 private:
  double p_;
  double sum_ = 0;
};

template <ShapeRule kRule>
void infer_lp_pool(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  [[maybe_unused]] const Norm checked(node);
  kRule(node, inputs, outputs);
}

void run_lp_pool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Norm empty(node);
  pool_windows(node, inputs[0], outputs[0],
               [&](std::span<const double> values, int64_t first, const Patch& patch, int64_t) {
                 Norm norm = empty;
                 for (const int64_t source : patch.sources) norm.add(values[first + source]);
                 return norm.value();
               });
}

void run_global_lp_pool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t plane = element_count(spatial_shape(inputs[0]));
  const std::vector<double> values = to_doubles(inputs[0]);
  std::vector<double> results(outputs[0].size());
  const Norm empty(node);
  const double* next = values.data();
  for (double& result : results) {
    Norm norm = empty;
    for (int64_t i = 0; i < plane; ++i) norm.add(*next++);
    result = norm.value();
  }
  store_doubles(std::move(results), outputs[0]);
}

}  // namespace

std::span<const Operator> pooling_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "LpPool",
       .revisions = {2, 11, 18, 22},
       .attributes = {{"auto_pad", "NOTSET"},
                      {"kernel_shape", AttributeType::kIntList},
                      AttributeSchema("p", 2.0F).before(2),
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList},
                      AttributeSchema("p", 2).since(2),
                      AttributeSchema("ceil_mode", 0).since(18),
                      AttributeSchema("dilations", AttributeType::kIntList).since(18)},
       .types = kReals,
       .infer = infer_lp_pool<infer_pool>,
       .reference = run_lp_pool,
       .flops = pool_flops},
      {.name = "GlobalLpPool",
       .revisions = {2, 22},
       .attributes = {AttributeSchema("p", 2.0F).before(2), AttributeSchema("p", 2).since(2)},
       .types = kReals,
       .infer = infer_lp_pool<infer_global_pool>,
       .reference = run_global_lp_pool,
       .flops = per_input_element},
      {.name = "MaxPool",
       .revisions = {8, 10, 11, 12, 22},
       .outputs = {1, 2},
       .attributes = {{"auto_pad", "NOTSET"},
                      {"kernel_shape", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList},
                      AttributeSchema("storage_order", 0).since(8),
                      AttributeSchema("ceil_mode", 0).since(10),
                      AttributeSchema("dilations", AttributeType::kIntList).since(10)},
       .traits = Trait::kSelects | Trait::kExact,
       .types = kReals | Types<int8_t, uint8_t>(),
       .infer = infer_pool,
       .reference = run_max_pool,
       .flops = pool_flops},
      {.name = "AveragePool",
       .revisions = {7, 10, 11, 19, 22},
       .attributes = {{"auto_pad", "NOTSET"},
                      {"kernel_shape", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList},
                      AttributeSchema("count_include_pad", 0).since(7),
                      AttributeSchema("ceil_mode", 0).since(10),
                      AttributeSchema("dilations", AttributeType::kIntList).since(19)},
       .traits = Trait::kKeepsExact | Trait::kSumsElements,
       .types = kReals,
       .infer = infer_pool,
       .reference = run_average_pool,
       .flops = pool_flops},
      {.name = "GlobalAveragePool",
       .revisions = {22},
       .traits = Trait::kKeepsExact | Trait::kSumsElements,
       .types = kReals,
       .infer = infer_global_pool,
       .reference = run_global_pool<true>,
       .flops = per_input_element},
      {.name = "GlobalMaxPool",
       .revisions = {22},
       .traits = Trait::kExact,
       .types = kReals,
       .infer = infer_global_pool,
       .reference = run_global_pool<false>,
       .flops = per_input_element},
  };
  return kOperators;
}

}  // namespace pellucid
