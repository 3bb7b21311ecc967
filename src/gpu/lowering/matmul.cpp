// MatMul and Gemm, through cuBLASLt.

#include <algorithm>
#include <array>

#include "gpu/lowering/epilogue.h"

namespace pellucid::gpu {
namespace {

/// A GPU's grid has at most 65,535 layers, and not all of cuBLASLt's algorithms work around that.
/// A multiple of four keeps the parts aligned.
constexpr int64_t kMostInBatch = 65'532;

/// How the library reads [batch, rows, columns] in place, if it can.
std::optional<Matrices> matrices_of(const Layout& stack) {
  const int64_t rows = stack.shape[1];
  const int64_t columns = stack.shape[2];
  const int64_t batch_stride = stack.shape[0] == 1 ? 0 : stack.strides[0];
  const int64_t row_stride = rows == 1 ? columns : stack.strides[1];
  const int64_t column_stride = columns == 1 ? rows : stack.strides[2];
  if (batch_stride < 0 || std::max(row_stride, column_stride) > kMostElements) return std::nullopt;
  if ((columns == 1 || column_stride == 1) && row_stride >= columns) {
    return Matrices{row_stride, false, batch_stride};
  }
  if ((rows == 1 || row_stride == 1) && column_stride >= rows) {
    return Matrices{column_stride, true, batch_stride};
  }
  return std::nullopt;
}

/// A factor with at least two axes. A vector is a row on the left, and a column on the right.
Operand factor_of(const Node& node, LibraryInput side, const Target& target) {
  const Operand operand = target.builder.input(node.inputs[side]);
  if (operand.rank() == 1) {
    const int64_t size = operand.shape[0];
    return operand.viewed(
        operand.reshaped(side == kData ? Shape{1, size} : Shape{size, 1}).value());
  }
  const bool is_transposed =
      node.is("Gemm") && attribute<bool>(node, side == kData ? "transA" : "transB");
  AxisOrder axes = row_major(operand.rank());
  if (is_transposed) std::swap(axes.end()[-2], axes.back());
  return operand.viewed(operand.permuted(axes));
}

struct Factor {
  Matrices matrices;
  Address address;
};

/// `factor`, repeated along `batch` and seen as `stack`. It is copied unless strides can say that.
Factor stacked(const Operand& factor, Shape batch, const Shape& stack, const Target& target) {
  batch.insert(batch.end(), factor.shape.end() - 2, factor.shape.end());
  const auto in_place = [&](const Operand& source) -> std::optional<Factor> {
    const auto layout = source.broadcast(batch).reshaped(stack);
    const auto matrices = layout ? matrices_of(*layout) : std::nullopt;
    if (!matrices || source.address.byte_offset % kLibraryAlignment != 0) return std::nullopt;
    return Factor{*matrices, source.address};
  };
  if (const auto found = in_place(factor)) return *found;
  return in_place(target.copied(factor.viewed(factor.broadcast(batch)))).value();
}

}  // namespace

bool lower_matmul(const Node& node, const Target& target) {
  const Node& gemm = gemm_node(node);
  if (!target.holds_floats(gemm.inputs[0]) || !target.holds_floats(gemm.inputs[1])) return false;
  const Shape shape = target.shape(gemm.outputs[0]);
  // A vector on the right leaves the output without an axis for the columns.
  const int channel_axis =
      target.builder.fact(gemm.inputs[1]).rank() == 1 ? -1 : static_cast<int>(shape.size()) - 1;

  Gemm work{.may_use_tf32 = target.options.use_tf32};
  EpilogueTerms terms(node);
  if (gemm.is("Gemm")) {
    work.alpha = attribute<float>(gemm, "alpha");
    const float beta = attribute<float>(gemm, "beta");
    if (gemm.has_input(2) && beta != 0) {
      const std::string& addend = gemm.inputs[2];
      const bool is_bias = beta == 1 && is_per_channel(target.shape(addend), shape, channel_axis);
      (is_bias ? terms.bias : terms.residual) = addend;
      work.beta = beta;
    }
  }
  // cuBLASLt's Relu is a maximum that may turn NaN into zero.
  terms.absorb(channel_axis, std::array{Activation::kGeluTanh}, target);
  work.epilogue = terms.for_library();
  Formula formula(target);
  if (!terms.finish(formula, formula.input(Formula::Earlier{}), target)) return false;

  const Operand a = factor_of(gemm, kData, target);
  const Operand b = factor_of(gemm, kWeights, target);
  const Shape batch(shape.begin(), shape.begin() + std::max(a.rank(), b.rank()) - 2);
  work.depth = a.shape.back();
  work.columns = b.shape.back();
  // Where all of A's matrices meet the same B, they are one tall matrix.
  const bool is_tall = b.size() == work.depth * work.columns;
  work.batch = is_tall ? 1 : element_count(batch);
  work.rows = a.shape.end()[-2] * (is_tall ? element_count(batch) : 1);
  const Factor data = stacked(a, batch, {work.batch, work.rows, work.depth}, target);
  const Factor weights = stacked(b, is_tall ? Shape(b.rank() - 2, 1) : batch,
                                 {work.batch, work.depth, work.columns}, target);
  work.data = data.matrices;
  work.weights = weights.matrices;
  std::vector<std::shared_ptr<const Routine>> parts;
  for (int64_t left = work.batch; left > 0; left -= kMostInBatch) {
    work.batch = std::min(left, kMostInBatch);
    if (parts.emplace_back(target.device.prepare({work})) == nullptr) return false;
  }

  Addresses inputs{data.address, weights.address};
  if (!terms.bias.empty())
    inputs[kBias] = target.for_library(target.builder.input(terms.bias)).address;
  if (!terms.residual.empty()) {
    const Operand residual = target.builder.input(terms.residual);
    inputs[kResidual] = target.for_library(residual.viewed(residual.broadcast(shape))).address;
  }
  const Operand output = target.output_of(node);
  Address place = output.address;
  const auto advance = [](Address& address, int64_t stride) {
    address.byte_offset += kMostInBatch * stride * static_cast<int64_t>(sizeof(float));
  };
  for (const std::shared_ptr<const Routine>& part : parts) {
    target.emit(part, place, inputs);
    advance(inputs[kData], work.data.batch_stride);
    advance(inputs[kWeights], work.weights.batch_stride);
    advance(inputs[kResidual], work.rows * work.columns);
    advance(place, work.rows * work.columns);
  }
  if (!terms.rest.empty()) formula.emit(output);
  target.builder.name_kernel(terms.rest.empty() ? "cublaslt" : "cublaslt+elementwise");
  if (target.options.use_tf32) target.builder.set_arithmetic(Arithmetic::kTf32);
  return true;
}

}  // namespace pellucid::gpu
