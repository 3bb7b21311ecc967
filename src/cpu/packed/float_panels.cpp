#include "cpu/packed/float_panels.h"

#include <algorithm>

#include "cpu/packed/halves.h"

namespace pellucid::cpu {
namespace {

/// A row of a panel: `columns` elements from `plain` in the tensor, and `width` from `packed` in
/// the form.
struct PanelRow {
  int64_t plain;
  int64_t packed;
  int64_t columns;
  int64_t width;
};

/// Calls `visit(matrix, panel)` for each panel of each matrix.
template <typename Visit>
void for_each_panel(const kernels::Kernels& kernels, const Matrices& matrices,
                    const Threads& threads, const Visit& visit) {
  const int64_t count = Panels(kernels, matrices.columns).count();
  const int64_t grain = ceil_div(kGrain, matrices.depth() * kernels.panel_columns);
  threads.for_ranges(std::ssize(matrices.offsets) * count, grain,
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t task = begin; task < end; ++task)
                         visit(task / count, task % count);
                     });
}

template <typename Visit>
void for_each_panel_row(const kernels::Kernels& kernels, const Matrices& matrices,
                        const Threads& threads, const Visit& visit) {
  const Panels panels(kernels, matrices.columns);
  for_each_panel(kernels, matrices, threads, [&](int64_t matrix, int64_t panel) {
    const int64_t first = panels.start(panel);
    const int64_t columns = panels.start(panel + 1) - first;
    PanelRow row{.packed = (matrix * panels.padded_columns() + first) * matrices.depth(),
                 .columns = columns,
                 .width = round_up(columns, kernels.lanes)};
    for (int64_t tap = 0; tap < matrices.taps; ++tap) {
      row.plain =
          matrices.offsets[matrix] + first * matrices.column_stride + tap * matrices.tap_stride;
      for (int64_t k = 0; k < matrices.run; ++k) {
        visit(row);
        row.plain += matrices.run_stride;
        row.packed += row.width;
      }
    }
  });
}

/// For matrices whose rows are contiguous. Panel by panel they would be read a line here and a line
/// there, which no prefetcher follows, so all panels get a few rows at a time.
void pack_by_bands(const kernels::Kernels& kernels, const Matrices& matrices, const float* from,
                   float* to, const Threads& threads) {
  const Panels panels(kernels, matrices.columns);
  const int64_t depth = matrices.run;
  constexpr int64_t kLeastRows = 16;
  constexpr int64_t kBandSize = 2048;
  const int64_t height = std::max(kLeastRows, kBandSize / panels.padded_columns());
  const int64_t bands = ceil_div(depth, height);
  const auto pack_band = [&](int64_t matrix, int64_t top) {
    const float* rows = from + matrices.offsets[matrix] + top * matrices.run_stride;
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const int64_t first = panels.start(panel);
      const int64_t columns = panels.start(panel + 1) - first;
      kernels.pack_panel(rows + first, matrices.run_stride, 1, std::min(height, depth - top),
                         columns,
                         to + (matrix * panels.padded_columns() + first) * depth +
                             top * panels.padded_width(panel));
    }
  };
  threads.for_ranges(std::ssize(matrices.offsets) * bands,
                     ceil_div(kGrain, std::min(height, depth) * matrices.columns),
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t task = begin; task < end; ++task)
                         pack_band(task / bands, task % bands * height);
                     });
}

}  // namespace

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
  if (matrices.column_stride == 1 && matrices.taps == 1) {
    return pack_by_bands(kernels, matrices, from, to, threads);
  }
  const Panels panels(kernels, matrices.columns);
  for_each_panel(kernels, matrices, threads, [&](int64_t matrix, int64_t panel) {
    pack_panel(kernels, matrices, panel, from + matrices.offsets[matrix],
               to + (matrix * panels.padded_columns() + panels.start(panel)) * matrices.depth());
  });
}

Tensor FloatPanels::pack(const Tensor& plain, const Target& target) const {
  const Threads& threads = target.builder.options().threads;
  const Tensor source = narrows ? narrowest(plain, target.kernels) : plain;
  Tensor form = target.memory.allocate(packed_shape(target.kernels), source.type());
  if (source.type() == ElementType::kFloat32) {
    pack_into(target.kernels, plain.values<float>().data(), form.values<float>().data(), threads);
    return form;
  }
  const auto* from = reinterpret_cast<const uint16_t*>(source.data());
  auto* to = reinterpret_cast<uint16_t*>(form.data());
  const int64_t stride = matrices.column_stride;
  for_each_panel_row(target.kernels, matrices, threads, [=](const PanelRow& row) {
    if (stride == 1) {
      std::copy_n(from + row.plain, row.columns, to + row.packed);
    } else {
      for (int64_t i = 0; i < row.columns; ++i) to[row.packed + i] = from[row.plain + i * stride];
    }
    std::fill_n(to + row.packed + row.columns, row.width - row.columns, 0);
  });
  return form;
}

bool FloatPanels::can_unpack(const Weight& weight) const {
  return matrices.size() == weight.size();
}

void FloatPanels::unpack(const Tensor& packed, Tensor& plain,
                         const kernels::Kernels& kernels) const {
  fill_as(packed.type(), plain, kernels, [&](Tensor& narrow) {
    visit_type(Types<float>() + kHalfTypes, packed.type(), [&]<typename T>(T) {
      const T* from = packed.values<T>().data();
      T* to = narrow.values<T>().data();
      for_each_panel_row(kernels, matrices, Threads(), [&](const PanelRow& row) {
        for (int64_t i = 0; i < row.columns; ++i) {
          to[row.plain + i * matrices.column_stride] = from[row.packed + i];
        }
      });
    });
  });
}

}  // namespace pellucid::cpu
