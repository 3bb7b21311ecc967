// Operators that put the elements under a window back, or move them: Col2Im, MaxUnpool, DeformConv.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reference_gemm.h"
#include "ops/nn/stencil.h"
#include "ops/schema/families.h"
#include "ops/schema/registry.h"
#include "ops/shapes/rules.h"
#include "ops/shapes/window.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

void infer_col2im(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_rank(inputs[0], 3, "the input");
  const std::optional<Dims> image = listed_dims(inputs[1], "image_shape");
  const std::optional<Dims> block = listed_dims(inputs[2], "block_shape");
  outputs[0].type = inputs[0].type;
  if (!image) return;
  if (block) {
    merge_dims(std::ssize(*image), std::ssize(*block), "the ranks of the image and of a block");
  }
  const Dims x = inputs[0].dims.value_or(Dims(3));
  Dim channels;
  if (const std::optional<Shape> kernel = block ? to_numbers(*block) : std::nullopt) {
    merge_dims(x[2], product(window_output_dims(node, *image, *kernel)),
               "the numbers of blocks in the input and in the image");
    const int64_t taps = element_count(*kernel);
    if (x[1].is_number() && x[1].number() % taps != 0) {
      fail(ErrorKind::kRuntime, "{} rows do not divide into blocks of {}", x[1].number(), taps);
    }
    channels = x[1] / taps;
  }
  Dims dims = {x[0], channels};
  dims.insert(dims.end(), image->begin(), image->end());
  outputs[0].dims = std::move(dims);
}

template <typename T>
void add_blocks(std::span<const WindowAxis> window, const Tensor& columns, Tensor& images) {
  const Tensor wide = convert(columns, kElementTypeOf<T>);
  const std::span<const T> x = wide.values<T>();
  const int64_t blocks = columns.shape()[2];
  const int64_t plane = element_count(spatial_shape(images));
  std::vector<T> y(images.size());
  for (int64_t block = 0; block < blocks; ++block) {
    const std::vector<int64_t> places = places_under(window, block);
    int64_t next = block;
    for (int64_t first = 0; first < images.size(); first += plane) {
      for (const int64_t place : places) {
        if (place != kInPadding) y[first + place] = kAdd(y[first + place], x[next]);
        next += blocks;
      }
    }
  }
  convert_into(Tensor::view(kElementTypeOf<T>, images.shape(), y.data()), images);
}

void run_col2im(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto window = window_of(node, spatial_shape(outputs[0]), to_integers(inputs[2]));
  const auto add = kReals.contains(inputs[0].type()) ? add_blocks<double> : add_blocks<int64_t>;
  add(window, inputs[0], outputs[0]);
}

void infer_max_unpool(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Shape& kernel = kernel_of(node);
  const int rank = static_cast<int>(kernel.size()) + 2;
  require_rank(inputs[0], rank, "the input");
  require_rank(inputs[1], rank, "the indices");
  require_type(inputs[1], Types<int64_t>(), "the indices");
  Dims x = inputs[0].dims.value_or(Dims(rank));
  for (int axis = 0; inputs[1].dims && axis < rank; ++axis) {
    x[axis] = merge_dims(x[axis], (*inputs[1].dims)[axis], "the sizes of the input and indices");
  }
  Dims dims = transposed_output_dims(node, std::span(x).subspan(2), kernel);
  dims.insert(dims.begin(), {x[0], x[1]});
  if (inputs.find(2) != nullptr) {
    dims = listed_dims(inputs[2], "output_shape").value_or(Dims(rank));
    merge_dims(rank, std::ssize(dims), "the ranks of the input and of output_shape");
    for (const int axis : {0, 1}) {
      dims[axis] = merge_dims(x[axis], dims[axis], "the first sizes of the input and output_shape");
    }
  }
  outputs[0] = {.type = inputs[0].type, .dims = std::move(dims)};
}

/// Whether a MaxPool of a tensor of `shape` can have given these indices: each lies in its window.
bool lie_in_windows(const Tensor& indices, std::span<const WindowAxis> window, const Shape& shape) {
  Shape output(indices.rank());
  for (int64_t index : indices.values<int64_t>()) {
    for (size_t i = window.size(); i-- > 0; index /= shape[i + 2]) {
      if (shape[i + 2] == 0) return false;
      const int64_t start = output[i + 2] * window[i].stride - window[i].pad_begin;
      const int64_t tap = index % shape[i + 2] - start;
      if (index < 0 || tap < 0 || tap >= window[i].kernel) return false;
    }
    next_index(output, indices.shape());
  }
  return true;
}

/// MaxPool's indices count through output_shape. Those of ONNX's conformance test count through the
/// shape that the attributes imply, which shows in that only then do they lie in their windows.
Shape shape_of_indexed(const Node& node, const Tensor& indices, const Shape& output) {
  const auto window = transposed_window_of(node, spatial_shape(indices), kernel_of(node));
  Shape implied = output;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i].input > output[i + 2]) return output;
    implied[i + 2] = window[i].input;
  }
  const bool is_implied = implied != output && !lie_in_windows(indices, window, output) &&
                          lie_in_windows(indices, window, implied);
  return is_implied ? implied : output;
}

void run_max_unpool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape shape = shape_of_indexed(node, inputs[1], outputs[0].shape());
  const int64_t count = element_count(shape);
  const Strides strides = row_major_strides(outputs[0].shape());
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size());
  const double* next = x.data();
  for (int64_t index : inputs[1].values<int64_t>()) {
    if (index < 0 || index >= count) {
      fail(ErrorKind::kRuntime, "index {} is out of range for shape {}", index, to_string(shape));
    }
    int64_t place = 0;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      place += index % shape[axis] * strides[axis];
    }
    y[place] = *next++;
  }
  store_doubles(std::move(y), outputs[0]);
}

const Operator& plain_convolution() { return *find_definition("Conv"); }

void infer_deform_conv(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  // Its output is that of a Conv of the same input, weights and bias.
  const std::array plain = {inputs.find(0), inputs.find(1), inputs.find(3)};
  plain_convolution().infer(node, Inputs<Fact>(plain), outputs);
  const int64_t offset_groups = group_count(node, "offset_group");
  if (!outputs[0].dims) return;

  const Dims& dims = *outputs[0].dims;
  const int rank = outputs[0].rank();
  const Dim channels = inputs[0].dims ? (*inputs[0].dims)[1] : Dim();
  if (channels.is_number() && channels.number() % offset_groups != 0) {
    fail(ErrorKind::kRuntime, "{} channels do not divide into {} groups of offsets",
         channels.number(), offset_groups);
  }
  const Dim taps = product(kernel_dims(node, inputs[1].dims.value_or(Dims(rank)))) * offset_groups;
  const auto require_planes = [&](const Fact* input, Dim planes, std::string_view what) {
    if (input == nullptr || !input->dims) return;
    require_rank(*input, rank, what);
    Dims expected = dims;
    expected[1] = planes;
    if (!std::ranges::equal(expected, *input->dims,
                            [](Dim a, Dim b) { return !a.differs_from(b); })) {
      fail(ErrorKind::kRuntime, "{} must have shape {}, but has {}", what, to_string(expected),
           to_string(*input->dims));
    }
  };
  require_planes(inputs.find(2), taps * (rank - 2), "the offsets");
  require_planes(inputs.find(4), taps, "the mask");
}

/// The values under the windows of a deformable convolution.
class DeformedWindows {
 public:
  DeformedWindows(const Node& node, Inputs<Tensor> inputs)
      : window_(window_of(node, spatial_shape(inputs[0]), spatial_shape(inputs[1]))),
        groups_(group_count(node, "offset_group")),
        channels_(inputs[0].shape()[1] / groups_),
        taps_(element_count(spatial_shape(inputs[1]))),
        input_plane_(element_count(spatial_shape(inputs[0]))),
        output_plane_(element_count(spatial_shape(inputs[2]))),
        x_(to_doubles(inputs[0])),
        offsets_(to_doubles(inputs[2])),
        mask_(inputs.find(4) != nullptr ? to_doubles(inputs[4]) : std::vector<double>()) {}

  /// Writes a row for each channel and tap, with a column for each of `count` outputs from `first`.
  void gather(int64_t image, int64_t first, int64_t count, double* rows) const {
    std::vector<Stencil> stencils(count);
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t slice = image * groups_ + group;
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t i = 0; i < count; ++i) locate(slice, tap, first + i, stencils[i]);
        for (int64_t c = 0; c < channels_; ++c) {
          const double* plane = x_.data() + (slice * channels_ + c) * input_plane_;
          double* to = rows + ((group * channels_ + c) * taps_ + tap) * count;
          for (const Stencil& stencil : stencils) *to++ = stencil.value_in(plane);
        }
      }
    }
  }

 private:
  void locate(int64_t slice, int64_t tap, int64_t output, Stencil& stencil) const {
    const int64_t plane = slice * taps_ + tap;
    stencil.reset(mask_.empty() ? 1 : mask_[plane * output_plane_ + output]);
    int64_t inner_taps = taps_;
    int64_t inner_outputs = output_plane_;
    for (size_t i = 0; i < window_.size(); ++i) {
      const WindowAxis& axis = window_[i];
      inner_taps /= axis.kernel;
      inner_outputs /= axis.output;
      const int64_t regular = output / inner_outputs % axis.output * axis.stride - axis.pad_begin +
                              tap / inner_taps % axis.kernel * axis.dilation;
      const double at = static_cast<double>(regular) +
                        offsets_[(plane * window_.size() + i) * output_plane_ + output];
      if (std::isnan(at) && axis.input > 0) stencil.add_tap(0, at);
      for (const double position : {std::floor(at), std::floor(at) + 1}) {
        if (position >= 0 && position < static_cast<double>(axis.input)) {
          stencil.add_tap(static_cast<int64_t>(position), 1 - std::abs(position - at));
        }
      }
      stencil.end_axis(axis.input);
    }
  }

  std::vector<WindowAxis> window_;
  /// Of offsets, and the channels in each.
  int64_t groups_;
  int64_t channels_;
  int64_t taps_;
  int64_t input_plane_;
  int64_t output_plane_;
  std::vector<double> x_;
  std::vector<double> offsets_;
  std::vector<double> mask_;
};

void run_deform_conv(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const DeformedWindows windows(node, inputs);
  const int64_t plane = element_count(spatial_shape(outputs[0]));
  const int64_t groups = group_count(node);
  const int64_t filters = inputs[1].shape()[0];
  const int64_t depth = inputs[1].size() / filters;
  const std::vector<double> w = to_doubles(inputs[1]);
  const std::vector<double> bias =
      inputs.find(3) != nullptr ? to_doubles(inputs[3]) : std::vector<double>(filters);
  std::vector<double> y(outputs[0].size());

  const int64_t block = std::min<int64_t>(plane, 128);
  std::vector<double> gathered(groups * depth * block);
  std::vector<double> sums(filters * block);
  for (int64_t image = 0; image < inputs[0].shape()[0]; ++image) {
    for (int64_t first = 0; first < plane; first += block) {
      const int64_t count = std::min(block, plane - first);
      windows.gather(image, first, count, gathered.data());
      for (int64_t f = 0; f < filters; ++f) std::fill_n(&sums[f * count], count, bias[f]);
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t f = group * (filters / groups);
        add_gemm(w.data() + f * depth, gathered.data() + group * depth * count, &sums[f * count],
                 {.rows = filters / groups, .depth = depth, .columns = count});
      }
      for (int64_t f = 0; f < filters; ++f) {
        std::copy_n(&sums[f * count], count, &y[(image * filters + f) * plane + first]);
      }
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

int64_t deform_conv_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  return plain_convolution().flops(node, inputs, outputs);
}

}  // namespace

std::span<const Operator> patch_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Col2Im",
       .since = 18,
       .inputs = {3, 3},
       .attributes = {{"dilations", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList}},
       .infer = infer_col2im,
       .reference = run_col2im,
       .flops = per_input_element},
      {.name = "MaxUnpool",
       .since = 9,
       .revisions = {11, 22},
       .inputs = {2, 3},
       .attributes = {{"kernel_shape", AttributeType::kIntList},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList}},
       .types = kReals,
       .infer = infer_max_unpool,
       .reference = run_max_unpool},
      {.name = "DeformConv",
       .since = 19,
       .revisions = {22},
       .inputs = {3, 5},
       .attributes = {{"dilations", AttributeType::kIntList},
                      {"group", 1},
                      {"kernel_shape", AttributeType::kIntList},
                      {"offset_group", 1},
                      {"pads", AttributeType::kIntList},
                      {"strides", AttributeType::kIntList}},
       .types = kReals,
       .infer = infer_deform_conv,
       .reference = run_deform_conv,
       .flops = deform_conv_flops},
  };
  return kOperators;
}

}  // namespace pellucid
