#pragma once

#include <cmath>
#include <cstring>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "cpu/kernel_test.h"
#include "ops/schema/reference_evaluator.h"

namespace pellucid::test {

inline constexpr auto kFloat = ElementType::kFloat32;
inline constexpr auto kDouble = ElementType::kFloat64;
inline constexpr auto kLong = ElementType::kInt64;
inline constexpr auto kInt = ElementType::kInt32;
inline constexpr auto kByte = ElementType::kUint8;
inline constexpr auto kFlag = ElementType::kBool;

/// The loops are the same for every instruction set, so one of those is enough.
class LoopTest : public KernelTest {
 protected:
  /// Elements drawn from `pool`, as `type`.
  Tensor drawn(const Shape& shape, const Tensor& pool, ElementType type) {
    const Tensor choices = convert(pool, type);
    const size_t width = byte_size_of(type, 1);
    Tensor result(type, shape);
    for (int64_t i = 0; i < result.size(); ++i) {
      std::memcpy(result.data() + i * width,
                  choices.data() + random.integer(0, choices.size() - 1) * width, width);
    }
    return result;
  }

  Tensor whole_numbers(const Shape& shape, int64_t least, int64_t most,
                       ElementType type = ElementType::kInt64) {
    Tensor result(ElementType::kInt64, shape);
    for (int64_t& value : result.values<int64_t>()) value = random.integer(least, most);
    return convert(result, type);
  }

  /// The values at which a type's arithmetic goes wrong.
  Tensor awkward(const Shape& shape, ElementType type, bool with_zero = true) {
    if (kFloats.kSet.contains(type)) {
      const std::vector<double> reals{0,       -0.0,       1,         -1,     0.5,     -2.5,
                                      3.5,     255.5,      256,       1e-40,  -1e-310, 0x1p31,
                                      -0x1p31, 0x1p31 - 1, 1e10,      0x1p63, -1e300,  NAN,
                                      7,       kInfinity,  -kInfinity};
      return drawn(shape, Tensor::of<double>({std::ssize(reals)}, reals), type);
    }
    std::vector<int64_t> values{1, -1, 2, 7, -7, 100, 255, INT32_MAX, INT64_MAX, -0x1'0000'0003};
    if (type != ElementType::kUint8) values.push_back(INT32_MIN);
    if (type == ElementType::kInt64) values.push_back(INT64_MIN);
    if (with_zero) values.insert(values.end(), 3, 0);
    return drawn(shape, integers(values), type);
  }

  /// `x` as an input whose axes lie in the opposite order.
  static std::string reversed_input(Trial& trial, const Tensor& x) {
    Trial flip = trial;
    const std::string flipped = flip.graph.add("Transpose", {flip.input(x)});
    const Tensor stored = evaluate_graph(flip.build(flipped), flip.feeds).front();
    return trial.graph.add("Transpose", {trial.input(stored)});
  }

  std::string in_any_layout(Trial& trial, const Tensor& x) {
    return random.coin() ? trial.input(x) : reversed_input(trial, x);
  }

  /// check(), and the reference's very bits, but for the payloads of NaNs.
  void check_bits(const Trial& trial, const std::string& output, std::string_view kernel) const {
    check(trial, output, kernel, 0);
    const Tensor expected = evaluate_graph(trial.build(output), trial.feeds).front();
    const Tensor actual = run(trial, output);
    const std::vector<double> values = to_doubles(expected);
    const size_t width = byte_size_of(expected.type(), 1);
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) continue;
      ASSERT_EQ(std::memcmp(actual.data() + i * width, expected.data() + i * width, width), 0) << i;
    }
  }

  void check_error(const Trial& trial, const std::string& output, ErrorKind kind,
                   std::string_view message) const {
    EXPECT_TRUE(
        fails_with(kind, message, [&] { evaluate_graph(trial.build(output), trial.feeds); }));
    for (const int threads : {1, 3}) {
      EXPECT_TRUE(fails_with(kind, message, [&] { run(trial, output, threads); }));
    }
  }
};

/// For operators that have vector kernels beside their loops, so that it runs on each set.
class MixedLoopTest : public LoopTest {};

}  // namespace pellucid::test
