#include "kernels/integer/output.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_FLATTEN OutputPanel::OutputPanel(const IntegerOutput& all, int64_t first_column,
                                     int64_t columns, const int32_t* column_sums,
                                     int32_t a_zero_point)
    : first_rounding_(all.first_result, all.first_term),
      addend_(all.addend_term),
      narrower_(all.result),
      output_(all),
      bounds_(bounds_of(all.epilogue)),
      column_(first_column),
      last_lanes_((columns - 1) % kLanes + 1) {
  for_each_vector(columns, [&](auto lanes, int64_t i) {
    const int64_t v = i / kLanes;
    first_sums[v] = splat_integer(-a_zero_point) * load_step(column_sums + i);
    if (all.offsets != nullptr) {
      int32_t offsets[kLanes] = {};
      __builtin_memcpy(offsets, all.offsets + column_ + i, lanes.size() * sizeof(int32_t));
      first_sums[v] += load_step(offsets);
    }
    if (const Source& given = all.scales; given.data != nullptr) {
      scales_[v] = splat(all.factor) *
                   (given.repeats ? splat(*given.data) : lanes.load(given.data + column_ + i)) /
                   splat(all.divisor);
    }
    if (all.bias != nullptr) bias_[v] = lanes.load(all.bias + column_ + i) / splat(all.divisor);
  });
}

template <int kVectors>
HWY_FLATTEN HWY_NOINLINE void OutputPanel::store_rows(const Integers (*sums)[kVectors], int64_t row,
                                                      int64_t rows) const {
  for (int64_t r = 0; r < rows; ++r) {
    Integers tile[1][kVectors];
    unroll<kVectors>([&](int v) { tile[0][v] = sums[r][v]; });
    if (last_lanes_ == kLanes) {
      store_tile(tile, row + r, kWhole);
    } else {
      store_tile(tile, row + r, Part{last_lanes_});
    }
  }
}

template void OutputPanel::store_rows(const Integers (*)[1], int64_t, int64_t) const;
template void OutputPanel::store_rows(const Integers (*)[2], int64_t, int64_t) const;
#if HWY_ARCH_ARM || HWY_TARGET == HWY_AVX3
template void OutputPanel::store_rows(const Integers (*)[3], int64_t, int64_t) const;
template void OutputPanel::store_rows(const Integers (*)[4], int64_t, int64_t) const;
#endif

void activate_floats(const IntegerOutput& output, int64_t row, int64_t rows, int64_t columns) {
  if (output.gives_bytes) return;
  const Block y{static_cast<float*>(output.data) + row * output.stride, output.stride, rows,
                columns};
  if (const Bounds bounds = bounds_of(output.epilogue); bounds.rounds) round_block(bounds, y);
  activate(output.epilogue, y);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
