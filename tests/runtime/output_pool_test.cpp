#include "runtime/execute/output_pool.h"

#include <optional>
#include <vector>

#include <gtest/gtest.h>

#include "core/system/memory_budget.h"

namespace pellucid::test {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 20;

TEST(OutputPool, AGrowingResultSeldomNeedsANewBlock) {
  OutputPool pool;
  std::shared_ptr<std::byte> past;
  int fresh = 0;
  for (size_t step = 0; step < 200; ++step) {
    const size_t bytes = kBlockBytes + step * 1024;
    fresh += pool.idle_bytes() < bytes;
    std::shared_ptr<std::byte> present = pool.take(bytes);
    EXPECT_NE(present, past);
    pool.end_run();
    past = std::move(present);
  }
  EXPECT_EQ(fresh, 4);
}

TEST(OutputPool, KeepsAboutWhatTheLatestRunTook) {
  const size_t held = held_bytes();
  OutputPool pool;
  std::vector<std::shared_ptr<std::byte>> results;
  for (int run = 0; run < 10; ++run) {
    results.push_back(pool.take(kBlockBytes));
    pool.end_run();
  }
  EXPECT_EQ(held_bytes(), held + 10 * kBlockBytes);
  results.clear();
  EXPECT_EQ(held_bytes(), held);
  EXPECT_EQ(pool.idle_bytes(), kBlockBytes);
  pool.end_run();
  EXPECT_EQ(pool.idle_bytes(), 0);
}

TEST(OutputPool, AResultOutlivesIt) {
  const size_t held = held_bytes();
  std::optional<OutputPool> pool(std::in_place);
  std::shared_ptr<std::byte> result = pool->take(kBlockBytes);
  pool.reset();
  result.get()[kBlockBytes - 1] = std::byte{1};
  result.reset();
  EXPECT_LT(held_bytes(), held + kBlockBytes);
}

}  // namespace
}  // namespace pellucid::test
