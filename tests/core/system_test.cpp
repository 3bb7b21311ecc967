#include "core/system/system.h"

#include <array>

#include "core/fail.h"
#include "core/system/processor_limits.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr std::string_view kV2Mount = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";

TEST(ProcessorQuota, ReadsVersion2) {
  const TemporaryFolder root;
  root.write("proc/self/mountinfo", kV2Mount);
  root.write("proc/self/cgroup", "0::/\n");
  const auto quota = [&](std::string_view limit) {
    root.write("cg/cpu.max", limit);
    return system::processor_quota(root.path()).value_or(0);
  };
  EXPECT_EQ(quota("200000 100000\n"), 2);
  EXPECT_EQ(quota("200001 100000\n"), 3);
  EXPECT_EQ(quota("1000 100000\n"), 1);
  for (const char* no_limit : {"max 100000\n", "100000 0\n", "nonsense", ""}) {
    EXPECT_EQ(quota(no_limit), 0) << no_limit;
  }
}

TEST(ProcessorQuota, TakesTheTightestOfTheParents) {
  const TemporaryFolder root;
  root.write("proc/self/mountinfo", kV2Mount);
  root.write("proc/self/cgroup", "0::/outer/a:b\n");
  root.write("cg/outer/a:b/cpu.max", "800000 100000\n");
  root.write("cg/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(system::processor_quota(root.path()), 8);
  root.write("cg/outer/cpu.max", "300000 100000\n");
  EXPECT_EQ(system::processor_quota(root.path()), 3);
}

TEST(ProcessorQuota, ReadsVersion1AsAContainerMountsIt) {
  const TemporaryFolder root;
  root.write("proc/self/mountinfo",
             "garbage\n"
             "40 24 0:30 /box /sets rw - cgroup cgroup rw,cpuset\n"
             "41 24 0:31 /box /my\\040cg rw - cgroup cgroup rw,cpu,cpuacct\n");
  root.write("proc/self/cgroup", "5:cpuset:/box/other\n4:cpu,cpuacct:/box/job\n");
  root.write("my cg/cpu.cfs_quota_us", "-1\n");
  root.write("my cg/cpu.cfs_period_us", "100000\n");
  root.write("my cg/job/cpu.cfs_quota_us", "200000\n");
  root.write("my cg/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(system::processor_quota(root.path()), 4);
}

TEST(MemoryCapacity, IsTheLeastOfTheMachineAndItsControlGroups) {
  const TemporaryFolder root;
  EXPECT_FALSE(system::memory_capacity(root.path()));
  root.write("proc/meminfo", "MemTotal:        8 kB\nMemFree:  1 kB\n");
  root.write("proc/self/mountinfo",
             std::string(kV2Mount) + "41 24 0:31 / /old rw - cgroup cgroup rw,memory\n");
  root.write("proc/self/cgroup", "4:memory:/job\n0::/outer/inner\n");
  root.write("cg/outer/inner/memory.max", "max\n");
  root.write("old/job/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(system::memory_capacity(root.path()), 8192U);
  root.write("cg/outer/memory.max", "5000\n");
  EXPECT_EQ(system::memory_capacity(root.path()), 5000U);
  root.write("old/job/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(system::memory_capacity(root.path()), 3000U);
}

TEST(ProcessorLimits, MissingFilesSayNothing) {
  const TemporaryFolder root;
  EXPECT_FALSE(system::processor_quota(root.path()));
  EXPECT_FALSE(system::cache_bytes_of(root.path(), 0, 2));
  EXPECT_EQ(system::physical_cores(root.path(), std::array{0, 1, 2}), 3);
}

TEST(ProcessorLimits, SiblingThreadsAreOneCore) {
  const TemporaryFolder root;
  for (int cpu = 0; cpu < 4; ++cpu) {
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
               cpu % 2 == 0 ? "0,2\n" : "1,3\n");
  }
  EXPECT_EQ(system::physical_cores(root.path(), std::array{0, 1, 2, 3}), 2);
  EXPECT_EQ(system::physical_cores(root.path(), std::array{0, 2}), 1);
}

TEST(ProcessorLimits, FindsTheSecondLevelCache) {
  const TemporaryFolder root;
  const std::string cache = "sys/devices/system/cpu/cpu3/cache/index";
  root.write(cache + "0/level", "1\n");
  root.write(cache + "0/size", "48K\n");
  root.write(cache + "1/level", "2\n");
  root.write(cache + "1/size", "1280K\n");
  EXPECT_EQ(system::cache_bytes_of(root.path(), 3, 2), size_t{1280} << 10);
}

TEST(ProcessorLimits, CountsTheUsableCoresThatShareACache) {
  const TemporaryFolder root;
  for (int cpu = 0; cpu < 6; ++cpu) {
    const std::string cache = fmt::format("sys/devices/system/cpu/cpu{}/cache/index0", cpu);
    root.write(cache + "/level", "2\n");
    root.write(cache + "/shared_cpu_list", cpu < 4 ? "0-3\n" : "4-5\n");
  }
  EXPECT_EQ(system::cores_sharing_cache(root.path(), std::array{0, 1, 2, 3, 4, 5}, 2), 4);
  EXPECT_EQ(system::cores_sharing_cache(root.path(), std::array{1, 4}, 2), 1);
  EXPECT_EQ(system::cores_sharing_cache(root.path(), std::array{0, 1}, 3), 1);
}

TEST(Files, MapsAFileOrSaysWhyNot) {
  const TemporaryFolder folder;
  const system::MappedFile file(folder.write("abc", "abc"));
  ASSERT_EQ(file.bytes().size(), 3);
  EXPECT_EQ(static_cast<char>(file.bytes()[2]), 'c');
  EXPECT_TRUE(system::MappedFile(folder.write("empty", "")).bytes().empty());
  EXPECT_TRUE(fails_with(ErrorKind::kNoSuchFile, "absent: no such file",
                         [&] { system::MappedFile(folder.path("absent")).bytes(); }));
  EXPECT_TRUE(fails_with(ErrorKind::kIo, "cannot read",
                         [&] { system::MappedFile(folder.path()).bytes(); }));
}

TEST(Files, AFailedWriteLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "old");
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "midway", [&] {
    system::write_file(path, [](const system::Sink& sink) {
      sink("new");
      fail(ErrorKind::kRuntime, "midway");
    });
  }));
  EXPECT_EQ(folder.read("file"), "old");
  EXPECT_EQ(folder.entry_count(), 1);
}

TEST(Files, WritesThroughALink) {
  const TemporaryFolder folder;
  std::filesystem::create_symlink(folder.write("file", "old"), folder.path("link"));
  system::write_file(folder.path("link"), [](const system::Sink& sink) { sink("new"); });
  EXPECT_TRUE(std::filesystem::is_symlink(folder.path("link")));
  EXPECT_EQ(folder.read("file"), "new");
}

TEST(Files, CreatesOnlyWhatIsNew) {
  const TemporaryFolder folder;
  EXPECT_FALSE(system::create_new_file(folder.write("taken", "kept")));
  EXPECT_EQ(folder.read("taken"), "kept");
  EXPECT_TRUE(system::create_new_file(folder.path("free")));
  EXPECT_TRUE(fails_with(ErrorKind::kIo, "cannot write",
                         [&] { system::create_new_file(folder.path("absent/file")); }));
}

TEST(MappedFile, ReleasingChangesNeitherTheFileNorOtherMemory) {
  const TemporaryFolder folder;
  const std::string content(100'000, 'x');
  folder.write("file", content);
  const system::MappedFile file(folder.path() + "/file");
  const std::string_view mapped(reinterpret_cast<const char*>(file.bytes().data()),
                                file.bytes().size());
  file.release(mapped.substr(5));
  file.release(content);
  EXPECT_EQ(mapped, content);
  EXPECT_EQ(content.find('\0'), std::string::npos);
}

}  // namespace
}  // namespace pellucid::test
