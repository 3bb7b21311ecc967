#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {
namespace {

constexpr int kSide = 16;
constexpr hn::FixedTag<uint8_t, kSide> kRowTag;
using Row = hn::Vec<decltype(kRowTag)>;

/// Four perfect shuffles of 16 rows swap the bits of the row with those of the column.
HWY_INLINE void transpose_square(const uint8_t* x, int64_t x_stride, uint8_t* y, int64_t y_stride) {
  Row rows[2][kSide];
  unroll<kSide>([&](int r) { rows[0][r] = hn::LoadU(kRowTag, x + r * x_stride); });
  unroll<4>([&](int round) {
    const Row* from = rows[round % 2];
    Row* to = rows[1 - round % 2];
    unroll<kSide / 2>([&](int r) {
      to[2 * r] = hn::InterleaveLower(kRowTag, from[r], from[r + kSide / 2]);
      to[2 * r + 1] = hn::InterleaveUpper(kRowTag, from[r], from[r + kSide / 2]);
    });
  });
  unroll<kSide>([&](int r) { hn::StoreU(rows[0][r], kRowTag, y + r * y_stride); });
}

/// Calls `body` with the start of each 16 of `count`. The last overlaps the one before.
template <typename Body>
HWY_INLINE void for_each_side(int64_t count, const Body& body) {
  for (int64_t i = 0; i < count; i += kSide) body(lesser(i, count - kSide));
}

}  // namespace

HWY_FLATTEN void transpose(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t columns,
                           uint8_t* y, int64_t y_stride) {
  if (rows >= kSide && columns >= kSide) {
    for_each_side(rows, [&](int64_t r) {
      for_each_side(columns, [&](int64_t c) {
        transpose_square(x + c * x_stride + r, x_stride, y + r * y_stride + c, y_stride);
      });
    });
  } else if (rows >= kSide && columns == 3 && y_stride == 3) {
    // The planes of an image.
    for_each_side(rows, [&](int64_t r) {
      const auto plane = [&](int c) { return hn::LoadU(kRowTag, x + c * x_stride + r); };
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kRowTag, y + 3 * r);
    });
  } else {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < rows; ++r) y[r * y_stride + c] = x[c * x_stride + r];
    }
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
