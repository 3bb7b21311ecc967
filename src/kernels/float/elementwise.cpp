#include "kernels/families.h"
#include "kernels/simd/rounding.h"
#include "kernels/simd/vector_math.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <typename Formula>
HWY_FLATTEN HWY_NOINLINE void map(Source x, Block y, Formula formula) {
  if (x.stride == y.columns && y.stride == y.columns) y = {y.data, 0, 1, y.rows * y.columns};
  for (int64_t row = 0; row < y.rows; ++row, x.data += x.stride, y.data += y.stride) {
    for_each_batch(y.columns, [&](auto lanes, int64_t i) {
      const auto values = lanes.load(x.data + i);
      if constexpr (requires { formula(values); }) {
        lanes.store(formula(values), y.data + i);
      } else {
        lanes.store(each(formula, values), y.data + i);
      }
    });
  }
}

template <bool kRepeats, typename Lanes>
HWY_INLINE Vector read(const float* row, Lanes lanes, int64_t column) {
  return kRepeats ? splat(*row) : lanes.load(row + column);
}

template <bool kRepeatsA, bool kRepeatsB, typename Formula>
HWY_FLATTEN void combine_blocks(Source a, Source b, Block y, Formula formula) {
  for (int64_t row = 0; row < y.rows; ++row) {
    const float* a_row = a.data + row * a.stride;
    const float* b_row = b.data + row * b.stride;
    float* y_row = y.data + row * y.stride;
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      lanes.store(formula(read<kRepeatsA>(a_row, lanes, i), read<kRepeatsB>(b_row, lanes, i)),
                  y_row + i);
    });
  }
}

template <typename Formula>
void combine(Source a, Source b, Block y, Formula formula) {
  if (a.repeats && b.repeats) return combine_blocks<true, true>(a, b, y, formula);
  if (a.repeats) return combine_blocks<true, false>(a, b, y, formula);
  if (b.repeats) return combine_blocks<false, true>(a, b, y, formula);
  combine_blocks<false, false>(a, b, y, formula);
}

/// `x` with its repeated values written out, in `y`.
Source spread(Source x, Block y) {
  if (!x.repeats) return x;
  combine_blocks<true, true>(x, x, y, [](Vector v, Vector /*same*/) { return v; });
  return {y.data, y.stride};
}

}  // namespace

void unary(Function function, Source x, Block y) {
  x = spread(x, y);
  const float alpha = function.alpha;
  const float beta = function.beta;
  switch (function.kind) {
    case Unary::kIdentity:
      return map(x, y, [](Vector v) { return v; });
    case Unary::kAbs:
      return map(x, y, [](Vector v) { return hn::Abs(v); });
    case Unary::kAtan:
      return map(x, y, [](const auto& v) { return atan(v); });
    case Unary::kCeil:
      return map(x, y, [](Vector v) { return hn::Ceil(v); });
    case Unary::kCelu:
      return map(x, y, [=](Vector v) { return celu(v, splat(alpha)); });
    case Unary::kClamp:
      return map(x, y, [=](Vector v) { return clamp(v, splat(alpha), splat(beta)); });
    case Unary::kCos:
      return map(x, y, [](Vector v) { return sine<true>(v); });
    case Unary::kCube:
      return map(x, y, [](Vector v) { return v * v * v; });
    case Unary::kElu:
      return map(x, y, [=](Vector v) { return elu(v, splat(alpha)); });
    case Unary::kErf:
      return map(x, y, [](Vector v) { return erf(v); });
    case Unary::kExp:
      return map(x, y, [](Vector v) { return exp(v); });
    case Unary::kFloor:
      return map(x, y, [](Vector v) { return hn::Floor(v); });
    case Unary::kGelu:
      return map(x, y, [](const auto& v) { return gelu(v); });
    case Unary::kGeluTanh:
      return map(x, y, [](const auto& v) { return gelu_tanh(v); });
    case Unary::kHardSigmoid:
      return map(x, y, [=](Vector v) { return hard_sigmoid(v, splat(alpha), splat(beta)); });
    case Unary::kHardSwish:
      return map(x, y, [](Vector v) { return hard_swish(v); });
    case Unary::kLeakyRelu:
      return map(x, y, [=](Vector v) { return leaky(v, splat(alpha)); });
    case Unary::kLog:
      return map(x, y, [](Vector v) { return log(v); });
    case Unary::kMish:
      return map(x, y, [](Vector v) { return v * tanh(softplus(v)); });
    case Unary::kNeg:
      return map(x, y, [](Vector v) { return hn::Neg(v); });
    case Unary::kReciprocal:
      return map(x, y, [](Vector v) { return splat(1) / v; });
    case Unary::kRoundToBfloat16:
      return map(x, y, [](Vector v) { return round_to_bfloat16(v); });
    case Unary::kRoundToFloat16:
      return map(x, y, [](Vector v) { return round_to_float16(v); });
    case Unary::kRoundToStep:
      return map(x, y, [=](Vector v) { return round_to_step(v, alpha, beta, function.step); });
    case Unary::kSelu:
      return map(x, y, [=](Vector v) { return elu(v, splat(alpha)) * splat(beta); });
    case Unary::kSigmoid:
      return map(x, y, [](const auto& v) { return times_sigmoid(polynomial(v, 1), v); });
    case Unary::kSilu:
      return map(x, y, [](const auto& v) { return times_sigmoid(v, v); });
    case Unary::kSin:
      return map(x, y, [](Vector v) { return sine<false>(v); });
    case Unary::kSoftplus:
      return map(x, y, [](Vector v) { return softplus(v); });
    case Unary::kSqrt:
      return map(x, y, [](Vector v) { return hn::Sqrt(v); });
    case Unary::kSquare:
      return map(x, y, [](Vector v) { return v * v; });
    case Unary::kTanh:
      return map(x, y, [](const auto& v) { return tanh(v); });
    case Unary::kThresholdedRelu:
      return map(x, y, [=](Vector v) { return hn::IfThenElseZero(v > splat(alpha), v); });
  }
}

void binary(Binary operation, Source a, Source b, Block y) {
  switch (operation) {
    case Binary::kAdd:
      return combine(a, b, y, [](Vector u, Vector v) { return u + v; });
    case Binary::kSub:
      return combine(a, b, y, [](Vector u, Vector v) { return u - v; });
    case Binary::kMul:
      return combine(a, b, y, [](Vector u, Vector v) { return u * v; });
    case Binary::kDiv:
      return combine(a, b, y, [](Vector u, Vector v) { return u / v; });
    case Binary::kMin:
      return combine(a, b, y, [](Vector u, Vector v) { return minimum(u, v); });
    case Binary::kMax:
      return combine(a, b, y, [](Vector u, Vector v) { return maximum(u, v); });
    case Binary::kPRelu:
      return combine(a, b, y, [](Vector u, Vector v) { return leaky(u, v); });
  }
}

HWY_FLATTEN void affine(Source x, Source scale, Source shift, Block y) {
  x = spread(x, y);
  for (int64_t row = 0; row < y.rows; ++row) {
    const auto apply = [&]<bool kRepeats>() {
      for_each_vector(y.columns, [&](auto lanes, int64_t i) {
        lanes.store(hn::MulAdd(lanes.load(x.data + row * x.stride + i),
                               read<kRepeats>(scale.data + row * scale.stride, lanes, i),
                               read<kRepeats>(shift.data + row * shift.stride, lanes, i)),
                    y.data + row * y.stride + i);
      });
    };
    scale.repeats ? apply.operator()<true>() : apply.operator()<false>();
  }
}

HWY_FLATTEN void rescale(const Rescaling& how, Source x, Block y) {
  x = spread(x, y);
  const Vector least = splat(how.least);
  const Vector most = splat(how.most);
  for (int64_t row = 0; row < y.rows; ++row, x.data += x.stride, y.data += y.stride) {
    const float* center = how.center.data + row * how.center.stride;
    const float* scale = how.scale.data + row * how.scale.stride;
    const float* shift = how.shift.data + row * how.shift.stride;
    const auto apply = [&]<bool kRepeats>() {
      for_each_vector(y.columns, [&](auto lanes, int64_t i) {
        const Vector value =
            hn::MulAdd(lanes.load(x.data + i) - read<kRepeats>(center, lanes, i),
                       read<kRepeats>(scale, lanes, i), read<kRepeats>(shift, lanes, i));
        lanes.store(clamp(value, least, most), y.data + i);
      });
    };
    how.scale.repeats ? apply.operator()<true>() : apply.operator()<false>();
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
