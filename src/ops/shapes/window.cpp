#include "ops/shapes/window.h"

#include <algorithm>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "core/tensor/shape.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(const Node& node) {
  // Some exporters write the default as an empty string.
  if (node.attributes.text("auto_pad", "").empty()) return AutoPad::kNotSet;
  return static_cast<AutoPad>(
      choice_of(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

bool pads_to_same(AutoPad mode) {
  return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower;
}

void require_list(std::string_view name, std::span<const int64_t> values, size_t count,
                  int64_t least) {
  // The product of two such values cannot overflow.
  constexpr int64_t kMost = (int64_t{1} << 31) - 1;
  if (values.size() != count) {
    fail(ErrorKind::kInvalidGraph, "'{}' must have {} values, but is {}", name, count,
         to_string(values));
  }
  if (std::ranges::any_of(values, [&](int64_t value) { return value < least || value > kMost; })) {
    fail(ErrorKind::kInvalidGraph, "'{}' must lie between {} and {}, but is {}", name, least, kMost,
         to_string(values));
  }
}

/// A list attribute whose default is its least value.
Shape list_of(const Node& node, std::string_view name, size_t count, int64_t least) {
  Shape values = node.attributes.integers(name);
  if (values.empty()) values.assign(count, least);
  require_list(name, values, count, least);
  return values;
}

/// All that does not depend on the input's sizes.
std::vector<WindowAxis> read_axes(const Node& node, size_t rank, std::span<const int64_t> kernel) {
  require_list("kernel_shape", kernel, rank, 1);
  const Shape strides = list_of(node, "strides", rank, 1);
  const Shape dilations = list_of(node, "dilations", rank, 1);
  const Shape pads = auto_pad_of(node) == AutoPad::kNotSet ? list_of(node, "pads", 2 * rank, 0)
                                                           : Shape(2 * rank, 0);
  std::vector<WindowAxis> axes(rank);
  for (size_t i = 0; i < rank; ++i) {
    axes[i] = {.kernel = kernel[i],
               .stride = strides[i],
               .dilation = dilations[i],
               .pad_begin = pads[i],
               .pad_end = pads[rank + i]};
  }
  return axes;
}

int64_t extent_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// For a window that is longer than the padded input by `excess`. Only pooling has a meaning for
/// that, which is onnxruntime's: the number of further steps is rounded toward zero.
void fit_overhanging(const Node& node, int64_t excess, WindowAxis& axis) {
  axis.output = 1 - excess / axis.stride;
  if (axis.output < 0 || !(node.is("MaxPool") || node.is("AveragePool") || node.is("LpPool"))) {
    fail(ErrorKind::kRuntime, "a window of size {} does not fit in an input of padded size {}",
         extent_of(axis), extent_of(axis) - excess);
  }
  // There count_include_pad means the whole kernel until opset 19.
  if (node.opset < 19) axis.pad_end += excess;
}

void fit_to_input(const Node& node, int64_t input, WindowAxis& axis) {
  axis.input = element_count({&input, 1});  // Rejects sizes that could overflow below.
  const int64_t extent = extent_of(axis);
  const AutoPad mode = auto_pad_of(node);
  if (pads_to_same(mode)) {
    axis.output = ceil_div(input, axis.stride);
    const int64_t total = std::max<int64_t>((axis.output - 1) * axis.stride + extent - input, 0);
    axis.pad_begin = mode == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return;
  }

  const bool rounds_up = attribute<bool>(node, "ceil_mode") && mode == AutoPad::kNotSet;
  const int64_t padded = axis.pad_begin + input + axis.pad_end;
  const int64_t room = padded - extent + (rounds_up ? axis.stride - 1 : 0);
  if (room < 0 && input > 0) return fit_overhanging(node, extent - padded, axis);
  axis.output = room < 0 ? 0 : room / axis.stride + 1;
  // Rounding up adds no window that starts beyond the input. Opset 22 is the first to say so, but
  // the frameworks that wrote older models meant the same.
  if (rounds_up && (axis.output - 1) * axis.stride >= axis.pad_begin + input) --axis.output;
}

bool keeps_size(const Node& node, const WindowAxis& axis) {
  return axis.stride == 1 &&
         (pads_to_same(auto_pad_of(node)) || axis.pad_begin + axis.pad_end == extent_of(axis) - 1);
}

/// The spatial part of output_shape, to which some exporters add the batch and the channels.
Shape stated_output(const Node& node, size_t rank) {
  Shape sizes = node.attributes.integers("output_shape");
  if (sizes.size() == rank + 2) sizes.erase(sizes.begin(), sizes.begin() + 2);
  if (!sizes.empty()) require_list("output_shape", sizes, rank, 0);
  return sizes;
}

/// The size of the result along axis `index` of `rank`. If that is a number, completes `axis`.
Dim fit_transposed(const Node& node, size_t index, size_t rank, Dim input, WindowAxis& axis) {
  const AutoPad mode = auto_pad_of(node);
  const Shape stated = stated_output(node, rank);
  const int64_t extra = list_of(node, "output_padding", rank, 0)[index];
  const Dim whole = (input - 1) * axis.stride + (extent_of(axis) + extra);
  Dim size = input.same_as(0) ? input : whole - (axis.pad_begin + axis.pad_end);
  if (pads_to_same(mode)) size = input * axis.stride;
  if (!stated.empty()) size = stated[index];
  if (!input.is_number()) return size;

  if (size.number() < 0) {
    fail(ErrorKind::kRuntime, "pads {} and {} crop more than all of an output of size {}",
         axis.pad_begin, axis.pad_end, whole.number());
  }
  const int64_t total = whole.number() - size.number();
  if (pads_to_same(mode) || !stated.empty()) {
    // A result that is larger than the windows reach grows at its end.
    const int64_t cropped = std::max<int64_t>(total, 0);
    axis.pad_begin = mode == AutoPad::kSameUpper ? cropped / 2 : cropped - cropped / 2;
  }
  axis.pad_end = total - extra - axis.pad_begin;
  axis.input = size.number();
  axis.output = input.number();
  return size;
}

}  // namespace

std::vector<WindowAxis> window_of(const Node& node, std::span<const int64_t> input,
                                  std::span<const int64_t> kernel) {
  std::vector<WindowAxis> axes = read_axes(node, input.size(), kernel);
  for (size_t i = 0; i < axes.size(); ++i) fit_to_input(node, input[i], axes[i]);
  return axes;
}

Dims window_output_dims(const Node& node, std::span<const Dim> input,
                        std::span<const int64_t> kernel) {
  std::vector<WindowAxis> axes = read_axes(node, input.size(), kernel);
  Dims output(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (input[i].is_number()) {
      fit_to_input(node, input[i].number(), axes[i]);
      output[i] = axes[i].output;
    } else if (keeps_size(node, axes[i])) {
      output[i] = input[i];
    }
  }
  return output;
}

std::vector<WindowAxis> transposed_window_of(const Node& node, std::span<const int64_t> input,
                                             std::span<const int64_t> kernel) {
  std::vector<WindowAxis> axes = read_axes(node, input.size(), kernel);
  for (size_t i = 0; i < axes.size(); ++i) fit_transposed(node, i, axes.size(), input[i], axes[i]);
  return axes;
}

Dims transposed_output_dims(const Node& node, std::span<const Dim> input,
                            std::span<const int64_t> kernel) {
  std::vector<WindowAxis> axes = read_axes(node, input.size(), kernel);
  Dims output(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    output[i] = fit_transposed(node, i, axes.size(), input[i], axes[i]);
  }
  return output;
}

Dims kernel_dims(const Node& node, const Dims& weights) {
  Dims kernel(weights.begin() + 2, weights.end());
  const Shape stated = node.attributes.integers("kernel_shape");
  if (stated.empty()) return kernel;
  if (stated.size() != kernel.size()) {
    fail(ErrorKind::kInvalidGraph, "'kernel_shape' is {}, but the weights have shape {}",
         to_string(stated), to_string(weights));
  }
  for (size_t i = 0; i < kernel.size(); ++i) {
    kernel[i] = merge_dims(stated[i], kernel[i], "kernel_shape and the size of the weights");
  }
  return kernel;
}

int64_t group_count(const Node& node, std::string_view name) {
  const int64_t count = attribute<int64_t>(node, name);
  if (count < 1) fail(ErrorKind::kInvalidGraph, "'{}' must be positive, but is {}", name, count);
  return count;
}

std::vector<int64_t> places_under(std::span<const WindowAxis> window, int64_t output) {
  std::vector<int64_t> places = {0};
  int64_t stride = 1;
  for (size_t i = window.size(); i-- > 0;) {
    const WindowAxis& axis = window[i];
    const int64_t inner = std::ssize(places);
    require_room(inner * axis.kernel, 2 * sizeof(int64_t));
    places.resize(inner * axis.kernel);
    // Backward, since the first tap overwrites the places along the inner axes.
    for (int64_t tap = axis.kernel; tap-- > 0;) {
      const int64_t at = output % axis.output * axis.stride - axis.pad_begin + tap * axis.dilation;
      for (int64_t j = 0; j < inner; ++j) {
        const bool inside = at >= 0 && at < axis.input && places[j] != kInPadding;
        places[tap * inner + j] = inside ? places[j] + at * stride : kInPadding;
      }
    }
    output /= axis.output;
    stride *= axis.input;
  }
  return places;
}

}  // namespace pellucid
