#include "cpu/packed/panel_survey.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "cpu/packed/halves.h"
#include "kernels/paired.h"

namespace pellucid::cpu {
namespace {

/// The plain method gives equal columns equal results, and a later ArgMax may see that tie.
bool has_twins(std::span<const kernels::ColumnPrint> prints) {
  std::vector<uint64_t> keys;
  for (const kernels::ColumnPrint print : prints) {
    if (print.magnitudes != 0) keys.push_back(std::bit_cast<uint64_t>(print));
  }
  std::ranges::sort(keys);
  return std::ranges::adjacent_find(keys) != keys.end();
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
    std::vector<kernels::ColumnPrint> prints(columns);
    const int64_t suitable =
        paired.survey({.depth = depth,
                       .b = panels.data() + panels.byte_size() / matrices * matrix,
                       .b_storage = storage_of(panels.type()),
                       .c = {.columns = columns}},
                      &form.values<float>()[matrix * size], prints.data());
    if (4 * suitable < 3 * columns || has_twins(prints)) return {ElementType::kFloat32, {0}};
  }
  return form;
}

}  // namespace pellucid::cpu
