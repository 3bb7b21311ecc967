// Conv over one or two axes, through cuDNN.

#include <algorithm>
#include <array>

#include "gpu/lowering/epilogue.h"

namespace pellucid::gpu {
namespace {

/// What cuDNN does not pad: it takes one amount for both ends of an axis.
struct Margins {
  int begin = 0;
  int end = 0;
};

Margins even_out(Window& axis) {
  const int shared = std::min(axis.pad_begin, axis.pad_end);
  const Margins margins{axis.pad_begin - shared, axis.pad_end - shared};
  axis.input += margins.begin + margins.end;
  axis.pad_begin = axis.pad_end = shared;
  return margins;
}

class ConvolutionLowering {
 public:
  ConvolutionLowering(const Node& node, const Target& target, const std::array<Window, 2>& window)
      : node_(node), conv_(gemm_node(node)), target_(target) {
    const Shape input = target.shape(conv_.inputs[0]);
    work_ = {.batch = static_cast<int>(input[0]),
             .channels = static_cast<int>(input[1]),
             .filters = static_cast<int>(target.shape(conv_.inputs[1])[0]),
             .groups = static_cast<int>(group_count(conv_)),
             .y = window[0],
             .x = window[1],
             .may_use_tf32 = target.options.use_tf32};
    margins_ = {even_out(work_.y), even_out(work_.x)};
  }

  bool lower() { return element_count(padded_shape()) <= kMostElements && (fuse() || split()); }

 private:
  void name_kernel(std::string kernel) {
    target_.builder.name_kernel(std::move(kernel));
    if (work_.may_use_tf32) target_.builder.set_arithmetic(Arithmetic::kTf32);
  }

  /// cuDNN's fused call always adds a bias, and has only Relu for all its algorithms.
  bool fuse() {
    EpilogueTerms terms(node_);
    if (conv_.has_input(2)) terms.bias = conv_.inputs[2];
    terms.absorb(1, std::array{Activation::kRelu}, target_);
    if (terms.activation == Activation::kNone || terms.bias.empty() || !terms.rest.empty())
      return false;
    Convolution fused = work_;
    fused.epilogue = terms.for_library();
    const auto routine = target_.device.prepare({fused});
    if (routine == nullptr) return false;
    call(routine, terms);
    name_kernel("cudnn_fused");
    return true;
  }

  bool split() {
    const EpilogueTerms terms(node_);
    Formula formula(target_);
    Formula::Term sums = formula.input(Formula::Earlier{});
    if (conv_.has_input(2)) {
      sums = formula.apply({Operation::kAdd, {sums, formula.per_channel(conv_.inputs[2])}});
    }
    if (!terms.finish(formula, sums, target_)) return false;
    const auto routine = target_.device.prepare({work_});
    if (routine == nullptr) return false;
    const Operand output = call(routine, terms);
    const bool has_epilogue = conv_.has_input(2) || node_.is_fused();
    if (has_epilogue) formula.emit(output);
    name_kernel(has_epilogue ? "cudnn+elementwise" : "cudnn");
    return true;
  }

  Operand call(const std::shared_ptr<const Routine>& routine, const EpilogueTerms& terms) {
    const auto address_of = [&](std::string_view name) {
      return name.empty() ? Address{} : target_.for_library(target_.row_major_input(name)).address;
    };
    const Addresses inputs{padded_input().address, address_of(conv_.inputs[1]),
                           address_of(terms.bias), address_of(terms.residual)};
    Operand output = target_.output_of(node_);
    target_.emit(routine, output.address, inputs);
    return output;
  }

  Shape padded_shape() const { return {work_.batch, work_.channels, work_.y.input, work_.x.input}; }

  Operand padded_input() {
    PlanBuilder& builder = target_.builder;
    const Operand input = target_.row_major_input(conv_.inputs[0]);
    const auto [y, x] = margins_;
    Shape inner = padded_shape();
    inner[2] -= y.begin + y.end;
    inner[3] -= x.begin + x.end;
    if (inner == padded_shape()) return target_.for_library(input);

    Operand padded = builder.scratch(padded_shape());
    const Operand zero = embedded(Tensor::of<float>({}, {0}), builder);
    builder.emit_copy(zero.viewed(zero.broadcast(padded.shape)), padded);
    builder.emit_copy(
        input.viewed(input.reshaped(inner).value()),
        padded.viewed({inner, padded.strides}, y.begin * padded.strides[2] + x.begin));
    return padded;
  }

  const Node& node_;
  const Node& conv_;
  const Target& target_;
  Convolution work_;
  std::array<Margins, 2> margins_;
};

}  // namespace

bool lower_convolution(const Node& node, const Target& target) {
  const Node& conv = gemm_node(node);
  if (!target.holds_floats(conv.inputs[0]) || !target.holds_floats(conv.inputs[1])) return false;
  const Shape input = target.shape(conv.inputs[0]);
  const Shape filters = target.shape(conv.inputs[1]);
  const auto window =
      planar_window(window_of(conv, std::span(input).subspan(2), std::span(filters).subspan(2)));
  return window && ConvolutionLowering(node, target, *window).lower();
}

}  // namespace pellucid::gpu
