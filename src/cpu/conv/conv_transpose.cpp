// ConvTranspose as one convolution for each phase of its output, which has the channels innermost.

#include <algorithm>

#include "cpu/conv/phases.h"
#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "cpu/movement/copy.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// A GEMM of fewer rows than this spends its time fetching weights.
constexpr int64_t kShortLine = 4 * kTileRows;

/// Where a phase's outputs lie, and the inputs under its first one. Axis 0 is the batch, and the
/// others are the spatial ones.
struct PhaseLayout {
  Layout inputs;
  Layout outputs;
  int64_t first_output = 0;
  std::vector<int64_t> tap_offsets;
};

/// One phase of a convolution with one filter for each channel.
struct DepthwisePhase {
  const kernels::Kernels& kernels;
  PhaseLayout layout;
  int64_t channels;
  std::vector<int64_t> filter_offsets;
  Address input;
  Address filters;
  Address output;
  PlannedEpilogue epilogue;
  std::vector<int64_t> input_lines = offsets_of(leading(layout.inputs, 1));
  std::vector<int64_t> output_lines = offsets_of(leading(layout.outputs, 1));

  void run_pixels(const Frame& frame, int64_t line, int64_t first, int64_t count) const {
    static constexpr float kZero = 0;
    const int64_t x_stride = layout.inputs.strides.back();
    const int64_t y_stride = layout.outputs.strides.back();
    const int64_t offset = layout.first_output + output_lines[line] + first * y_stride;
    const float* x = frame.at(input) + input_lines[line] + first * x_stride;
    const kernels::Block y{frame.at(output) + offset, y_stride, count, channels};
    const kernels::Source sums{y.data, y_stride};
    const kernels::Source zeros{&kZero, 0, true};
    const kernels::Epilogue rest = epilogue.at(frame, offset);

    kernels.binary(kernels::Binary::kAdd, rest.bias != nullptr ? kernels::Source{rest.bias} : zeros,
                   rest.residual != nullptr ? kernels::Source{rest.residual, y_stride} : zeros, y);
    for (size_t tap = 0; tap < filter_offsets.size(); ++tap) {
      kernels.affine({x + layout.tap_offsets[tap], x_stride},
                     {frame.at(filters) + filter_offsets[tap]}, sums, y);
    }
    if (rest.function.kind != kernels::Unary::kIdentity) kernels.unary(rest.function, sums, y);
    if (rest.slopes != nullptr) kernels.binary(kernels::Binary::kPRelu, sums, {rest.slopes}, y);
  }

  void operator()(const Frame& frame) const {
    // The sums stay in the first-level cache while the taps pass over them.
    constexpr int64_t kPieceSize = 2048;
    const int64_t width = layout.outputs.shape.back();
    const int64_t pixels = ceil_div(kPieceSize, channels);
    const int64_t pieces = ceil_div(width, pixels);
    frame.threads.for_ranges(std::ssize(input_lines) * pieces, kGrain / kPieceSize,
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t i = begin; i < end; ++i) {
                                 const int64_t first = i % pieces * pixels;
                                 run_pixels(frame, i / pieces, first,
                                            std::min(pixels, width - first));
                               }
                             });
  }
};

class TransposedConvolution {
 public:
  TransposedConvolution(const Node& node, const EpilogueTerms& terms, const Target& target)
      : target_(target),
        builder_(target.builder),
        conv_(gemm_node(node)),
        filter_shape_(target.shape(conv_.inputs[1])),
        groups_(group_count(conv_)) {
    const Operand source = builder_.input(conv_.inputs[0]);
    window_ = transposed_window_of(conv_, std::span(source.shape).subspan(2),
                                   std::span(filter_shape_).subspan(2));
    // A group's channels are not neighbours of the next pixel's.
    phases_ = phases_of(window_, groups_ == 1);

    const AxisOrder order = channels_last(source.rank());
    const Shape padded = padded_shape(source.shape);
    input_ = padded == source.shape ? builder_.input(conv_.inputs[0], order)
                                    : builder_.scratch(padded).viewed(Layout::dense(padded, order));
    if (!builder_.weight(conv_.inputs[1])) {
      changing_filters_ = target.row_major_input(conv_.inputs[1]).address;
    }
    output_ = builder_.output(node.outputs[0], order);
    epilogue_ = plan_epilogue(terms, output_, {conv_.inputs[0], conv_.inputs[1]}, target);
    if (padded != source.shape)
      emit_padding(target, source, zero_filler(builder_), corner_, input_);
  }

  bool is_depthwise() const {
    return groups_ > 1 && filter_shape_[0] == groups_ && filter_shape_[1] == 1 &&
           builder_.weight(conv_.inputs[1]);
  }

  void plan_depthwise() const {
    const Address filters =
        embed_packed(builder_.weight(conv_.inputs[1]), TapMajorFilters{}, target_);
    for (const Phase& phase : phases_) {
      std::vector<int64_t> offsets;
      offsets.reserve(phase.taps.size());
      for (const Phase::Tap& tap : phase.taps) offsets.push_back(tap.weights[0] * groups_);
      builder_.emit(DepthwisePhase{target_.kernels, layout_of(phase), groups_, std::move(offsets),
                                   input_.address, filters, output_.address, epilogue_});
    }
    builder_.name_kernel("conv_transpose_depthwise");
  }

  void plan_gemms() const {
    const PhasePanels panels = filter_format();
    // The float32 form, once a phase needs it.
    std::optional<Address> filters;
    int64_t start = 0;
    PlannedEpilogue epilogue = epilogue_;
    epilogue.bias = repeated_for_neighbours(epilogue.bias);
    epilogue.slopes = repeated_for_neighbours(epilogue.slopes);
    for (size_t i = 0; i < phases_.size(); ++i) {
      const int64_t matrix_size = panels.matrix_size(target_.kernels, panels.phases[i]);
      GemmBatch gemms = gemms_of(phases_[i], panels, epilogue);
      if (const Weight& weight = builder_.weight(conv_.inputs[1]);
          weight && target_.is_fast(conv_)) {
        gemms.fast = FastProduct::of_constant(weight, {panels, start, groups_, gemms.columns},
                                              {gemms.depth_offsets, gemms.columns, target_.kernels},
                                              target_);
      }
      if (!gemms.fast) {
        if (!filters) filters = plan_filters(panels);
        gemms.b = {filters->buffer, filters->byte_offset + start * int64_t{sizeof(float)}};
      }
      emit_phase(phases_[i], panels, std::move(gemms), matrix_size);
      start += groups_ * matrix_size;
    }
    builder_.name_kernel("conv_transpose");
  }

 private:
  /// The input's shape with the zeros that any phase reads around it. Sets `corner_`.
  Shape padded_shape(Shape shape) {
    corner_.assign(shape.size(), 0);
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      for (const Phase& phase : phases_) {
        for (const Phase::Tap& tap : phase.taps) {
          corner_[axis] = std::max(corner_[axis], -tap.position[axis - 2]);
          shape[axis] = std::max(shape[axis], tap.position[axis - 2] + phase.counts[axis - 2]);
        }
      }
      shape[axis] += corner_[axis];
    }
    return shape;
  }

  PhaseLayout layout_of(const Phase& phase) const {
    Shape shape = phase.counts;
    shape.insert(shape.begin(), input_.shape[0]);
    PhaseLayout layout{.inputs = {shape, {input_.strides[0]}},
                       .outputs = {shape, {output_.strides[0]}},
                       .tap_offsets = std::vector<int64_t>(phase.taps.size())};
    for (size_t i = 0; i < window_.size(); ++i) {
      const int64_t stride = phase.taps.empty() ? 0 : input_.strides[i + 2];
      layout.inputs.strides.push_back(stride);
      layout.outputs.strides.push_back(output_.strides[i + 2] * window_[i].stride);
      layout.first_output += phase.corner[i] * output_.strides[i + 2];
      for (size_t tap = 0; tap < phase.taps.size(); ++tap) {
        layout.tap_offsets[tap] += (corner_[i + 2] + phase.taps[tap].position[i]) * stride;
      }
    }
    if (phase.taps.empty()) layout.inputs.strides[0] = 0;
    return layout;
  }

  PhasePanels filter_format() const {
    PhasePanels panels{.groups = groups_,
                       .channels = filter_shape_[0] / groups_,
                       .filters = filter_shape_[1],
                       .taps = element_count(std::span(filter_shape_).subspan(2))};
    for (const Phase& phase : phases_) {
      panels.phases.push_back({.width = phase.width});
      for (const Phase::Tap& tap : phase.taps) panels.phases.back().places.push_back(tap.weights);
    }
    return panels;
  }

  Address plan_filters(const PhasePanels& panels) const {
    if (const Weight& weight = builder_.weight(conv_.inputs[1])) {
      return embed_packed(weight, panels, target_);
    }
    const Address to = builder_.scratch({panels.packed_size(target_.kernels)}).address;
    builder_.emit(
        [&kernels = target_.kernels, panels, from = changing_filters_, to](const Frame& frame) {
          panels.pack_into(kernels, frame.at(from), frame.at(to));
        });
    return to;
  }

  /// From a value for each channel, one for each column of the widest phase.
  Address repeated_for_neighbours(Address values) const {
    const int64_t width = std::ranges::max_element(phases_, {}, &Phase::width)->width;
    if (width == 1 || values == Address{}) return values;
    const Operand repeated = builder_.scratch({width, output_.shape[1]});
    builder_.emit_copy({{repeated.shape, {0, 1}}, repeated.type, values}, repeated);
    return repeated.address;
  }

  /// All but their rows, members and right-hand sides.
  GemmBatch gemms_of(const Phase& phase, const PhasePanels& panels,
                     const PlannedEpilogue& epilogue) const {
    GemmBatch gemms{.columns = phase.width * panels.filters,
                    .a = input_.address,
                    .c = output_.address,
                    .epilogue = epilogue};
    for (const PhaseLayout layout = layout_of(phase); const int64_t offset : layout.tap_offsets) {
      for (int64_t c = 0; c < panels.channels; ++c) gemms.depth_offsets.push_back(offset + c);
    }
    if (phase.taps.empty()) {
      gemms.a = zero_filler(builder_);
      gemms.depth_offsets = {0};
    }
    return gemms;
  }

  void emit_phase(const Phase& phase, const PhasePanels& panels, GemmBatch gemms,
                  int64_t matrix_size) const {
    const PhaseLayout layout = layout_of(phase);
    const auto add_groups = [&](int64_t input, int64_t output) {
      for (int64_t g = 0; g < groups_; ++g) {
        const int64_t channel = g * panels.filters;
        gemms.members.push_back({phase.taps.empty() ? 0 : input + g * panels.channels,
                                 g * matrix_size, output + channel, channel});
      }
    };

    // The rows of a GEMM's result are evenly spaced, which a phase's pixels are within a line.
    const int64_t line = layout.outputs.shape.back();
    if (line >= kShortLine || line == layout.outputs.size() ||
        gemms.epilogue.residual != Address{}) {
      const std::vector<int64_t> inputs = offsets_of(leading(layout.inputs, 1));
      const std::vector<int64_t> outputs = offsets_of(leading(layout.outputs, 1));
      for (size_t i = 0; i < inputs.size(); ++i) {
        add_groups(inputs[i], layout.first_output + outputs[i]);
      }
      gemms.rows = line;
      gemms.a_stride = layout.inputs.strides.back();
      gemms.c_stride = layout.outputs.strides.back();
      return emit_gemms(std::move(gemms), target_);
    }

    // Short lines are computed together, and then copied to their places.
    Layout places = layout.outputs;
    places.shape.push_back(groups_ * gemms.columns);
    places.strides.push_back(1);
    const Operand results = builder_.scratch(places.shape);
    add_groups(0, 0);
    gemms.set_rows(layout.inputs);
    gemms.c = results.address;
    gemms.c_stride = places.shape.back();
    emit_gemms(std::move(gemms), target_);
    builder_.emit_copy(results, output_.viewed(places, layout.first_output));
  }

  const Target& target_;
  PlanBuilder& builder_;
  const Node& conv_;
  Shape filter_shape_;
  int64_t groups_;
  std::vector<WindowAxis> window_;
  std::vector<Phase> phases_;
  /// With its padding, after which the elements start at `corner_`.
  Operand input_;
  Shape corner_;
  /// Nowhere when the filters are constant.
  Address changing_filters_;
  Operand output_;
  PlannedEpilogue epilogue_;
};

}  // namespace

bool lower_conv_transpose(const Node& node, const Target& target) {
  const Node& conv = gemm_node(node);
  if (!target.holds_floats(conv.inputs[0]) || !target.holds_floats(conv.inputs[1])) return false;
  const auto terms = match_epilogue(
      node, {.bias = conv.has_input(2) ? std::string_view(conv.inputs[2]) : ""}, 1, target);
  if (!terms) return false;
  const TransposedConvolution convolution(node, *terms, target);
  if (convolution.is_depthwise()) {
    convolution.plan_depthwise();
  } else {
    convolution.plan_gemms();
  }
  return true;
}

}  // namespace pellucid::cpu
