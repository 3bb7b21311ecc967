#include "cpu/experts/expert_gemm.h"

#include <algorithm>
#include <numeric>

#include "cpu/packed/formats.h"

namespace pellucid::cpu {

Address float_form(std::string_view name, const Target& target) {
  PlanBuilder& builder = target.builder;
  const ElementType type = builder.fact(name).type;
  if (type == ElementType::kFloat32) return target.row_major_input(name).address;
  if (const Weight& weight = builder.weight(name)) return embed_packed(weight, Widened{}, target);
  const Operand halves = target.row_major_input(name);
  const Address floats = builder.scratch({halves.size()}).address;
  builder.emit([&kernels = target.kernels, storage = storage_of(type), from = halves.address,
                count = halves.size(), floats](const Frame& frame) {
    kernels.widen(storage, frame.at<void>(from), count, frame.at(floats));
  });
  return floats;
}

bool ExpertGemm::suits(const Node& node, const ExpertLayer& layer, Size size,
                       const Target& target) {
  for (const size_t input : {layer.weights, layer.scales, layer.zero_points}) {
    if (node.has_input(input) && !target.builder.weight(node.inputs[input])) return false;
  }
  if (layer.bits == 0) return true;
  // Those of whole columns share their bytes with the next columns'.
  const bool has_joined_zero_points = node.has_input(layer.zero_points) && layer.bits < 8 &&
                                      target.shape(node.inputs[layer.scales]).size() == 2;
  return !has_joined_zero_points && size.columns % target.kernels.blocks->panel_columns == 0;
}

ExpertGemm::ExpertGemm(const Node& node, const ExpertLayer& layer, Size size, const Target& target)
    : kernels_(target.kernels),
      size_(size),
      panels_(target.kernels, size.columns),
      depth_offsets_(size.depth),
      bias_(node.has_input(layer.bias) ? float_form(node.inputs[layer.bias], target) : Address()),
      results_(target.builder.scratch({size.slots, size.columns}).address) {
  std::iota(depth_offsets_.begin(), depth_offsets_.end(), 0);
  const std::string& weights = node.inputs[layer.weights];
  if (layer.bits == 0) {
    Matrices matrices{
        .columns = size.columns, .column_stride = size.depth, .run = size.depth, .run_stride = 1};
    for (int64_t expert = 0; expert < size.experts; ++expert) {
      matrices.offsets.push_back(expert * size.columns * size.depth);
    }
    const Weight form =
        packed(target.builder.weight(weights), FloatPanels{std::move(matrices), true}, target);
    floats_ = target.builder.embed(form);
    float_type_ = form.type();
    return;
  }
  const bool has_blocks =
      layer.block_size > 0 && target.shape(node.inputs[layer.scales]).size() == 3;
  BlockWeights all{.blocking = {.depth = size.depth,
                                .columns = size.experts * size.columns,
                                .block = has_blocks ? layer.block_size : round_up(size.depth, 32),
                                .bits = layer.bits},
                   .levels = weights,
                   .scales = node.inputs[layer.scales]};
  if (node.has_input(layer.zero_points)) all.zero_points = node.inputs[layer.zero_points];
  blocks_.emplace(all, target);
  // By the mean, so that a token's last digits do not depend on where the others go.
  if (size.slots > 2 * size.experts) {
    expanded_size_ = round_up(size.depth, kernels::kLeastBlock) * kernels_.panel_columns;
    expanded_ = target.builder.scratch({target.threads(), expanded_size_}).address;
  }
}

float* ExpertGemm::run(const Frame& frame, std::span<const ExpertBand> bands, const float* a,
                       const int64_t* offsets) const {
  const int64_t wanted = frame.threads.count() == 1 ? 1 : 4 * frame.threads.count();
  const int64_t across = std::min(ceil_div(wanted, std::ssize(bands)), panels_.count());
  float* results = frame.at(results_);
  frame.threads.for_each(std::ssize(bands) * across, [&](int64_t task, int thread_id) {
    const auto& [expert, slot, rows] = bands[task / across];
    const int64_t column = panels_.start(panels_.count() * (task % across) / across);
    const int64_t end = panels_.start(panels_.count() * (task % across + 1) / across);
    multiply(frame,
             {.a = offsets != nullptr ? a : a + slot * size_.depth,
              .a_stride = size_.depth,
              .row_offsets = offsets != nullptr ? offsets + slot : nullptr,
              .depth_offsets = depth_offsets_.data(),
              .depth = size_.depth,
              .c = {results + slot * size_.columns + column, size_.columns, rows, end - column},
              .epilogue = {floats_at(frame, bias_, expert * size_.columns + column)}},
             expert, column, thread_id);
  });
  return results;
}

void ExpertGemm::multiply(const Frame& frame, kernels::Gemm gemm, int64_t expert, int64_t column,
                          int thread_id) const {
  if (!blocks_) {
    const int64_t skipped = (expert * panels_.padded_columns() + column) * size_.depth;
    gemm.b = frame.at<std::byte>(floats_) + byte_size_of(float_type_, skipped);
    gemm.b_storage = storage_of(float_type_);
    return kernels_.multiply(gemm);
  }
  const kernels::BlockMatrix b = blocks_->at(frame);
  const int64_t first = expert * size_.columns + column;
  const kernels::Block c = gemm.c;
  const float* bias = gemm.epilogue.bias;
  if (expanded_size_ == 0) {
    for (int64_t row = 0; row < c.rows; ++row) {
      const float* a =
          gemm.a + (gemm.row_offsets != nullptr ? gemm.row_offsets[row] : row * gemm.a_stride);
      kernels_.blocks->multiply_row(
          {a, &b, first, {c.data + row * c.stride, c.stride, 1, c.columns}, bias});
    }
    return;
  }
  float* panel = frame.at(expanded_) + thread_id * expanded_size_;
  gemm.b = panel;
  for (int64_t done = 0; done < c.columns; done += kernels_.panel_columns) {
    const int64_t width = std::min(kernels_.panel_columns, c.columns - done);
    kernels_.blocks->expand(b, first + done, {panel, width, size_.depth, width});
    gemm.c = {c.data + done, c.stride, c.rows, width};
    gemm.epilogue.bias = bias != nullptr ? bias + done : nullptr;
    kernels_.multiply(gemm);
  }
}

}  // namespace pellucid::cpu
