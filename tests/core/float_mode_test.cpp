#include "core/numeric/float_mode.h"

#include <atomic>
#include <bit>
#include <cfenv>
#include <limits>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "core/numeric/float_classes.h"
#include "core/numeric/half.h"
#include "core/threads/thread_pool.h"

namespace pellucid {
namespace {

using FloatLimits = std::numeric_limits<float>;

bool is_zero(float left, float right) {
  const volatile float factor = left;
  const volatile float product = factor * right;
  return std::bit_cast<uint32_t>(float{product}) == 0;
}

bool flushes_results() { return is_zero(FloatLimits::min(), 0.25F); }
bool flushes_operands() { return is_zero(FloatLimits::denorm_min(), 0x1p100F); }

/// Has each of the threads take one task, and counts those on which `holds`.
int count_threads(int threads, bool (*holds)()) {
  std::atomic<int> arrived = 0;
  std::atomic<int> count = 0;
  Threads(threads).for_each(threads, [&](int64_t /*task*/, int /*thread_id*/) {
    ++arrived;
    while (arrived < threads) std::this_thread::yield();
    if (holds()) ++count;
  });
  return count;
}

TEST(FloatMode, ScopesNestAndRestore) {
  EXPECT_TRUE(FloatMode::current() == FloatMode::ieee());
  {
    const FloatModeScope flushing(FloatMode::flushing());
    {
      const FloatModeScope ieee(FloatMode::ieee());
      EXPECT_FALSE(flushes_results() || flushes_operands());
    }
    EXPECT_TRUE(flushes_results() && flushes_operands());
  }
  EXPECT_FALSE(flushes_results() || flushes_operands());
}

TEST(FloatMode, IsRestoredOnErrorWithItsRounding) {
  std::fesetround(FE_UPWARD);
  const FloatMode upward = FloatMode::current();
  const auto fail_while_flushing = [] {
    const FloatModeScope scope(FloatMode::flushing());
    throw std::runtime_error("failed");
  };
  EXPECT_THROW(fail_while_flushing(), std::runtime_error);
  EXPECT_TRUE(FloatMode::current() == upward);
  std::fesetround(FE_TONEAREST);
  EXPECT_FALSE(FloatMode::current() == upward);
}

TEST(FloatMode, WorkersFollowEachCaller) {
  // The last of these start while their creator flushes, and inherit that.
  for (const int threads : {1, 2, 11}) {
    {
      const FloatModeScope scope(FloatMode::flushing());
      EXPECT_EQ(count_threads(threads, flushes_results), threads);
      EXPECT_EQ(count_threads(threads, flushes_operands), threads);
    }
    EXPECT_EQ(count_threads(threads, flushes_results), 0);
    EXPECT_EQ(count_threads(threads, flushes_operands), 0);
  }
}

TEST(FloatMode, CallersAtOnceKeepTheirOwn) {
  std::atomic<int> wrong = 0;
  const auto call = [&](bool flush) {
    const FloatModeScope scope(flush ? FloatMode::flushing() : FloatMode::ieee());
    for (int job = 0; job < 200; ++job) {
      Threads(3).for_each(64, [&](int64_t /*task*/, int /*thread_id*/) {
        if (flushes_results() != flush) ++wrong;
      });
    }
  };
  std::thread other(call, true);
  call(false);
  other.join();
  EXPECT_EQ(wrong, 0);
}

template <typename T>
void expect_classes() {
  using Of = std::numeric_limits<T>;
  const Tensor tensor =
      Tensor::of<T>({8}, {0, Of::min(), Of::max(), -Of::denorm_min(), Of::min() - Of::denorm_min(),
                          Of::infinity(), -Of::infinity(), Of::quiet_NaN()});
  const FloatModeScope scope(FloatMode::flushing());
  const FloatCounts counts = count_floats(tensor);
  EXPECT_EQ(std::vector({counts.elements, counts.subnormal, counts.infinite, counts.nan}),
            std::vector<int64_t>({8, 2, 2, 1}));
  const Tensor flushed = without_subnormals(tensor);
  EXPECT_EQ(count_floats(flushed).subnormal, 0);
  EXPECT_EQ(flushed.values<T>()[1], Of::min());
  EXPECT_EQ(count_floats(tensor).subnormal, 2);
}

TEST(FloatCounts, ComeFromTheBits) {
  expect_classes<float>();
  expect_classes<double>();
  EXPECT_EQ(count_floats(Tensor::of<Bfloat16>({2}, {{0x007F}, {0x0080}})).subnormal, 1);
  const FloatCounts halves = count_floats(Tensor::of<Float16>({2}, {{0x0001}, {0xFC00}}));
  EXPECT_EQ(halves.subnormal, 0);
  EXPECT_EQ(halves.infinite, 1);
  EXPECT_EQ(count_floats(Tensor::of<int32_t>({1}, {1})).elements, 0);
}

}  // namespace
}  // namespace pellucid
