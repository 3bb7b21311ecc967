// Resize and its forerunner Upsample: their arguments and output shapes. The sampling itself is in
// resampling.cpp.

#include "ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

enum class AspectPolicy { kStretch, kNotLarger, kNotSmaller };

Sampling sampling_of(const Node& node) {
  if (node.is("Upsample")) {
    const bool is_linear = choice_of(node, "mode", {"nearest", "linear", "bilinear"}) > 0;
    return {is_linear ? Sampling::Filter::kLinear : Sampling::Filter::kNearest,
            Sampling::Mapping::kAsymmetric, Sampling::Rounding::kByDirection};
  }
  const auto filter =
      static_cast<Sampling::Filter>(choice_of(node, "mode", {"nearest", "linear", "cubic"}));
  if (node.opset < 11) {
    return {filter, Sampling::Mapping::kAsymmetric, Sampling::Rounding::kByDirection};
  }
  return {
      .filter = filter,
      .mapping = static_cast<Sampling::Mapping>(
          choice_of(node, "coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      .rounding = static_cast<Sampling::Rounding>(choice_of(
          node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = attribute<float>(node, "cubic_coeff_a"),
      .antialias = attribute<bool>(node, "antialias"),
      .exclude_outside = attribute<bool>(node, "exclude_outside"),
      .extrapolation_value = attribute<float>(node, "extrapolation_value"),
  };
}

/// Exporters write an empty tensor for an input that they leave out.
const Fact* unless_empty(const Fact* input) {
  return input != nullptr && input->dims && product(*input->dims).same_as(0) ? nullptr : input;
}

void require_length(const Fact& list, size_t length, std::string_view what) {
  require_rank(list, 1, what);
  if (list.dims && list.dims->front().differs_from(static_cast<int64_t>(length))) {
    fail(ErrorKind::kRuntime, "{} must have {} elements, but has {}", what, length,
         list.dims->front().number());
  }
}

int64_t checked_size(double size) {
  if (!(size < 0x1p62)) fail(ErrorKind::kRuntime, "an output size of {} is out of range", size);
  return static_cast<int64_t>(size);
}

/// Upsample's scales before opset 9.
Fact scales_in_attributes(const Node& node) {
  const Attributes& attributes = node.attributes;
  const std::vector<float> scales =
      node.opset < 7 ? std::vector<float>{1, 1, attributes.required<float>("height_scale"),
                                          attributes.required<float>("width_scale")}
                     : attributes.required<std::vector<float>>("scales");
  return Fact::of(Tensor::of({std::ssize(scales)}, scales));
}

/// The output's sizes, and how each axis is sampled, as far as they are known.
class Geometry {
 public:
  /// The input's rank must be known.
  Geometry(const Node& node, Inputs<Fact> inputs)
      : input_(inputs[0].dims.value()),
        output_(input_),
        axes_(axes_or_first(node.attributes.integers("axes"), input_.size(), inputs[0].rank())),
        sampled_(input_.size()) {
    for (const int axis : axes_) output_[axis] = {};
    if (sampling_of(node).mapping == Sampling::Mapping::kCrop) read_region(inputs.find(1));

    if (node.opset < 9) {
      read_scales(scales_in_attributes(node));
      return;
    }
    const Fact* scales = unless_empty(inputs.find(node.opset < 11 || node.is("Upsample") ? 1 : 2));
    const Fact* sizes = unless_empty(inputs.find(3));
    if (scales != nullptr && sizes != nullptr) {
      // One of the two may yet turn out to be empty.
      if (!scales->is_concrete() || !sizes->is_concrete()) return;
      fail(ErrorKind::kInvalidGraph, "only one of 'scales' and 'sizes' may be given");
    }
    if (scales != nullptr) {
      read_scales(*scales);
    } else if (sizes != nullptr) {
      read_sizes(*sizes,
                 static_cast<AspectPolicy>(choice_of(node, "keep_aspect_ratio_policy",
                                                     {"stretch", "not_larger", "not_smaller"})));
    } else {
      fail(ErrorKind::kInvalidGraph, "one of 'scales' and 'sizes' must be given");
    }
  }

  const Dims& output() const { return output_; }
  const std::vector<SampledAxis>& sampled_axes() const { return sampled_; }

 private:
  void read_region(const Fact* roi) {
    if (roi == nullptr) fail(ErrorKind::kInvalidGraph, "tf_crop_and_resize needs 'roi'");
    require_type(*roi, kFloats + kHalfTypes, "roi");
    require_length(*roi, 2 * axes_.size(), "roi");
    if (!roi->value) return;
    const std::vector<double> bounds = to_doubles(*roi->value);
    for (size_t i = 0; i < axes_.size(); ++i) {
      sampled_[axes_[i]].crop_start = bounds[i];
      sampled_[axes_[i]].crop_end = bounds[i + axes_.size()];
    }
  }

  /// As in ONNX's shape inference, a crop does not change the sizes that scales give.
  void read_scales(const Fact& scales) {
    require_type(scales, Types<float>(), "scales");
    require_length(scales, axes_.size(), "scales");
    if (!scales.value) return;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int axis = axes_[i];
      const double scale = scales.value->values<float>()[i];
      if (!(scale > 0)) fail(ErrorKind::kRuntime, "a scale must be above 0, but is {}", scale);
      sampled_[axis].scale = {scale, 1};
      if (scale == 1) {
        output_[axis] = input_[axis];
      } else if (input_[axis].is_number()) {
        output_[axis] = checked_size(in_float_precision(input_size(axis) * scale));
      }
    }
  }

  void read_sizes(const Fact& list, AspectPolicy policy) {
    require_length(list, axes_.size(), "sizes");
    const std::optional<Dims> sizes = listed_dims(list, "sizes");
    if (!sizes) return;
    bool all_known = true;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int axis = axes_[i];
      const Dim size = (*sizes)[i];
      if (policy == AspectPolicy::kStretch) output_[axis] = size;
      if (!size.is_number() || !input_[axis].is_number()) {
        all_known = false;
      } else if (size.number() < 0 || (input_[axis].same_as(0) && size.number() > 0)) {
        fail(ErrorKind::kRuntime, "cannot resize axis {} of shape {} to {}", axis,
             to_string(input_), size.number());
      } else if (!input_[axis].same_as(0)) {
        sampled_[axis].scale = {static_cast<double>(size.number()), input_size(axis)};
      }
    }
    if (policy != AspectPolicy::kStretch && all_known) keep_aspect_ratio(policy);
  }

  void keep_aspect_ratio(AspectPolicy policy) {
    const auto [least, most] =
        std::ranges::minmax(axes_, {}, [&](int axis) { return sampled_[axis].scale.value(); });
    const Scale scale = sampled_[policy == AspectPolicy::kNotLarger ? least : most].scale;
    for (const int axis : axes_) {
      sampled_[axis].scale = scale;
      output_[axis] = checked_size(input_size(axis) * scale.numerator / scale.denominator + 0.5);
    }
  }

  double input_size(int axis) const { return static_cast<double>(input_[axis].number()); }

  Dims input_;
  Dims output_;
  std::vector<int> axes_;
  std::vector<SampledAxis> sampled_;
};

void infer_resize(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (sampling_of(node).filter != Sampling::Filter::kNearest) {
    require_type(inputs[0], kRunnableTypes, "an input that is interpolated");
  }
  outputs[0].type = inputs[0].type;
  if (inputs[0].dims) outputs[0].dims = Geometry(node, inputs).output();
}

void run_resize(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Geometry geometry(node, InputFacts(inputs));
  resample(inputs[0], sampling_of(node), geometry.sampled_axes(), outputs[0]);
}

/// A multiply-add for each input element that an output element reads, antialiasing aside.
int64_t resize_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Sampling::Filter filter = sampling_of(node).filter;
  if (filter == Sampling::Filter::kNearest) return 0;
  int64_t flops = 2 * size_of(outputs[0]);
  const Shape input = inputs[0].shape();
  const Shape output = outputs[0].shape();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == output[axis]) continue;
    flops = saturating_product({flops, filter == Sampling::Filter::kCubic ? 4 : 2});
  }
  return flops;
}

}  // namespace

std::optional<ResizeArguments> resize_arguments(const Node& node, Inputs<Fact> inputs) {
  const Sampling sampling = sampling_of(node);
  if (sampling.mapping == Sampling::Mapping::kCrop && !inputs[1].value) return std::nullopt;
  const Geometry geometry(node, inputs);
  return ResizeArguments{sampling, geometry.sampled_axes()};
}

std::span<const Operator> resize_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Resize",
       .since = 10,
       .revisions = {11, 13, 18, 19},
       .inputs = {1, 4},
       .attributes = {{"mode", "nearest"},
                      AttributeSchema("coordinate_transformation_mode", "half_pixel").since(11),
                      AttributeSchema("cubic_coeff_a", -0.75F).since(11),
                      AttributeSchema("exclude_outside", 0).since(11),
                      AttributeSchema("extrapolation_value", 0.0F).since(11),
                      AttributeSchema("nearest_mode", "round_prefer_floor").since(11),
                      AttributeSchema("antialias", 0).since(18),
                      AttributeSchema("axes", AttributeType::kIntList).since(18),
                      AttributeSchema("keep_aspect_ratio_policy", "stretch").since(18)},
       .traits = Trait::kKeepsExact,
       .types = kStrings | kRunnableTypes,
       .infer = infer_resize,
       .reference = run_resize,
       .flops = resize_flops},
      {.name = "Upsample",
       .revisions = {7, 9, 10},
       .inputs = {1, 2},
       .attributes = {AttributeSchema("height_scale", AttributeType::kFloat).before(7),
                      {"mode", "nearest"},
                      AttributeSchema("width_scale", AttributeType::kFloat).before(7),
                      AttributeSchema("scales", AttributeType::kFloatList).since(7).before(9)},
       .types = kStrings | kRunnableTypes,
       .infer = infer_resize,
       .reference = run_resize,
       .flops = resize_flops},
  };
  return kOperators;
}

}  // namespace pellucid
