// Sums and products of two int8 tensors.

#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {
namespace {

/// Turns bytes into the floats byte - zero. Under these upper bits a byte is the float 2^23 + byte.
class Centering {
 public:
  HWY_INLINE explicit Centering(const ByteTerm& x)
      : flip_(sign_flip(x.is_signed)),
        zero_(splat(0x1p23F + static_cast<float>(as_unsigned(x.zero, x.is_signed)))) {}

  HWY_INLINE Vector quarter(Bytes x, int q) const {
    const Bytes words = interleave(kByteTag, q / 2, hn::Xor(x, flip_), hn::Zero(kByteTag));
    const Bytes upper_bits = hn::BitCast(kByteTag, hn::Set(kShortTag, 0x4B00));
    return hn::BitCast(kTag, interleave(kShortTag, q % 2, words, upper_bits)) - zero_;
  }

 private:
  Bytes flip_;
  Vector zero_;
};

template <typename Formula>
HWY_INLINE void combine(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count,
                        uint8_t* y, const Formula& formula) {
  const Centering first(how.a);
  const Centering second(how.b);
  const Narrowing narrowing(how.y);
  const auto function = [&](Bytes u, Bytes v) {
    return narrowing([&](int q) { return formula(first.quarter(u, q), second.quarter(v, q)); });
  };
  transform(count, y, function, a, b);
}

}  // namespace

HWY_FLATTEN void add(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count,
                     uint8_t* y) {
  combine(how, a, b, count, y,
          [first = splat(how.a.ratio), second = splat(how.b.ratio)](Vector u, Vector v) {
            return rounded(u * first) + rounded(v * second);
          });
}

HWY_FLATTEN void multiply(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count,
                          uint8_t* y) {
  combine(how, a, b, count, y,
          [ratio = splat(how.a.ratio)](Vector u, Vector v) { return u * v * ratio; });
}

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
