#include "cpu/packed/phase_panels.h"

#include <algorithm>

#include "cpu/packed/float_panels.h"

namespace pellucid::cpu {
namespace {

template <typename Visit>
void for_each_in_matrix(const kernels::Kernels& kernels, const PhasePanels& format,
                        const PhasePanels::Taps& phase, int64_t to, int64_t from,
                        const Visit& visit) {
  const int64_t filters = format.filters;
  const int64_t taps = format.taps;
  const Panels panels(kernels, phase.width * filters);
  std::vector<int64_t> offsets;
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    for (const std::vector<int64_t>& places : phase.places) {
      offsets.clear();
      for (int64_t column = panels.start(panel); column < panels.start(panel + 1); ++column) {
        offsets.push_back(from + column % filters * taps + places[column / filters]);
      }
      const int64_t width = std::ssize(offsets);
      for (int64_t c = 0; c < format.channels; ++c, to += round_up(width, kernels.lanes)) {
        for (int64_t i = 0; i < width; ++i) visit(to + i, offsets[i] + c * filters * taps);
      }
    }
  }
}

/// Calls `visit(place in the panels, place in the filters)` for each weight.
template <typename Visit>
void for_each_weight(const kernels::Kernels& kernels, const PhasePanels& format,
                     const Visit& visit) {
  const int64_t group_size = format.channels * format.filters * format.taps;
  int64_t start = 0;
  for (const PhasePanels::Taps& phase : format.phases) {
    for (int64_t group = 0; group < format.groups; ++group) {
      for_each_in_matrix(kernels, format, phase, start, group * group_size, visit);
      start += format.matrix_size(kernels, phase);
    }
  }
}

}  // namespace

int64_t PhasePanels::matrix_size(const kernels::Kernels& kernels, const Taps& phase) const {
  return std::max<int64_t>(1, std::ssize(phase.places) * channels) *
         Panels(kernels, phase.width * filters).padded_columns();
}

int64_t PhasePanels::packed_size(const kernels::Kernels& kernels) const {
  int64_t total = 0;
  for (const Taps& phase : phases) total += groups * matrix_size(kernels, phase);
  return total;
}

void PhasePanels::pack_into(const kernels::Kernels& kernels, const float* plain,
                            float* packed) const {
  std::fill_n(packed, packed_size(kernels), 0.0F);
  for_each_weight(kernels, *this, [=](int64_t to, int64_t from) { packed[to] = plain[from]; });
}

Tensor PhasePanels::pack(const Tensor& plain, const Target& target) const {
  Tensor form = target.memory.allocate({packed_size(target.kernels)});
  pack_into(target.kernels, plain.values<float>().data(), form.values<float>().data());
  return form;
}

bool PhasePanels::can_unpack(const Weight& /*weight*/) const {
  int64_t held = 0;
  for (const Taps& phase : phases) held += phase.width * std::ssize(phase.places);
  return held == taps;
}

void PhasePanels::unpack(const Tensor& packed, Tensor& plain,
                         const kernels::Kernels& kernels) const {
  const float* const source = packed.values<float>().data();
  float* const target = plain.values<float>().data();
  for_each_weight(kernels, *this, [=](int64_t from, int64_t to) { target[to] = source[from]; });
}

}  // namespace pellucid::cpu
