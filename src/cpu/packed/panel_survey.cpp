#include "cpu/packed/panel_survey.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "cpu/packed/float_panels.h"
#include "cpu/packed/halves.h"
#include "kernels/paired.h"

namespace pellucid::cpu {
namespace {

/// The plain method gives equal columns equal results, and a later ArgMax may see that tie. A
/// sample of their magnitudes tells them apart.
template <typename Bits>
bool has_twins(const Bits* matrix, int64_t depth, const Panels& panels) {
  constexpr int64_t kSamples = 32;
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  std::vector<uint64_t> prints;
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const Bits* const weights = matrix + panels.start(panel) * depth;
    const int64_t width = panels.padded_width(panel);
    for (int64_t i = 0; i < panels.start(panel + 1) - panels.start(panel); ++i) {
      uint64_t print = 0;
      for (int64_t k = 0, samples = 0; k < depth && samples < kSamples; ++k) {
        const auto magnitude = static_cast<Bits>(weights[k * width + i] << 1);
        print = std::rotl(print, 5) * kMultiplier + magnitude;
        samples += magnitude != 0 ? 1 : 0;
      }
      if (print != 0) prints.push_back(print);
    }
  }
  std::ranges::sort(prints);
  return std::ranges::adjacent_find(prints) != prints.end();
}

}  // namespace

Tensor PanelSurvey::pack(const Tensor& panels, const Target& target) const {
  const kernels::PairedKernels& paired = *target.kernels.paired;
  const int64_t matrices = panels.shape()[0];
  const int64_t depth = panels.shape()[1];
  const int64_t size = paired.survey_size(depth, columns);
  Tensor form = target.memory.allocate({matrices, size}, ElementType::kFloat32);
  std::ranges::fill(form.values<float>(), 0.0F);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    const std::byte* const weights = panels.data() + panels.byte_size() / matrices * matrix;
    const Panels cut(target.kernels, columns);
    const int64_t suitable = paired.survey({.depth = depth,
                                            .b = weights,
                                            .b_storage = storage_of(panels.type()),
                                            .c = {.columns = columns}},
                                           &form.values<float>()[matrix * size]);
    if (4 * suitable < 3 * columns ||
        (panels.type() == ElementType::kFloat32
             ? has_twins(reinterpret_cast<const uint32_t*>(weights), depth, cut)
             : has_twins(reinterpret_cast<const uint16_t*>(weights), depth, cut))) {
      return {ElementType::kFloat32, {0}};
    }
  }
  return form;
}

}  // namespace pellucid::cpu
