// Kernels that write or read booleans.

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

constexpr hn::RebindToSigned<Tag> kIntegers;
constexpr hn::Rebind<uint8_t, Tag> kInt8Types;

template <typename Lanes>
HWY_INLINE Vector read(const Source& source, int64_t row, Lanes lanes, int64_t column) {
  const float* from = source.data + row * source.stride;
  return source.repeats ? splat(*from) : lanes.load(from + column);
}

template <typename Test>
HWY_FLATTEN void flag(Source a, Source b, Flags y, Test test) {
  for (int64_t row = 0; row < y.rows; ++row, y.data += y.stride) {
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      const auto holds =
          hn::RebindMask(kIntegers, test(read(a, row, lanes, i), read(b, row, lanes, i)));
      const auto bytes = hn::DemoteTo(kInt8Types, hn::IfThenElseZero(holds, hn::Set(kIntegers, 1)));
      if (i + kLanes <= y.columns) return hn::StoreU(bytes, kInt8Types, y.data + i);
      uint8_t last[kLanes];
      hn::StoreU(bytes, kInt8Types, last);
      for (int64_t k = 0; i + k < y.columns; ++k) y.data[i + k] = last[k];
    });
  }
}

}  // namespace

void compare(Comparison comparison, bool integers, Source a, Source b, Flags y) {
  const auto whole = [](Vector v) { return hn::BitCast(kIntegers, v); };
  switch (comparison) {
    case Comparison::kEqual:
      if (integers) return flag(a, b, y, [=](Vector u, Vector v) { return whole(u) == whole(v); });
      return flag(a, b, y, [](Vector u, Vector v) { return u == v; });
    case Comparison::kLess:
      if (integers) return flag(a, b, y, [=](Vector u, Vector v) { return whole(u) < whole(v); });
      return flag(a, b, y, [](Vector u, Vector v) { return u < v; });
    case Comparison::kLessOrEqual:
      if (integers)
        return flag(a, b, y, [=](Vector u, Vector v) { return hn::Not(whole(v) < whole(u)); });
      return flag(a, b, y, [](Vector u, Vector v) { return u <= v; });
  }
}

HWY_FLATTEN void select(Condition condition, Source yes, Source no, Block y) {
  for (int64_t row = 0; row < y.rows; ++row) {
    const uint8_t* flags = condition.data + row * condition.stride;
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      uint8_t gathered[kLanes] = {};
      const uint8_t* bytes = condition.repeats ? flags : flags + i;
      if (condition.repeats || i + kLanes > y.columns) {
        for (int64_t k = 0; k < lesser(kLanes, y.columns - i); ++k) {
          gathered[k] = bytes[condition.repeats ? 0 : k];
        }
        bytes = gathered;
      }
      const auto wide = hn::PromoteTo(kIntegers, hn::LoadU(kInt8Types, bytes));
      lanes.store(hn::IfThenElse(hn::RebindMask(kTag, wide == hn::Zero(kIntegers)),
                                 read(no, row, lanes, i), read(yes, row, lanes, i)),
                  y.data + row * y.stride + i);
    });
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
