// STFT of a real signal with short frames, as a GEMM of the frames, read in place, with the
// windowed Fourier matrix.

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/packing.h"
#include "ops/signal/fourier.h"

namespace pellucid::cpu {
namespace {

/// The matrix grows with the square of the length. At this one it takes 1 MiB, and the GEMM
/// about as many vector operations as the fast transform takes scalar ones.
constexpr int64_t kLongestFrame = 512;

/// A row for each sample, and two columns for each bin. `window` may be null.
Tensor packed_fourier_matrix(int64_t length, int64_t bins, const Tensor* window,
                             const Target& target) {
  const std::vector<Complex> roots = roots_of_unity(length);
  std::vector<float> matrix;
  matrix.reserve(length * bins * 2);
  for (int64_t sample = 0; sample < length; ++sample) {
    const double weight = window != nullptr ? window->values<float>()[sample] : 1;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const Complex root = roots[sample * bin % length];
      matrix.push_back(static_cast<float>(weight * root.real));
      matrix.push_back(static_cast<float>(weight * root.imaginary));
    }
  }
  const int64_t columns = 2 * bins;
  Tensor packed =
      target.memory.allocate({length, Panels(target.kernels, columns).padded_columns()});
  pack_matrix(target.kernels,
              {.columns = columns, .column_stride = 1, .run = length, .run_stride = columns},
              matrix.data(), packed.values<float>().data());
  return packed;
}

}  // namespace

bool lower_stft(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape signal = target.shape(node.inputs[0]);
  const Tensor* step = builder.constant(node.inputs[1]);
  // The window, or without one the frame's length.
  const Tensor* frame = node.has_input(2)   ? builder.constant(node.inputs[2])
                        : node.has_input(3) ? builder.constant(node.inputs[3])
                                            : nullptr;
  if (step == nullptr || frame == nullptr || (signal.size() == 3 && signal[2] != 1)) return false;
  const Tensor* window = node.has_input(2) ? frame : nullptr;
  const int64_t length = window != nullptr ? window->size() : to_integers(*frame)[0];
  if (length > kLongestFrame) return false;

  const Operand x = builder.input(node.inputs[0]);
  const Operand y = builder.output(node.outputs[0], row_major(4));
  const int64_t frames = y.shape[1];
  const int64_t bins = y.shape[2];
  const auto pack = [&] { return packed_fourier_matrix(length, bins, window, target); };
  GemmBatch gemms{.members = {{}},
                  .columns = 2 * bins,
                  .a = x.address,
                  .depth_offsets = offsets_of({{length}, {x.strides[1]}}),
                  .b = builder.packed(*frame, {fmt::format("fourier {}", bins), pack}),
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
