#include "ops/nn/resampling.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/numeric/convert.h"
#include "core/system/memory_budget.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

using Filter = Sampling::Filter;
using Mapping = Sampling::Mapping;
using Rounding = Sampling::Rounding;

/// Samples one axis.
class AxisSampler {
 public:
  AxisSampler(const Sampling& sampling, const SampledAxis& axis, int64_t input, int64_t output)
      : sampling_(sampling),
        axis_(axis),
        input_(static_cast<double>(input)),
        output_(static_cast<double>(output)) {}

  int64_t nearest(int64_t position) const {
    const std::optional<double> at = locate(position);
    return at ? clamped(rounded(*at)) : kOutside;
  }

  void append_taps(int64_t position, std::vector<Tap>& taps) const {
    if (sampling_.filter == Filter::kNearest) {
      if (const int64_t source = nearest(position); source != kOutside) taps.push_back({source, 1});
      return;
    }
    const std::optional<double> at = locate(position);
    if (!at) return;
    const double squeeze = sampling_.antialias ? std::min(axis_.scale.value(), 1.0) : 1.0;
    const double reach = (sampling_.filter == Filter::kCubic ? 2 : 1) / squeeze;
    const auto last = static_cast<int64_t>(std::floor(*at + reach));
    const size_t first = taps.size();
    double total = 0;
    for (auto i = static_cast<int64_t>(std::ceil(*at - reach)); i <= last; ++i) {
      const auto place = static_cast<double>(i);
      const double weight = filter(std::abs(place - *at) * squeeze);
      // A tap without weight must not bring in a NaN or an infinity.
      if (weight == 0 || (sampling_.exclude_outside && clamped(place) != i)) continue;
      taps.push_back({clamped(place), weight});
      total += weight;
    }
    if (total == 0) {
      taps.resize(first);
      taps.push_back({clamped(*at), 1});
      return;
    }
    for (Tap& tap : std::span(taps).subspan(first)) tap.weight /= total;
  }

 private:
  int64_t clamped(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, input_ - 1));
  }

  double unscaled(double length) const {
    const Scale& scale = axis_.scale;
    const double result = length * scale.denominator / scale.numerator;
    const bool from_float = sampling_.filter == Filter::kNearest && scale.denominator == 1;
    return from_float ? in_float_precision(result) : result;
  }

  /// Where an output position lies in the input. Nothing when a crop reaches outside.
  std::optional<double> locate(int64_t position) const {
    const auto x = static_cast<double>(position);
    const double exact_output = input_ * axis_.scale.numerator / axis_.scale.denominator;
    switch (sampling_.mapping) {
      case Mapping::kHalfPixel:
        return unscaled(x + 0.5) - 0.5;
      case Mapping::kHalfPixelSymmetric:
        return input_ / 2 * (1 - output_ / exact_output) + unscaled(x + 0.5) - 0.5;
      case Mapping::kPytorchHalfPixel:
        return output_ > 1 ? unscaled(x + 0.5) - 0.5 : 0;
      case Mapping::kAlignCorners:
        return output_ > 1 ? x * (input_ - 1) / (output_ - 1) : 0;
      case Mapping::kAsymmetric:
        return unscaled(x);
      case Mapping::kTfHalfPixelForNearest:
        return unscaled(x + 0.5);
      case Mapping::kCrop:
        break;
    }
    const double length = (axis_.crop_end - axis_.crop_start) * (input_ - 1);
    const double at =
        axis_.crop_start * (input_ - 1) + (output_ > 1 ? x * length / (output_ - 1) : length / 2);
    // The bounds are float32: a region that ends on the edge must not fall off it by rounding.
    const bool inside = at >= 0 && in_float_precision(at) <= input_ - 1;
    return inside ? std::optional(at) : std::nullopt;
  }

  double rounded(double at) const {
    switch (sampling_.rounding) {
      case Rounding::kHalfDown:
        return std::ceil(at - 0.5);
      case Rounding::kHalfUp:
        return std::floor(at + 0.5);
      case Rounding::kDown:
        return std::floor(at);
      case Rounding::kUp:
        return std::ceil(at);
      case Rounding::kByDirection:
        break;
    }
    return axis_.scale.value() < 1 ? std::ceil(at) : std::floor(at);
  }

  /// A triangle, or Keys' cubic convolution kernel.
  double filter(double distance) const {
    if (sampling_.filter == Filter::kLinear) return std::max(1 - distance, 0.0);
    return cubic_weight(distance, sampling_.cubic_coefficient);
  }

  const Sampling& sampling_;
  const SampledAxis& axis_;
  double input_;
  double output_;
};

/// Resizes one axis of a float64 tensor.
Tensor interpolate_axis(const Tensor& source, int axis, int64_t output_size, const AxisTaps& taps,
                        double extrapolation_value) {
  Shape shape = source.shape();
  shape[axis] = output_size;
  Tensor target(ElementType::kFloat64, std::move(shape));

  const auto [outer, size, inner] = around_axis(source.shape(), axis);
  const double* from = source.values<double>().data();
  double* to = target.values<double>().data();
  for (int64_t row = 0; row < outer; ++row, from += size * inner) {
    for (int64_t position = 0; position < output_size; ++position) {
      const std::span<const Tap> reads = taps.of(position);
      std::fill_n(to, inner, reads.empty() ? extrapolation_value : 0);
      for (const Tap& tap : reads) {
        for (int64_t i = 0; i < inner; ++i) to[i] += tap.weight * from[tap.position * inner + i];
      }
      to += inner;
    }
  }
  return target;
}

void interpolate(const Tensor& source, const Sampling& sampling, std::span<const SampledAxis> axes,
                 Tensor& target) {
  Tensor values = convert(source, ElementType::kFloat64);
  // Axes that shrink go first, so that no step is larger than both the source and the target.
  for (const bool shrinking : {true, false}) {
    for (int axis = 0; axis < source.rank(); ++axis) {
      const int64_t input = source.shape()[axis];
      const int64_t output = target.shape()[axis];
      if ((output < input) != shrinking || changes_nothing(axes[axis], input, output)) continue;
      values =
          interpolate_axis(values, axis, output, axis_taps(sampling, axes[axis], input, output),
                           sampling.extrapolation_value);
    }
  }
  if (kIntegers.kSet.contains(target.type())) {
    for (double& value : values.values<double>()) value = std::nearbyint(value);
  }
  convert_into(values, target);
}

}  // namespace

double in_float_precision(double value) {
  return std::abs(value) < 0x1p22 ? static_cast<float>(value) : value;
}

bool changes_nothing(const SampledAxis& axis, int64_t input, int64_t output) {
  return input == output && axis.scale.value() == 1 && axis.crop_start == 0 && axis.crop_end == 1;
}

AxisTaps axis_taps(const Sampling& sampling, const SampledAxis& axis, int64_t input,
                   int64_t output) {
  const AxisSampler sampler(sampling, axis, input, output);
  // Four taps for each position, in a list that doubles as it grows.
  require_room(sampling.antialias ? std::max(input, output) : output, 12 * sizeof(Tap));
  AxisTaps list;
  list.starts.reserve(output + 1);
  for (int64_t position = 0; position < output; ++position) {
    sampler.append_taps(position, list.taps);
    list.starts.push_back(list.taps.size());
  }
  return list;
}

void resample(const Tensor& source, const Sampling& sampling, std::span<const SampledAxis> axes,
              Tensor& target) {
  if (sampling.filter != Filter::kNearest) return interpolate(source, sampling, axes, target);
  std::vector<AxisMap> maps(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t output = target.shape()[axis];
    const AxisSampler sampler(sampling, axes[axis], source.shape()[axis], output);
    const bool stays = changes_nothing(axes[axis], source.shape()[axis], output);
    maps[axis].resize(output);
    for (int64_t i = 0; i < output; ++i) maps[axis][i] = stays ? i : sampler.nearest(i);
  }
  const Tensor filler = source.type() == ElementType::kString
                            ? Tensor(source.type(), {})
                            : scalar_of(source.type(), sampling.extrapolation_value);
  copy_mapped(source, maps, filler, target);
}

}  // namespace pellucid
