#include "cpu/matmul/packing.h"

#include <algorithm>

#include <fmt/core.h>

namespace pellucid::cpu {
namespace {

void pack_all(const kernels::Kernels& kernels, const Matrices& matrices, const float* from,
              float* to, const Threads& threads) {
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

/// The inverse of pack_all().
void unpack_all(const kernels::Kernels& kernels, const Matrices& matrices, const float* from,
                float* to) {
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

Operand packing_source(std::string_view name, const Target& target) {
  const Tensor* weight = target.builder.constant(name);
  if (weight == nullptr) return target.builder.input(name);
  return {Layout::dense(weight->shape(), row_major(weight->rank())), weight->type()};
}

Address plan_packing(std::string_view name, const Operand& operand, Matrices matrices,
                     const Target& target) {
  PlanBuilder& builder = target.builder;
  const kernels::Kernels& kernels = target.kernels;
  const Shape shape{std::ssize(matrices.offsets), matrices.depth(),
                    Panels(kernels, matrices.columns).padded_columns()};
  if (const Tensor* weight = builder.constant(name)) {
    std::string form =
        fmt::format("panels {} {} {} {} {}", to_string(shape), matrices.column_stride,
                    matrices.run_stride, matrices.taps, matrices.tap_stride);
    const auto pack = [&] {
      Tensor packed = target.memory.allocate(shape);
      pack_all(kernels, matrices, weight->values<float>().data(), packed.values<float>().data(),
               builder.options().threads);
      return packed;
    };
    Packing packing{std::move(form), pack};
    if (std::ssize(matrices.offsets) * matrices.depth() * matrices.columns == weight->size()) {
      packing.unpack = [&kernels, matrices](const Tensor& packed, Tensor& plain) {
        unpack_all(kernels, matrices, packed.values<float>().data(), plain.values<float>().data());
      };
    }
    return builder.packed(*weight, std::move(packing));
  }
  const Address packed = builder.scratch(shape).address;
  builder.emit([&kernels, matrices = std::move(matrices), from = operand.address,
                packed](const Frame& frame) {
    pack_all(kernels, matrices, frame.at(from), frame.at(packed), frame.threads);
  });
  return packed;
}

}  // namespace pellucid::cpu
