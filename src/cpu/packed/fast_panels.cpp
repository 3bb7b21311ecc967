#include "cpu/packed/fast_panels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/numeric/exact_sums.h"
#include "cpu/packed/halves.h"

namespace pellucid::cpu {
namespace {

/// Beside the largest, which is 1.
constexpr float kLeastEqualizer = 0x1p-30F;

/// Weights that select or count would lose their exact results. Extreme ones would leave the range
/// of floats when they are squared.
bool stay_float32(std::span<const float> weights, const kernels::Kernels& kernels) {
  float largest = 0;
  float least = 0;
  const int64_t count = std::ssize(weights);
  kernels.reduce_rows(kernels::Reduction::kMax, {weights.data()}, 1, count, 1, &largest);
  kernels.reduce_rows(kernels::Reduction::kMin, {weights.data()}, 1, count, 1, &least);
  largest = std::max(largest, -least);
  return !(largest >= 1e-12F && largest <= 1e12F) || has_exact_sums(weights);
}

/// The root mean square of each row, once the columns have equal norms, over the largest of those.
void find_equalizers(const float* matrix, const Panels& panels, std::span<float> equalizers,
                     const kernels::Kernels& kernels) {
  const int64_t depth = std::ssize(equalizers);
  std::ranges::fill(equalizers, 0.0F);
  std::vector<float> squares(depth * kernels.last_panel_columns);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const int64_t width = panels.padded_width(panel);
    kernels.unary({kernels::Unary::kSquare}, {matrix + panels.start(panel) * depth},
                  {squares.data(), 0, 1, depth * width});
    std::array<float, kernels::kMostPanelColumns> shares{};
    kernels.reduce_columns(kernels::Reduction::kSum, {squares.data(), width}, depth, width, 1,
                           shares.data());
    for (float& share : shares) share = share > 1e-30F ? 1 / share : 0;
    kernels.dot_rows({squares.data(), width}, depth, width, shares.data(), equalizers.data(),
                     equalizers.data());
  }
  const float largest = std::ranges::max(equalizers);
  for (float& each : equalizers) {
    each = largest > 0 ? std::max(std::sqrt(each / largest), kLeastEqualizer) : 1;
  }
}

}  // namespace

int64_t column_words(std::span<const kernels::DepthSlice> slices) {
  int64_t words = 0;
  for (const kernels::DepthSlice& slice : slices) words += 1 + ceil_div(slice.length, 2);
  return words;
}

Tensor FastPanels::pack(const Tensor& plain, const Target& target) const {
  const kernels::Kernels& kernels = target.kernels;
  const Tensor floats =
      plain.type() == ElementType::kFloat32 ? plain : Widened().pack(plain, target);
  if (stay_float32(floats.values<float>(), kernels)) return {ElementType::kInt16, {0}};
  WeightMemory passing;
  const Tensor unrounded = std::visit(
      [&](const auto& format) { return format.pack(floats, {target.builder, kernels, passing}); },
      source);

  std::vector<kernels::DepthSlice> slices;
  slices.reserve(slice_lengths.size());
  for (const int64_t length : slice_lengths) slices.push_back({0, length});
  const int64_t depth = std::reduce(slice_lengths.begin(), slice_lengths.end());
  const Panels panels(kernels, columns);
  const int64_t words = equalizer_words(depth) + column_words(slices) * panels.padded_columns();
  Tensor form = target.memory.allocate({matrices, 2 * words}, ElementType::kInt16);
  auto* const all = reinterpret_cast<uint32_t*>(form.data());
  const auto matrix_at = [&](int64_t matrix) {
    return unrounded.values<float>().data() + start + matrix * depth * panels.padded_columns();
  };

  const Threads& threads = target.builder.options().threads;
  std::vector<float> inverses(matrices * depth);
  threads.for_each(matrices, [&](int64_t matrix, int) {
    const std::span equalizers(reinterpret_cast<float*>(all + matrix * words), depth);
    find_equalizers(matrix_at(matrix), panels, equalizers, kernels);
    std::ranges::transform(equalizers, &inverses[matrix * depth], [](float x) { return 1 / x; });
  });
  threads.for_each(matrices * panels.count(), [&](int64_t task, int) {
    const int64_t matrix = task / panels.count();
    const int64_t first = panels.start(task % panels.count());
    kernels.fast->round_panel(
        matrix_at(matrix) + first * depth, panels.padded_width(task % panels.count()),
        view_of(slices), &inverses[matrix * depth],
        all + matrix * words + equalizer_words(depth) + first * column_words(slices));
  });
  return form;
}

}  // namespace pellucid::cpu
