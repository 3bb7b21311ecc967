// STFT of a real signal with short frames, as a GEMM of the frames, read in place, with the
// windowed Fourier matrix.

#include "core/numeric/convert.h"
#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// The matrix grows with the square of the length. At this one it takes 1 MiB, and the GEMM
/// about as many vector operations as the fast transform takes scalar ones.
constexpr int64_t kLongestFrame = 512;

}  // namespace

bool lower_stft(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape signal = target.shape(node.inputs[0]);
  const Tensor* step = builder.constant(node.inputs[1]);
  // The window, or without one the frame's length.
  const bool has_window = node.has_input(2);
  const Weight frame = has_window          ? builder.weight(node.inputs[2])
                       : node.has_input(3) ? builder.weight(node.inputs[3])
                                           : Weight();
  if (step == nullptr || !frame || (signal.size() == 3 && signal[2] != 1)) return false;
  const int64_t length = has_window ? frame.size() : to_integers(frame.plain())[0];
  if (length > kLongestFrame) return false;

  const Operand x = builder.input(node.inputs[0]);
  const Operand y = builder.output(node.outputs[0], row_major(4));
  const int64_t frames = y.shape[1];
  const int64_t bins = y.shape[2];
  const FourierMatrix format{.length = length, .bins = bins, .has_window = has_window};
  GemmBatch gemms{.members = {{}},
                  .columns = 2 * bins,
                  .a = x.address,
                  .depth_offsets = offsets_of({{length}, {x.strides[1]}}),
                  .b = embed_packed(frame, format, target),
                  .c = y.address,
                  .c_stride = 2 * bins};
  const int64_t hop = frames > 1 ? to_integers(*step)[0] : 0;
  gemms.set_rows({{signal[0], frames}, {x.strides[0], hop * x.strides[1]}});
  builder.count_executed_flops(2 * y.size() * length);
  emit_gemms(std::move(gemms), target);
  builder.name_kernel("stft");
  return true;
}

}  // namespace pellucid::cpu
