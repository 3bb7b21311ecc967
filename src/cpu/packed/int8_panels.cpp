#include "cpu/packed/int8_panels.h"

#include <cstring>

#include "core/system/memory_budget.h"

namespace pellucid::cpu {
namespace {

/// Of the columns from `first` on, among `count` zero points that repeat.
kernels::ZeroPoints zero_points_from(const uint8_t* all, int64_t count, int64_t first) {
  static constexpr uint8_t kZero = 0;
  if (count == 0) return {&kZero};
  return {all + first % count, count > 1 ? 1 : 0};
}

kernels::IntegerMatrix matrix_of(const Int8Panels& panels, std::span<const int64_t> depth) {
  return {panels.matrices.columns, panels.matrices.column_stride, panels.steps(), depth.data(),
          panels.is_signed};
}

const uint8_t* bytes_in(const Tensor& tensor) {
  return reinterpret_cast<const uint8_t*>(tensor.data());
}

}  // namespace

std::vector<int64_t> Int8Panels::depth_offsets() const {
  count_table(steps() * kernels::kStepDepth, sizeof(int64_t));
  std::vector<int64_t> offsets(steps() * kernels::kStepDepth, kernels::kNoWeight);
  for (int64_t k = 0; k < matrices.depth(); ++k) {
    offsets[k / run * round_up(run, kernels::kStepDepth) + k % run] = matrices.offset_of(k, 0);
  }
  return offsets;
}

int64_t Int8Panels::pack_matrix(const kernels::Kernels& kernels, std::span<const int64_t> depth,
                                int64_t index, const uint8_t* from, const uint8_t* zero_points,
                                std::byte* to) const {
  const int64_t start = index * matrix_bytes(kernels);
  return start + integer_gemm_kernels(kernels).pack(
                     matrix_of(*this, depth), from + matrices.offsets[index],
                     zero_points_from(zero_points, zero_point_count, index * matrices.columns),
                     to + start);
}

Tensor Int8Panels::pack(const Tensor& plain, const Target& target) const {
  const std::vector<int64_t> depth = depth_offsets();
  const int64_t count = std::ssize(matrices.offsets);
  const Shape most{count * matrix_bytes(target.kernels)};
  const bool may_shrink = integer_gemm_kernels(target.kernels).splits_weights;
  Tensor roomy = may_shrink ? Tensor(ElementType::kUint8, most)
                            : target.memory.allocate(most, ElementType::kUint8);
  int64_t end = 0;
  for (int64_t i = 0; i < count; ++i) {
    end = pack_matrix(target.kernels, depth, i, bytes_in(plain), constant_zero_points.bytes(),
                      roomy.data());
  }
  if (!may_shrink) return roomy;
  Tensor form = target.memory.allocate({end}, ElementType::kUint8);
  std::memcpy(form.data(), roomy.data(), end);
  return form;
}

void Int8Panels::unpack(const Tensor& packed, Tensor& plain,
                        const kernels::Kernels& kernels) const {
  const std::vector<int64_t> depth = depth_offsets();
  for (int64_t i = 0; i < std::ssize(matrices.offsets); ++i) {
    integer_gemm_kernels(kernels).unpack(
        matrix_of(*this, depth), packed.data() + i * matrix_bytes(kernels),
        reinterpret_cast<uint8_t*>(plain.data()) + matrices.offsets[i]);
  }
}

Tensor Int16WinogradFilters::pack(const Tensor& plain, const Target& target) const {
  const int64_t count = zero_points.is_present() ? zero_points.tensor.size() : 0;
  const kernels::IntegerFilters filters{bytes_in(plain), plain.shape()[0], plain.shape()[1],
                                        plain.type() == ElementType::kInt8,
                                        zero_points_from(zero_points.bytes(), count, 0)};
  if (!winograd->is_exact(filters)) return Tensor(ElementType::kUint8, {0});
  Tensor form = target.memory.allocate({winograd->packed_bytes(filters.channels, filters.count)},
                                       ElementType::kUint8);
  winograd->pack(filters, form.data());
  return form;
}

}  // namespace pellucid::cpu
