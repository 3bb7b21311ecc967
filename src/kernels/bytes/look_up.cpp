// A table of 256 bytes, by the widest shuffle that each instruction set has.

#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {
namespace {

#if HWY_ARCH_ARM
/// A shuffle takes 64 entries, and leaves the lanes whose index is beyond them.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    unroll<4>([&](int k) { parts_[k] = vld1q_u8_x4(entries + 64 * k); });
  }

  HWY_INLINE Bytes operator()(Bytes x) const {
    uint8x16_t y = vqtbl4q_u8(parts_[0], x.raw);
    unroll<3>([&](int k) {
      x = x - hn::Set(kByteTag, 64);
      y = vqtbx4q_u8(y, parts_[k + 1], x.raw);
    });
    return Bytes(y);
  }

 private:
  uint8x16x4_t parts_[4];
};
#elif HWY_TARGET == HWY_AVX3
/// A shuffle takes 64 words. Word i holds the entries i and i + 128.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    const auto words = [&](int first) {
      return _mm512_cvtepu8_epi16(_mm256_loadu_epi8(entries + first));
    };
    unroll<4>(
        [&](int k) { parts_[k] = words(32 * k) | _mm512_slli_epi16(words(128 + 32 * k), 8); });
  }

  HWY_INLINE Bytes operator()(Bytes x) const {
    constexpr __mmask64 kOddBytes = 0xAAAA'AAAA'AAAA'AAAA;
    const __m512i even = words_at(x.raw);
    const __m512i odd = words_at(_mm512_srli_epi16(x.raw, 8));
    return {
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(x.raw),
                               _mm512_mask_blend_epi8(kOddBytes, even, _mm512_slli_epi16(odd, 8)),
                               _mm512_mask_blend_epi8(kOddBytes, _mm512_srli_epi16(even, 8), odd))};
  }

 private:
  HWY_INLINE __m512i words_at(__m512i index) const {
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(64)),
                                   _mm512_permutex2var_epi16(parts_[0], index, parts_[1]),
                                   _mm512_permutex2var_epi16(parts_[2], index, parts_[3]));
  }

  __m512i parts_[4];
};
#else
/// A shuffle takes 16 entries, and gives 0 for a negative index. So each part holds only how it
/// differs from the one before, and an index, less 16 for each part, gathers those up to its own.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    unroll<2 * kParts>([&](int k) {
      parts_[k] = hn::LoadDup128(kByteTag, entries + 16 * k);
      if (k % kParts == 0) return;
      parts_[k] = hn::Xor(parts_[k], hn::LoadDup128(kByteTag, entries + 16 * (k - 1)));
    });
  }

  HWY_INLINE Bytes operator()(Bytes x) const {
    Bytes index = hn::And(x, hn::Set(kByteTag, 0x7F));
    Bytes low = hn::Zero(kByteTag);
    Bytes high = low;
    unroll<kParts>([&](int k) {
      low = hn::Xor(low, hn::TableLookupBytesOr0(parts_[k], index));
      high = hn::Xor(high, hn::TableLookupBytesOr0(parts_[kParts + k], index));
      index = index - hn::Set(kByteTag, 16);
      // Or the compiler keeps a constant for each part, and every shuffle's result.
      asm("" : "+x"(index.raw), "+x"(low.raw), "+x"(high.raw));
    });
    // The blend looks only at each lane's highest bit.
    return hn::IfThenElse(hn::MaskFromVec(x), high, low);
  }

 private:
  /// In each half of the table.
  static constexpr int kParts = 8;

  Bytes parts_[2 * kParts];
};
#endif

}  // namespace

HWY_FLATTEN void look_up(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y) {
  transform(count, y, Table(table), x);
}

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
