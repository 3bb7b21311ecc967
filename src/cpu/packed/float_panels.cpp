#include "cpu/packed/float_panels.h"

#include <algorithm>

namespace pellucid::cpu {

Panels::Panels(const kernels::Kernels& kernels, int64_t columns)
    : columns_(columns),
      padded_columns_(round_up(columns, kernels.lanes)),
      width_(kernels.panel_columns),
      count_(1 + ceil_div(std::max<int64_t>(0, columns - kernels.last_panel_columns), width_)) {}

void pack_panel(const kernels::Kernels& kernels, const Matrices& matrices, int64_t panel,
                const float* from, float* to) {
  const Panels panels(kernels, matrices.columns);
  const int64_t columns = panels.start(panel + 1) - panels.start(panel);
  from += panels.start(panel) * matrices.column_stride;
  for (int64_t tap = 0; tap < matrices.taps; ++tap) {
    kernels.pack_panel(from + tap * matrices.tap_stride, matrices.run_stride,
                       matrices.column_stride, matrices.run, columns,
                       to + tap * matrices.run * round_up(columns, kernels.lanes));
  }
}

void pack_matrix(const kernels::Kernels& kernels, const Matrices& matrices, const float* from,
                 float* to) {
  const Panels panels(kernels, matrices.columns);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    pack_panel(kernels, matrices, panel, from, to + panels.start(panel) * matrices.depth());
  }
}

Shape FloatPanels::packed_shape(const kernels::Kernels& kernels) const {
  return {std::ssize(matrices.offsets), matrices.depth(),
          Panels(kernels, matrices.columns).padded_columns()};
}

void FloatPanels::pack_into(const kernels::Kernels& kernels, const float* from, float* to,
                            const Threads& threads) const {
  const Panels panels(kernels, matrices.columns);
  const int64_t grain = ceil_div(kGrain, matrices.depth() * kernels.panel_columns);
  threads.for_ranges(
      std::ssize(matrices.offsets) * panels.count(), grain, [&](int64_t begin, int64_t end, int) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t matrix = task / panels.count();
          const int64_t panel = task % panels.count();
          pack_panel(
              kernels, matrices, panel, from + matrices.offsets[matrix],
              to + (matrix * panels.padded_columns() + panels.start(panel)) * matrices.depth());
        }
      });
}

Tensor FloatPanels::pack(const Tensor& plain, const Target& target) const {
  Tensor form = target.memory.allocate(packed_shape(target.kernels));
  pack_into(target.kernels, plain.values<float>().data(), form.values<float>().data(),
            target.builder.options().threads);
  return form;
}

bool FloatPanels::can_unpack(const Weight& weight) const {
  return std::ssize(matrices.offsets) * matrices.depth() * matrices.columns == weight.size();
}

void FloatPanels::unpack(const Tensor& packed, Tensor& plain,
                         const kernels::Kernels& kernels) const {
  const float* from = packed.values<float>().data();
  float* const to = plain.values<float>().data();
  const Panels panels(kernels, matrices.columns);
  for (const int64_t offset : matrices.offsets) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const int64_t first = panels.start(panel);
      const int64_t columns = panels.start(panel + 1) - first;
      for (int64_t k = 0; k < matrices.depth(); ++k, from += round_up(columns, kernels.lanes)) {
        float* row = to + offset + k / matrices.run * matrices.tap_stride +
                     k % matrices.run * matrices.run_stride;
        for (int64_t i = 0; i < columns; ++i) row[(first + i) * matrices.column_stride] = from[i];
      }
    }
  }
}

}  // namespace pellucid::cpu
