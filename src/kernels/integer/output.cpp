#include "kernels/integer/output.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// A ByteTerm's values. A byte in the low bits of 2^23 adds its own value to that.
class AddendReader {
 public:
  explicit HWY_INLINE AddendReader(const ByteTerm& addend)
      : bits_(splat_integer(addend.is_signed ? kSignBit : 0) |
              hn::BitCast(kIntegerTag, splat(kBase))),
        zero_(splat(kBase + static_cast<float>(bytes::as_unsigned(addend.zero, addend.is_signed)))),
        ratio_(splat(addend.ratio)) {}

  HWY_INLINE Vector operator()(Whole /*lanes*/, const uint8_t* from) const {
    return value_of(hn::LoadU(kNarrow, from));
  }

  HWY_INLINE Vector operator()(Part lanes, const uint8_t* from) const {
#if HWY_TARGET == HWY_AVX3
    return value_of(hn::MaskedLoad(hn::FirstN(kNarrow, lanes.count), kNarrow, from));
#else
    uint8_t bytes[kLanes] = {};
    __builtin_memcpy(bytes, from, lanes.count);
    return (*this)(kWhole, bytes);
#endif
  }

 private:
  static constexpr float kBase = 0x1p23F;
  static constexpr hn::Rebind<uint8_t, Tag> kNarrow{};

  HWY_INLINE Vector value_of(hn::Vec<decltype(kNarrow)> bytes) const {
    const Vector raised = hn::BitCast(kTag, hn::PromoteTo(kIntegerTag, bytes) ^ bits_);
    return bytes::rounded((raised - zero_) * ratio_);
  }

  Integers bits_;
  Vector zero_;
  Vector ratio_;
};

class FirstRounder {
 public:
  HWY_INLINE FirstRounder(const ByteResult& result, const ByteTerm& term)
      : least_(splat(static_cast<float>(result.least - result.zero))),
        most_(splat(static_cast<float>(result.most - result.zero))),
        zero_(splat(kIntegerRounder + static_cast<float>(term.zero - result.zero))),
        ratio_(splat(term.ratio)) {}

  HWY_INLINE Vector operator()(Vector x) const {
    const Vector within = number_at_most(number_at_least(x, least_), most_);
    return bytes::rounded((within + splat(kIntegerRounder) - zero_) * ratio_);
  }

 private:
  Vector least_;
  Vector most_;
  Vector zero_;
  Vector ratio_;
};

template <int kVectors, typename Lanes>
HWY_INLINE void store_rows(const OutputPanel& panel, const Integers (*sums)[kVectors], int64_t row,
                           int64_t rows, Lanes last) {
  // Copies, since a store of bytes might change anything else.
  const IntegerOutput& output = panel.output;
  const int64_t stride = output.stride;
  const int64_t count = panel.count;
  void* const data = output.data;
  const bool has_bias = output.bias != nullptr;
  const bool rounds_first = output.rounds_first;
  const uint8_t* const addend = output.addend;
  const FirstRounder rounded(output.first_result, output.first_term);
  const AddendReader read_addend(output.addend_term);

  Vector values[kVectors];
  const auto for_each_value = [&](const auto& body) {
    unroll<kVectors - 1>([&](int v) { body(values[v], kWhole, v); });
    body(values[kVectors - 1], last, kVectors - 1);
  };
  const auto for_each_row = [&](const auto& store_values) {
    for (int64_t at = row * stride + panel.column; rows > 0; --rows, ++sums, at += stride) {
      for_each_value([&](Vector& y, auto /*lanes*/, int v) {
        y = bytes::rounded(hn::ConvertTo(kTag, (*sums)[v]) * panel.scales[v]);
      });
      if (has_bias) for_each_value([&](Vector& y, auto /*lanes*/, int v) { y += panel.bias[v]; });
      if (rounds_first) for_each_value([&](Vector& y, auto /*lanes*/, int) { y = rounded(y); });
      if (addend != nullptr) {
        for_each_value([&](Vector& y, auto lanes, int v) {
          y += read_addend(lanes, addend + at + v * kLanes);
        });
      }
      store_values(at);
    }
  };
  const auto store_floats = [&](int64_t at) {
    for_each_value([&](Vector& y, auto lanes, int v) {
      lanes.store(y, static_cast<float*>(data) + at + v * kLanes);
    });
  };

  if (output.gives_bytes) {
    const Narrower narrowed(output.result);
    for_each_row([&](int64_t at) {
      store_bytes<kVectors>(narrowed(values), count, static_cast<uint8_t*>(data) + at);
    });
  } else if (output.scales.data != nullptr) {
    const float* const residual = output.epilogue.residual;
    const Bounds bounds = bounds_of(output.epilogue);
    for_each_row([&](int64_t at) {
      if (residual != nullptr) {
        for_each_value(
            [&](Vector& y, auto lanes, int v) { y += lanes.load(residual + at + v * kLanes); });
      }
      if (bounds.clamps || bounds.rounds) {
        for_each_value([&](Vector& y, auto /*lanes*/, int) { y = bounds(y); });
      }
      store_floats(at);
    });
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      unroll<kVectors>([&](int v) { values[v] = hn::BitCast(kTag, sums[r][v]); });
      store_floats((row + r) * stride + panel.column);
    }
  }
}

}  // namespace

HWY_FLATTEN OutputPanel::OutputPanel(const IntegerOutput& all, int64_t first_column,
                                     int64_t columns, const int32_t* column_sums,
                                     int32_t a_zero_point)
    : output(all),
      column(first_column),
      count(columns),
      only_rounds(all.gives_bytes && all.bias == nullptr && all.addend == nullptr) {
  for_each_vector(columns, [&](auto lanes, int64_t i) {
    const int64_t v = i / kLanes;
    first_sums[v] = splat_integer(-a_zero_point) * load_step(column_sums + i);
    if (all.offsets != nullptr) {
      int32_t offsets[kLanes] = {};
      __builtin_memcpy(offsets, all.offsets + column + i, lanes.size() * sizeof(int32_t));
      first_sums[v] += load_step(offsets);
    }
    if (const Source& given = all.scales; given.data != nullptr) {
      scales[v] = splat(all.factor) *
                  (given.repeats ? splat(*given.data) : lanes.load(given.data + column + i)) /
                  splat(all.divisor);
    }
    if (all.bias != nullptr) bias[v] = lanes.load(all.bias + column + i) / splat(all.divisor);
  });
}

template <int kVectors>
HWY_FLATTEN HWY_NOINLINE void OutputPanel::store(const Integers (*sums)[kVectors], int64_t row,
                                                 int64_t rows) const {
  if (HWY_LIKELY(count == kVectors * kLanes)) {
    store_rows(*this, sums, row, rows, kWhole);
  } else {
    store_rows(*this, sums, row, rows, Part{count - (kVectors - 1) * kLanes});
  }
}

template void OutputPanel::store(const Integers (*)[1], int64_t, int64_t) const;
template void OutputPanel::store(const Integers (*)[2], int64_t, int64_t) const;
#if HWY_ARCH_ARM || HWY_TARGET == HWY_AVX3
template void OutputPanel::store(const Integers (*)[3], int64_t, int64_t) const;
template void OutputPanel::store(const Integers (*)[4], int64_t, int64_t) const;
#endif

}  // namespace pellucid::kernels::PELLUCID_ISA
