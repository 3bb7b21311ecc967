#include "core/threads/stopping.h"

#include <csignal>

#include <gtest/gtest.h>

#include "core/system/system.h"
#include "support/temporary_folder.h"

namespace pellucid::test {
namespace {

using namespace std::chrono_literals;

TEST(StoppingDeathTest, ASignalInTheMiddleOfAWriteLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "old");
  const auto write = [&] {
    system::stop_cleanly_on_signals();
    system::write_file(path, [](const system::Sink& sink) {
      sink("half");
      std::raise(SIGTERM);
      sink("the rest");
    });
  };
  EXPECT_EXIT(write(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(folder.read("file"), "old");
  EXPECT_EQ(folder.entry_count(), 1);
}

TEST(StoppingDeathTest, ATimeLimitInTheMiddleOfAWriteLeavesNothing) {
  const TemporaryFolder folder;
  const auto write = [&] {
    const system::TimeLimit limit(50ms, "too late", 10);
    system::write_file(folder.path("file"), [](const system::Sink& sink) {
      for (;; std::this_thread::sleep_for(1ms)) sink("more");
    });
  };
  EXPECT_EXIT(write(), testing::ExitedWithCode(10), "too late");
  EXPECT_EQ(folder.entry_count(), 0);
}

}  // namespace
}  // namespace pellucid::test
