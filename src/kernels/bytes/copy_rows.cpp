#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {
namespace {

/// By the widest moves that fit a row. The last one overlaps the one before.
template <int64_t kWidth>
HWY_INLINE void copy_by(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t length,
                        uint8_t flip, uint8_t* y, int64_t y_stride) {
  if constexpr (kWidth > 1) {
    if (length < kWidth) return copy_by<kWidth / 2>(x, x_stride, rows, length, flip, y, y_stride);
  }
  constexpr hn::CappedTag<uint8_t, kWidth> kMoved;
  const auto flipped = hn::Set(kMoved, flip);
  const auto move = [&](int64_t i) {
    hn::StoreU(hn::Xor(hn::LoadU(kMoved, x + i), flipped), kMoved, y + i);
  };
  const int64_t last = length - kWidth;
  for (int64_t row = 0; row < rows; ++row, x += x_stride, y += y_stride) {
    for (int64_t i = 0; i < last; i += kWidth) move(i);
    move(last);
  }
}

}  // namespace

HWY_FLATTEN void copy_rows(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t length,
                           uint8_t flip, uint8_t* y, int64_t y_stride) {
  if (x_stride == length && y_stride == length) {
    length *= rows;
    rows = 1;
  }
  if (length > 0) copy_by<kSize>(x, x_stride, rows, length, flip, y, y_stride);
}

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
