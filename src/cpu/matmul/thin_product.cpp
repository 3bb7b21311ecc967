#include "cpu/matmul/thin_product.h"

#include <algorithm>

#include "cpu/matmul/gemm.h"

namespace pellucid::cpu {
namespace {

/// Beyond this, the GEMM's use of each weight for several rows makes up for its packing.
constexpr int64_t kMostThinRows = 4;
/// Of neighbouring elements in the matrix, along which the vectors lie.
constexpr int64_t kLeastRun = 16;
/// A task's outputs, which stay in the first-level cache. The more they are, the longer a stream
/// runs before the prefetcher must find the next.
constexpr int64_t kThinOutputs = 4096;
constexpr int64_t kLeastThinOutputs = 1024;
/// So many rows of the matrix stream side by side, which the processor's prefetcher can follow.
constexpr int64_t kStreams = 8;
/// Sums this long are kept apart from the total, as the GEMM does, so that errors grow slowly.
constexpr int64_t kThinSlice = 512;

/// The products of some vectors with a matrix, for each of a stack of those. With one column on
/// the right the factors change places: the vector is that column.
struct ThinProductAction {
  void dot(const float* vector, const float* matrix, int64_t count, const float* residual,
           float* y) const {
    for (int64_t k = 0; k < depth; k += kThinSlice * kernels.lanes) {
      kernels.dot_rows({matrix + k, output_stride}, count,
                       std::min(kThinSlice * kernels.lanes, depth - k), vector + k,
                       k == 0 ? residual : y, y);
    }
  }

  void combine(const float* vector, const float* matrix, int64_t count, const float* residual,
               float* y) const {
    alignas(64) float sums[kThinOutputs];
    for (int64_t slice = 0; slice < depth; slice += kThinSlice, residual = y) {
      const int64_t end = std::min(depth, slice + kThinSlice);
      for (int64_t k = slice; k < end; k += kStreams) {
        kernels.combine_rows(
            {matrix + k * depth_stride, stream_offsets.data(), std::min(kStreams, end - k)},
            vector + k, 0, k == slice ? nullptr : sums, sums, count);
      }
      if (residual == nullptr) {
        std::copy_n(sums, count, y);
      } else {
        kernels.binary(kernels::Binary::kAdd, {sums}, {residual}, {y, 0, 1, count});
      }
    }
  }

  void run_task(const Frame& frame, int64_t member, int64_t first, int64_t count) const {
    const float* part = frame.at(matrices) + matrix_offsets[member] + first * output_stride;
    for (int64_t row = 0; row < rows; ++row) {
      const float* vector = frame.at(vectors) + vector_offsets[member] + row * row_stride;
      const int64_t place = (member * rows + row) * outputs + first;
      const kernels::Epilogue rest = epilogue.at(frame, place, has_one_channel ? 0 : first);
      const kernels::Block y{frame.at(output) + place, 0, 1, count};
      depth_stride == 1 ? dot(vector, part, count, rest.residual, y.data)
                        : combine(vector, part, count, rest.residual, y.data);
      if (rest.bias != nullptr)
        kernels.binary(kernels::Binary::kAdd, {y.data}, {rest.bias, 0, has_one_channel}, y);
      if (rest.function.kind != kernels::Unary::kIdentity)
        kernels.unary(rest.function, {y.data}, y);
      if (rest.slopes != nullptr)
        kernels.binary(kernels::Binary::kPRelu, {y.data}, {rest.slopes, 0, has_one_channel}, y);
    }
  }

  void operator()(const Frame& frame) const {
    // For dot_rows() the same on any number of threads, since it sums a last few rows in another
    // order.
    const int64_t share = round_up(ceil_div(outputs, frame.threads.count()), 16);
    const int64_t step = depth_stride == 1
                             ? std::min(kLeastThinOutputs, round_up(ceil_div(kGrain, depth), 16))
                             : std::clamp(share, kLeastThinOutputs, kThinOutputs);
    const int64_t parts = ceil_div(outputs, step);
    frame.threads.for_ranges(
        std::ssize(matrix_offsets) * parts, ceil_div(2 * kGrain, std::min(step, outputs) * depth),
        [&](int64_t begin, int64_t end, int) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t first = task % parts * step;
            run_task(frame, task / parts, first, std::min(step, outputs - first));
          }
        });
  }

  const kernels::Kernels& kernels;
  Address vectors;
  std::vector<int64_t> vector_offsets;
  int64_t rows;
  int64_t row_stride;
  Address matrices;
  std::vector<int64_t> matrix_offsets;
  int64_t depth;
  int64_t outputs;
  /// Within a matrix. One of them is 1.
  int64_t depth_stride;
  int64_t output_stride;
  std::vector<int64_t> stream_offsets;
  Address output;
  PlannedEpilogue epilogue;
  bool has_one_channel;
};

Layout transposed(const Layout& matrices) {
  AxisOrder axes = row_major(matrices.rank());
  std::swap(axes.end()[-2], axes.back());
  return matrices.permuted(axes);
}

bool suits_in_place(const Layout& vectors, const Layout& matrices) {
  const bool has_long_columns =
      matrices.strides.end()[-2] == 1 && matrices.shape.end()[-2] >= kLeastRun;
  const bool has_long_rows = matrices.strides.back() == 1 && matrices.shape.back() >= kLeastRun &&
                             matrices.strides.end()[-2] != 1;
  return vectors.shape.end()[-2] <= kMostThinRows && vectors.strides.back() == 1 &&
         (has_long_columns || has_long_rows);
}

}  // namespace

bool is_thin_product(const Layout& a, const Layout& b, bool is_constant) {
  if (b.shape.back() == 1) return suits_in_place(transposed(b), transposed(a));
  // A stack on the left that meets one matrix is one tall matrix.
  const bool is_tall = leading(b, 2).size() == 1 && leading(a, 1).size() > kMostThinRows;
  return !is_constant && !is_tall && suits_in_place(a, b);
}

void emit_thin_product(const Operand& a, const Operand& b, const Operand& output,
                       const PlannedEpilogue& epilogue, const Target& target) {
  const bool swaps = b.shape.back() == 1;
  const Operand vectors = swaps ? b.viewed(transposed(b)) : a;
  const Operand matrices = swaps ? a.viewed(transposed(a)) : b;
  const Shape batch(output.shape.begin(), output.shape.begin() + std::max(a.rank(), b.rank()) - 2);
  const int64_t depth_stride = matrices.strides.end()[-2];
  target.builder.emit(ThinProductAction{
      .kernels = target.kernels,
      .vectors = vectors.address,
      .vector_offsets = offsets_of(leading(vectors, 2).broadcast(batch)),
      .rows = vectors.shape.end()[-2],
      .row_stride = vectors.strides.end()[-2],
      .matrices = matrices.address,
      .matrix_offsets = offsets_of(leading(matrices, 2).broadcast(batch)),
      .depth = vectors.shape.back(),
      .outputs = matrices.shape.back(),
      .depth_stride = depth_stride,
      .output_stride = matrices.strides.back(),
      .stream_offsets = offsets_of({{kStreams}, {depth_stride}}),
      .output = output.address,
      .epilogue = epilogue,
      .has_one_channel = swaps,
  });
}

}  // namespace pellucid::cpu
