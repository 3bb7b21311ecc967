#pragma once

#include <cmath>

#include "gpu/device/kernels/grid.h"

namespace pellucid::gpu {

/// All work on floats, and take a boolean for 0 or 1.
enum class Operation : uint8_t {
  kLoad,
  // Of one argument.
  kAbs,
  kAtan,
  kCeil,
  kCelu,
  kClip,
  kCos,
  kElu,
  kErf,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,
  kHardSwish,
  kIdentity,
  kIsNan,
  kLeakyRelu,
  kLog,
  kMish,
  kNeg,
  kNonZero,
  kNot,
  kReciprocal,
  kRelu,
  kSelu,
  kSigmoid,
  kSin,
  kSoftplus,
  kSqrt,
  kSwish,
  kTanh,
  kThresholdedRelu,
  // Of two.
  kAdd,
  kDiv,
  kEqual,
  kGreater,
  kGreaterOrEqual,
  kLess,
  kLessOrEqual,
  kMax,
  kMin,
  kMul,
  kNotEqual,
  kPow,
  kPRelu,
  kSub,
  // Of three.
  kMultiplyAdd,
  kWhere,
};

// Unlike fmax and fmin, these pass NaN on.
PELLUCID_HOST_DEVICE inline float maximum(float a, float b) {
  return a > b || std::isnan(a) ? a : b;
}
PELLUCID_HOST_DEVICE inline float minimum(float a, float b) {
  return a < b || std::isnan(a) ? a : b;
}

PELLUCID_HOST_DEVICE inline float clip(float x, float least, float most) {
  return minimum(maximum(x, least), most);
}
PELLUCID_HOST_DEVICE inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
PELLUCID_HOST_DEVICE inline float softplus(float x) {
  return maximum(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

struct Instruction {
  Operation operation = Operation::kLoad;
  /// Earlier instructions. For kLoad, the first is an input.
  std::array<uint8_t, 3> arguments{};
  float alpha = 0;
  float beta = 0;

  PELLUCID_HOST_DEVICE float apply(const float* results) const {
    using enum Operation;
    const float x = results[arguments[0]];
    const float y = results[arguments[1]];
    // clang-format off
    switch (operation) {
      case kLoad:
      case kIdentity:       return x;
      case kAbs:            return std::abs(x);
      case kAtan:           return std::atan(x);
      case kCeil:           return std::ceil(x);
      case kCelu:           return x < 0 ? alpha * std::expm1(x / alpha) : x;
      case kClip:           return clip(x, alpha, beta);
      case kCos:            return std::cos(x);
      case kElu:            return x < 0 ? alpha * std::expm1(x) : x;
      case kErf:            return std::erf(x);
      case kExp:            return std::exp(x);
      case kFloor:          return std::floor(x);
      case kGelu:           return 0.5F * x * std::erfc(x * -0.70710678F);
      case kGeluTanh:       return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
      case kHardSigmoid:    return clip(alpha * x + beta, 0, 1);
      case kHardSwish:      return x * clip(x / 6 + 0.5F, 0, 1);
      case kIsNan:          return std::isnan(x) ? 1 : 0;
      case kLeakyRelu:      return x < 0 ? x * alpha : x;
      case kLog:            return std::log(x);
      case kMish:           return x * std::tanh(softplus(x));
      case kNeg:            return -x;
      case kNonZero:        return x != 0 ? 1 : 0;
      case kNot:            return 1 - x;
      case kReciprocal:     return 1 / x;
      case kRelu:           return maximum(x, 0);
      case kSelu:           return beta * (x < 0 ? alpha * std::expm1(x) : x);
      case kSigmoid:        return sigmoid(x);
      case kSin:            return std::sin(x);
      case kSoftplus:       return softplus(x);
      case kSqrt:           return std::sqrt(x);
      case kSwish:          return x * sigmoid(alpha * x);
      case kTanh:           return std::tanh(x);
      case kThresholdedRelu: return x > alpha ? x : 0;
      case kAdd:            return x + y;
      case kDiv:            return x / y;
      case kEqual:          return x == y ? 1 : 0;
      case kGreater:        return x > y ? 1 : 0;
      case kGreaterOrEqual: return x >= y ? 1 : 0;
      case kLess:           return x < y ? 1 : 0;
      case kLessOrEqual:    return x <= y ? 1 : 0;
      case kMax:            return maximum(x, y);
      case kMin:            return minimum(x, y);
      case kMul:            return x * y;
      case kNotEqual:       return x != y ? 1 : 0;
      case kPow:            return y == 2 ? x * x : std::pow(x, y);
      case kPRelu:          return x < 0 ? x * y : x;
      case kSub:            return x - y;
      case kMultiplyAdd:    return x * y + results[arguments[2]];
      case kWhere:          return x != 0 ? y : results[arguments[2]];
    }
    // clang-format on
    return x;
  }
};

/// A chain of operators in one pass over memory. All threads follow the same instructions, so none
/// waits for another. The output is dense in the order of the grid.
struct Elementwise {
  static constexpr int kMostInstructions = 24;

  /// A boolean is a byte.
  enum class Storage : uint8_t { kFloat, kByte, kInt32, kInt64 };

  struct Input {
    Storage storage = Storage::kFloat;
    Steps steps{};
  };

  Grid grid;
  std::array<Input, kMostInputs> inputs;
  /// The first is a load, and the last gives the output.
  std::array<Instruction, kMostInstructions> instructions;
  int length = 0;
  bool gives_booleans = false;

  PELLUCID_HOST_DEVICE uint32_t elements() const { return grid.count; }

  PELLUCID_HOST_DEVICE float load(int input, const Grid::Place& place, const Pointers& at) const {
    const int64_t offset = grid.offset(place, inputs[input].steps);
    switch (inputs[input].storage) {
      case Storage::kFloat:
        return at.in(input)[offset];
      case Storage::kByte:
        return at.in<uint8_t>(input)[offset];
      case Storage::kInt32:
        return static_cast<float>(at.in<int32_t>(input)[offset]);
      default:
        return static_cast<float>(at.in<int64_t>(input)[offset]);
    }
  }

  PELLUCID_HOST_DEVICE void compute(uint32_t element, const Pointers& at) const {
    const Grid::Place place = grid.place_of(element);
    std::array<float, kMostInstructions> results;
    float last = 0;
    for (int i = 0; i < length; ++i) {
      const Instruction& instruction = instructions[i];
      last = instruction.operation == Operation::kLoad ? load(instruction.arguments[0], place, at)
                                                       : instruction.apply(results.data());
      results[i] = last;
    }
    if (gives_booleans) {
      at.out<uint8_t>()[element] = last != 0 ? 1 : 0;
    } else {
      at.out()[element] = last;
    }
  }
};

}  // namespace pellucid::gpu
