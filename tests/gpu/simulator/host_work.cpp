#include "gpu/simulator/host_work.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace pellucid::simulator {
namespace {

using namespace gpu;

/// Divides a row among its lanes as a GPU does, and takes them in turn.
struct Team {
  uint32_t lanes = 1;

  template <typename Term, typename Combine>
  float fold(uint32_t length, float start, const Term& term, const Combine& combine) const {
    float value = start;
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      value = combine(value, fold_lane(lane, lanes, length, start, term, combine));
    }
    return value;
  }

  template <typename Body>
  void for_each(uint32_t length, const Body& body) const {
    for (uint32_t i = 0; i < length; ++i) body(i);
  }
};

// Backwards, so that nothing comes to rely on the order.

void run(const WorksOnElements auto& kernel, const Pointers& at) {
  for (uint32_t element = kernel.elements(); element-- > 0;) kernel.compute(element, at);
}

void run(const WorksOnRows auto& kernel, const Pointers& at) {
  const Team team{kernel.rows.lanes()};
  for (uint32_t row = kernel.rows.count; row-- > 0;) kernel.compute(row, team, at);
}

float finished(float sum, const Epilogue& epilogue, const Pointers& at, int64_t channel,
               int64_t place, float beta = 1) {
  if (epilogue.has_bias) sum += at.in(kBias)[channel];
  if (epilogue.has_residual) sum += beta * at.in(kResidual)[place];
  if (epilogue.activation == Activation::kRelu) return maximum(sum, 0);
  if (epilogue.activation == Activation::kGeluTanh)
    return Instruction{Operation::kGeluTanh}.apply(&sum);
  return sum;
}

/// a b, for row-major a [rows, depth] and b [depth, columns].
std::vector<float> multiply(std::vector<float> a, std::vector<float> b, int64_t depth,
                            bool in_tf32) {
  if (in_tf32) {
    std::ranges::transform(a, a.begin(), to_tf32);
    std::ranges::transform(b, b.begin(), to_tf32);
  }
  const int64_t rows = std::ssize(a) / depth;
  const int64_t columns = std::ssize(b) / depth;
  std::vector<float> sums(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t k = 0; k < depth; ++k) {
      const float factor = a[row * depth + k];
      for (int64_t i = 0; i < columns; ++i) sums[row * columns + i] += factor * b[k * columns + i];
    }
  }
  return sums;
}

/// A row for each channel and tap, and a column for each output pixel.
std::vector<float> unfolded(const float* image, int64_t channels, const Window& y,
                            const Window& x) {
  std::vector<float> taps;
  taps.reserve(channels * y.kernel * x.kernel * y.output * x.output);
  for (int64_t c = 0; c < channels; ++c, image += int64_t{y.input} * x.input) {
    for (int k = 0; k < y.kernel * x.kernel; ++k) {
      for (int pixel = 0; pixel < y.output * x.output; ++pixel) {
        const int row = y.tap(pixel / x.output, k / x.kernel);
        const int column = x.tap(pixel % x.output, k % x.kernel);
        taps.push_back(y.is_inside(row) && x.is_inside(column) ? image[row * x.input + column] : 0);
      }
    }
  }
  return taps;
}

void run(const Convolution& work, const Pointers& at) {
  const int64_t channels = work.channels / work.groups;
  const int64_t filters = work.filters / work.groups;
  const int64_t depth = channels * work.y.kernel * work.x.kernel;
  const int64_t pixels = int64_t{work.y.output} * work.x.output;
  for (int64_t part = 0; part < int64_t{work.batch} * work.groups; ++part) {
    const int64_t first_filter = part % work.groups * filters;
    const float* weights = at.in(kWeights) + first_filter * depth;
    const float* image = at.in(kData) + part * channels * work.y.input * work.x.input;
    const std::vector<float> sums =
        multiply({weights, weights + filters * depth}, unfolded(image, channels, work.y, work.x),
                 depth, work.may_use_tf32);
    for (int64_t i = 0; i < filters * pixels; ++i) {
      const int64_t place = part * filters * pixels + i;
      at.out()[place] = finished(sums[i], work.epilogue, at, first_filter + i / pixels, place);
    }
  }
}

std::vector<float> row_major(const float* stack, const Matrices& matrices, int64_t index,
                             int64_t rows, int64_t columns) {
  const float* matrix = stack + index * matrices.batch_stride;
  std::vector<float> copy;
  copy.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      copy.push_back(
          matrix[matrices.is_by_columns ? i * matrices.stride + row : row * matrices.stride + i]);
    }
  }
  return copy;
}

void run(const Gemm& work, const Pointers& at) {
  for (int64_t index = 0; index < work.batch; ++index) {
    const std::vector<float> sums =
        multiply(row_major(at.in(kData), work.data, index, work.rows, work.depth),
                 row_major(at.in(kWeights), work.weights, index, work.depth, work.columns),
                 work.depth, work.may_use_tf32);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t place = index * std::ssize(sums) + i;
      const float value =
          finished(work.alpha * sums[i], work.epilogue, at, i % work.columns, place, work.beta);
      // As cuBLASLt's Relu may do.
      const bool loses_nan = work.epilogue.activation == Activation::kRelu && std::isnan(value);
      at.out()[place] = loses_nan ? 0 : value;
    }
  }
}

}  // namespace

void compute(const Work& work, const Pointers& at) {
  std::visit([&](const auto& kind) { run(kind, at); }, work.kind);
}

float to_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1FFFU);
}

}  // namespace pellucid::simulator
