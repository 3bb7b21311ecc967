// MatMul and Gemm.

#include "cpu/elementwise/formula.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/packing.h"
#include "cpu/matmul/thin_product.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// A factor as a stack of matrices. A vector is a row on the left, and a column on the right.
Operand as_matrices(const Node& node, int side, Operand operand) {
  if (operand.rank() == 1) {
    const int64_t size = operand.shape[0];
    return operand.viewed(operand.reshaped(side == 0 ? Shape{1, size} : Shape{size, 1}).value());
  }
  const bool transposed = node.is("Gemm") && attribute<bool>(node, side == 0 ? "transA" : "transB");
  AxisOrder axes = row_major(operand.rank());
  if (transposed) std::swap(axes.end()[-2], axes.back());
  return operand.viewed(operand.permuted(axes));
}

/// Rows are rounded along their depth, so for that a transposed factor is worth a copy.
Operand left_factor(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  Operand a = as_matrices(node, 0, builder.input(node.inputs[0]));
  const int rank = builder.fact(node.inputs[0]).rank();
  if (!target.is_fast(node) || a.strides.back() == 1 || a.shape.back() == 1) return a;
  constexpr int64_t kLeastColumns = 128;
  const Shape result = target.shape(node.outputs[0]);
  if (result.empty() || result.back() < kLeastColumns) return a;
  const bool transposed = node.is("Gemm") && attribute<bool>(node, "transA");
  return as_matrices(node, 0,
                     builder.input(node.inputs[0], transposed ? AxisOrder{1, 0} : row_major(rank)));
}

/// Large constants lie in 16 bits where they can, which halves the time of a product with few rows.
void plan_right_factor(std::string_view name, const Operand& b, Matrices matrices, GemmBatch& gemms,
                       const Target& target) {
  // Smaller ones stay in the cache anyway.
  constexpr int64_t kLeastNarrowed = int64_t{1} << 16;
  const Weight& weight = target.builder.weight(name);
  if (!weight) {
    gemms.b = plan_packing(name, b, std::move(matrices), target);
    return;
  }
  const bool narrows = b.type != ElementType::kFloat32 || weight.size() >= kLeastNarrowed;
  gemms.pack_constant(weight, {std::move(matrices), narrows}, target);
}

void plan_gemm(std::string_view b_name, const Operand& output, const PlannedEpilogue& epilogue,
               const Operand& a, const Operand& b, bool is_fast, const Target& target) {
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  const Layout b_stack = leading(b, 2);
  GemmBatch gemms{
      .columns = columns,
      .a = a.address,
      .depth_offsets = offsets_of({{depth}, {a.strides.back()}}),
      .c = output.address,
      .c_stride = columns,
      .epilogue = epilogue,
  };
  const Matrices matrices{offsets_of(b_stack), columns, b.strides.back(), depth,
                          b.strides.end()[-2]};
  const Weight& weight = target.builder.weight(b_name);
  if (!is_fast || !gemms.round_constant(weight, matrices, target)) {
    plan_right_factor(b_name, b, matrices, gemms, target);
  }

  if (b_stack.size() == 1) {
    // All of A's matrices meet the same B, so they are one tall matrix.
    gemms.members = {{}};
    gemms.set_rows(leading(a, 1));
  } else {
    gemms.set_rows({{a.shape.end()[-2]}, {a.strides.end()[-2]}});
    const int batch_rank = std::max(a.rank(), b.rank()) - 2;
    const Shape batch(output.shape.begin(), output.shape.begin() + batch_rank);
    const auto a_offsets = offsets_of(leading(a, 2).broadcast(batch));
    const auto b_indices =
        offsets_of(Layout::dense(b_stack.shape, row_major(b_stack.rank())).broadcast(batch));
    const int64_t packed_size = depth * Panels(target.kernels, columns).padded_columns();
    for (int64_t i = 0; i < std::ssize(a_offsets); ++i) {
      gemms.members.push_back({a_offsets[i], b_indices[i] * packed_size, i * gemms.rows * columns});
    }
  }
  gemms.pair_steps(gemms.rows, target);
  emit_gemms(std::move(gemms), target);
}

/// alpha A B + beta C, as a GEMM and then a formula.
void plan_scaled_gemm(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand a = left_factor(node, target);
  const Operand b = as_matrices(node, 1, packing_source(node.inputs[1], target));
  std::optional<Operand> c;
  if (node.has_input(2) && attribute<float>(node, "beta") != 0) {
    c = target.row_major_input(node.inputs[2]);
  }
  const Operand gemm = builder.scratch(target.shape(node.outputs[0]));
  plan_gemm(node.inputs[1], gemm, {}, a, b, target.is_fast(node), target);

  Formula formula;
  const auto scaled = [&](const Operand& operand, std::string_view name) {
    const Tensor factor = Tensor::of<float>({}, {attribute<float>(node, name)});
    const Formula::Term term = formula.input(operand);
    return formula.apply(kernels::Binary::kMul, term,
                         formula.input({{}, factor.type(), builder.embed(factor)}));
  };
  const Formula::Term result = scaled(gemm, "alpha");
  if (c) formula.apply(kernels::Binary::kAdd, result, scaled(*c, "beta"));
  formula.emit(target, builder.output(node.outputs[0], row_major(gemm.rank())));
}

bool is_scaled(const Node& node) {
  return node.is("Gemm") && (attribute<float>(node, "alpha") != 1 ||
                             (node.has_input(2) && attribute<float>(node, "beta") != 1));
}

}  // namespace

bool lower_matmul(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto [gemm, decoder, transposes] = packed_gemm_in(node);
  const std::string& b_name = decoder != nullptr ? decoder->inputs[0] : gemm.inputs[1];
  if (decoder != nullptr && !builder.weight(b_name)) return false;
  if (!target.holds_floats(gemm.inputs[0]) || !target.holds_floats(gemm.inputs[1])) return false;
  if (is_scaled(gemm)) {
    if (node.is_fused()) return false;
    plan_scaled_gemm(node, target);
    builder.name_kernel("gemm");
    return true;
  }

  const Shape shape = target.shape(gemm.outputs[0]);
  const int rank = static_cast<int>(shape.size());
  // A vector on the right leaves the output without an axis for the columns.
  const int channel_axis = builder.fact(gemm.inputs[1]).rank() == 1 ? -1 : rank - 1;
  EpilogueTerms own;
  if (gemm.has_input(2)) own.add(gemm.inputs[2], shape, channel_axis, target);
  const auto terms = match_epilogue(node, own, channel_axis, target);
  if (!terms) return false;

  const Operand a = left_factor(gemm, target);
  const Operand source = packing_source(b_name, target);
  const Operand b =
      as_matrices(gemm, 1, transposes ? source.viewed(source.permuted({1, 0})) : source);
  const bool is_thin =
      decoder == nullptr && is_thin_product(a, b, static_cast<bool>(builder.weight(b_name)));
  const Operand in_place = is_thin ? as_matrices(gemm, 1, builder.input(b_name)) : Operand();
  const Operand output = builder.output(node.outputs[0], row_major(rank));
  const PlannedEpilogue epilogue = plan_epilogue(*terms, output, {gemm.inputs[0], b_name}, target);
  if (is_thin) {
    emit_thin_product(a, in_place, output, epilogue, target);
    builder.name_kernel("gemv");
    return true;
  }
  plan_gemm(b_name, output, epilogue, a, b, target.is_fast(gemm), target);
  builder.name_kernel("gemm");
  return true;
}

}  // namespace pellucid::cpu
