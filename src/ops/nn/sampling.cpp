// GridSample, and AffineGrid, which makes its grids. Their coordinates span an axis from -1 to 1,
// and are listed from the innermost axis outward.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/nn/resampling.h"
#include "ops/nn/stencil.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/shapes/window.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

class GridSampler {
 public:
  explicit GridSampler(const Node& node)
      : filter_(filter_of(node)),
        padding_(static_cast<Padding>(
            choice_of(node, "padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(attribute<bool>(node, "align_corners")) {}

  bool takes_nearest() const { return filter_ == Filter::kNearest; }
  int64_t taps_per_axis() const { return takes_nearest() ? 1 : filter_ == Filter::kLinear ? 2 : 4; }

  /// Calls `body(input, output, stencil)` for each element of the result, with its place and that
  /// of its channel in `x`.
  template <typename Body>
  void for_each_sample(const Tensor& x, const Tensor& grid, const Body& body) const {
    const std::span<const int64_t> sizes = spatial_shape(x);
    const int64_t plane = element_count(sizes);
    const int64_t channels = x.shape()[1];
    const int64_t points = element_count(std::span(grid.shape()).subspan(1, sizes.size()));
    const bool from_floats = grid.type() != ElementType::kFloat64;
    const std::vector<double> coordinates = to_doubles(grid);
    // A channel at a time for many points, so that it stays in the cache.
    std::vector<Stencil> stencils(std::min<int64_t>(points, 256));
    for (int64_t image = 0; image < x.shape()[0]; ++image) {
      for (int64_t first = 0; first < points; first += std::ssize(stencils)) {
        const int64_t count = std::min<int64_t>(std::ssize(stencils), points - first);
        for (int64_t i = 0; i < count; ++i) {
          const double* next = coordinates.data() + (image * points + first + i + 1) * sizes.size();
          stencils[i].reset();
          for (const int64_t size : sizes) add_axis(*--next, size, from_floats, stencils[i]);
        }
        for (int64_t c = image * channels; c < (image + 1) * channels; ++c) {
          for (int64_t i = 0; i < count; ++i) body(c * plane, c * points + first + i, stencils[i]);
        }
      }
    }
  }

 private:
  using Filter = Sampling::Filter;
  enum class Padding { kZeros, kBorder, kReflection };

  /// Opset 20 dropped the "bi".
  static Filter filter_of(const Node& node) {
    constexpr std::array kFilters = {Filter::kLinear, Filter::kLinear, Filter::kCubic,
                                     Filter::kCubic, Filter::kNearest};
    return kFilters[choice_of(node, "mode", {"linear", "bilinear", "cubic", "bicubic", "nearest"})];
  }

  /// The element that stands for any position, or kOutside.
  int64_t element_at(int64_t position, int64_t size) const {
    if (position >= 0 && position < size) return position;
    if (padding_ == Padding::kZeros || size == 0) return kOutside;
    if (padding_ == Padding::kBorder || size == 1)
      return std::clamp<int64_t>(position, 0, size - 1);
    // The mirror is the last element's centre, or its outer edge.
    const int64_t period = 2 * (aligns_corners_ ? size - 1 : size);
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase - (aligns_corners_ ? 0 : 1);
  }

  void add_axis(double coordinate, int64_t size, bool from_float, Stencil& stencil) const {
    const auto add = [&](double position, double weight) {
      const int64_t element = element_at(static_cast<int64_t>(position), size);
      if (element != kOutside) stencil.add_tap(element, weight);
    };
    const auto length = static_cast<double>(size);
    const double reach = (aligns_corners_ ? length - 1 : length) / 2;
    const double at = std::clamp(coordinate * reach + (length - 1) / 2, -0x1p52, 0x1p52);
    if (std::isnan(at)) {
      if (!takes_nearest()) add(0, at);
    } else if (takes_nearest()) {
      add(std::nearbyint(from_float ? in_float_precision(at) : at), 1);
    } else {
      const int64_t taps = taps_per_axis();
      for (int64_t tap = 1 - taps / 2; tap <= taps / 2; ++tap) {
        const double position = std::floor(at) + static_cast<double>(tap);
        const double distance = std::abs(position - at);
        add(position, filter_ == Filter::kLinear ? 1 - distance : cubic_weight(distance, -0.75));
      }
    }
    stencil.end_axis(size);
  }

  Filter filter_;
  Padding padding_;
  bool aligns_corners_;
};

void infer_grid_sample(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (!GridSampler(node).takes_nearest()) {
    require_type(inputs[0], kRunnableTypes, "an input that is interpolated");
  }
  require_type(inputs[1], kReals, "the grid");
  require_least_rank(inputs[0], 3, "the input");
  require_least_rank(inputs[1], 3, "the grid");
  outputs[0].type = inputs[0].type;
  if (!inputs[0].dims && !inputs[1].dims) return;

  const int rank = inputs[inputs[0].dims ? 0 : 1].rank();
  require_rank(inputs[1], rank, "the grid");
  const Dims x = inputs[0].dims.value_or(Dims(rank));
  const Dims grid = inputs[1].dims.value_or(Dims(rank));
  merge_dims(rank - 2, grid.back(), "the numbers of spatial axes and of coordinates");
  Dims dims = {merge_dims(x[0], grid[0], "the batches of the input and of the grid"), x[1]};
  dims.insert(dims.end(), grid.begin() + 1, grid.end() - 1);
  outputs[0].dims = std::move(dims);
}

void run_grid_sample(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const GridSampler sampler(node);
  if (sampler.takes_nearest()) {
    std::vector<int64_t> sources(outputs[0].size());
    sampler.for_each_sample(
        inputs[0], inputs[1], [&](int64_t input, int64_t output, const Stencil& stencil) {
          sources[output] = stencil.taps().empty() ? kOutside : input + stencil.taps()[0].position;
        });
    visit_storage(inputs[0].type(), [&]<typename T>(const T& zero) {
      const T* from = reinterpret_cast<const T*>(inputs[0].data());
      T* to = reinterpret_cast<T*>(outputs[0].data());
      for (const int64_t source : sources) *to++ = source == kOutside ? zero : from[source];
    });
    return;
  }
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size());
  sampler.for_each_sample(inputs[0], inputs[1],
                          [&](int64_t input, int64_t output, const Stencil& stencil) {
                            y[output] = stencil.value_in(x.data() + input);
                          });
  store_doubles(std::move(y), outputs[0]);
}

int64_t grid_sample_flops(const Node& node, Inputs<Fact> /*inputs*/,
                          std::span<const Fact> outputs) {
  const GridSampler sampler(node);
  int64_t flops = sampler.takes_nearest() ? 0 : 2 * size_of(outputs[0]);
  for (int axis = 2; axis < outputs[0].rank(); ++axis) {
    flops = saturating_product({flops, sampler.taps_per_axis()});
  }
  return flops;
}

void infer_affine_grid(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_rank(inputs[0], 3, "theta");
  const std::optional<Dims> size = listed_dims(inputs[1], "size");
  outputs[0].type = inputs[0].type;
  if (!size) return;
  const int64_t axes = std::ssize(*size) - 2;
  if (axes != 2 && axes != 3) {
    fail(ErrorKind::kRuntime, "size must have 4 or 5 elements, but is {}", to_string(*size));
  }
  const Dims theta = inputs[0].dims.value_or(Dims(3));
  if (theta[1].differs_from(axes) || theta[2].differs_from(axes + 1)) {
    fail(ErrorKind::kRuntime, "theta must hold matrices of {} by {}, but has shape {}", axes,
         axes + 1, to_string(theta));
  }
  Dims dims = {merge_dims(theta[0], size->front(), "the batches of theta and of size")};
  dims.insert(dims.end(), size->begin() + 2, size->end());
  dims.emplace_back(axes);
  outputs[0].dims = std::move(dims);
}

void run_affine_grid(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool aligns_corners = attribute<bool>(node, "align_corners");
  const auto coordinate = [&](int64_t position, int64_t size) {
    const auto x = static_cast<double>(position);
    const auto length = static_cast<double>(size);
    return aligns_corners ? 2 * x / std::max(length - 1, 1.0) - 1 : (2 * x + 1) / length - 1;
  };
  const Shape& shape = outputs[0].shape();
  const int64_t axes = shape.back();
  const std::vector<double> theta = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size());
  // The image, then the spatial axes.
  Shape index(axes + 1);
  for (double* next = y.data(); next != y.data() + y.size(); next_index(index, shape)) {
    const double* row = &theta[index[0] * axes * (axes + 1)];
    for (int64_t i = 0; i < axes; ++i, row += axes + 1, ++next) {
      *next = row[axes];
      for (int64_t k = 0; k < axes; ++k)
        *next += row[k] * coordinate(index[axes - k], shape[axes - k]);
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

}  // namespace

std::span<const Operator> sampling_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "GridSample",
       .since = 16,
       .revisions = {20, 22},
       .inputs = {2, 2},
       .attributes = {{"align_corners", 0},
                      AttributeSchema("mode", "bilinear").before(20),
                      {"padding_mode", "zeros"},
                      AttributeSchema("mode", "linear").since(20)},
       .types = kStrings | kRunnableTypes,
       .infer = infer_grid_sample,
       .reference = run_grid_sample,
       .flops = grid_sample_flops},
      {.name = "AffineGrid",
       .since = 20,
       .inputs = {2, 2},
       .attributes = {{"align_corners", 0}},
       .types = kReals,
       .infer = infer_affine_grid,
       .reference = run_affine_grid,
       .flops = per_output_element<4>},
  };
  return kOperators;
}

}  // namespace pellucid
