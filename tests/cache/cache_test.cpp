#include "cache/cache.h"

#include <deque>
#include <filesystem>
#include <thread>

#include <gtest/gtest.h>

#include "core/system/limits.h"
#include "graph/model.h"
#include "support/temporary_folder.h"

namespace pellucid::test {
namespace {

namespace fs = std::filesystem;

Tensor filled(int64_t size, float value) { return Tensor::of({size}, std::vector(size, value)); }

class CacheTest : public testing::Test {
 protected:
  ~CacheTest() override { set_limits(usual_); }

  Cache open(std::string_view context = "") const {
    return {folder.path(), encode(context), Threads(2)};
  }
  /// Whether it had to be made.
  static bool makes(const Cache& cache, int name, int64_t size = 100) {
    bool is_made = false;
    const Tensor found = cache.find_or_make(encode(name), [&] {
      is_made = true;
      return filled(size, static_cast<float>(name));
    });
    EXPECT_EQ(bytes_of(found), bytes_of(filled(size, static_cast<float>(name))));
    return is_made;
  }
  std::string only_file() const {
    EXPECT_EQ(folder.entry_count(), 1);
    return fs::directory_iterator(folder.path())->path().filename();
  }
  static void limit_to(size_t bytes) {
    Limits lower = limits();
    lower.cache_bytes = bytes;
    set_limits(lower);
  }

  TemporaryFolder folder;

 private:
  Limits usual_ = limits();
};

TEST_F(CacheTest, AModelComesBackWholeAndSharesWhatItShared) {
  const Tensor weight = filled(6, 2);
  const auto branch = std::make_shared<const Graph>(Graph{.name = "inner"});
  Model model{.ir_version = 9, .version = 4, .metadata = {{"key", "value"}}};
  model.graph.initializers = {{"a", weight}, {"b", weight.reshaped({2, 3})}, {"e", filled(0, 0)}};
  model.graph.nodes.push_back(
      {.op_type = "If",
       .attributes = {{"then", branch},
                      {"words", Tensor::of({2}, std::vector<std::string>{"x", ""})},
                      {"list", Tensor::sequence({weight, Tensor::optional({})})},
                      {"map", Tensor::map(Tensor::of({6}, std::vector<int64_t>(6)), weight)}},
       .origin = {.precision = Precision::kFast},
       .body = {{.op_type = "Neg"}}});

  const Cache cache = open();
  const Digest key = cache.key_of(encode(model));
  ASSERT_TRUE(cache.keep(key, encode(model)));
  const Encoding entry = open().find(key).value();
  const auto copy = Decoder(entry).take<Model>();
  EXPECT_EQ(cache.key_of(encode(copy)), key);
  EXPECT_EQ(copy.graph.initializers[0].value.data(), copy.graph.initializers[1].value.data());
  EXPECT_EQ(copy.graph.nodes[0].attributes.required<Subgraph>("then")->name, "inner");
  EXPECT_EQ(copy.graph.nodes[0].origin.precision, Precision::kFast);

  model.graph.nodes[0].body[0].opset = 1;
  EXPECT_NE(cache.key_of(encode(model)), key);
}

TEST_F(CacheTest, AnEntryBelongsToItsContext) {
  EXPECT_TRUE(makes(open("avx2"), 1));
  EXPECT_FALSE(makes(open("avx2"), 1));
  EXPECT_TRUE(makes(open("neon"), 1));
}

TEST_F(CacheTest, NoChangedByteAndNoCutGivesAnotherValue) {
  makes(open(), 1, 16);
  const std::string name = only_file();
  const std::string whole = folder.read(name);
  size_t unnoticed = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    folder.write(name, whole.substr(0, i));
    EXPECT_TRUE(makes(open(), 1, 16));
    EXPECT_EQ(folder.read(name), whole);
    std::string changed = whole;
    changed[i] = static_cast<char>(~changed[i]);
    folder.write(name, changed);
    unnoticed += makes(open(), 1, 16) ? 0 : 1;
  }
  EXPECT_LT(unnoticed, 64) << "only the padding after the structure is never read";
}

TEST_F(CacheTest, AnEntryUnderAnothersNameIsRebuilt) {
  makes(open(), 1);
  const std::string first = folder.read(only_file());
  fs::remove(folder.path(only_file()));
  makes(open(), 2);
  folder.write(only_file(), first);
  EXPECT_TRUE(makes(open(), 2));
}

TEST_F(CacheTest, FilesArePrivateAndOneThatAnybodyMayWriteIsRebuilt) {
  makes(open(), 1);
  const std::string path = folder.path(only_file());
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const fs::perms right : {fs::perms::others_write, fs::perms::group_write}) {
    fs::permissions(path, right, fs::perm_options::add);
    EXPECT_TRUE(makes(open(), 1));
    EXPECT_FALSE(makes(open(), 1));
  }
}

TEST_F(CacheTest, TheEntryUsedLongestAgoMakesRoomAndOtherFilesStay) {
  limit_to(3500);
  folder.write("pellucid-notes.txt", std::string(9000, 'x'));
  for (const int name : {1, 2, 3, 1, 4}) makes(open(), name, 256 - 32);
  EXPECT_EQ(folder.entry_count(), 4);
  for (const int name : {1, 3, 4}) EXPECT_FALSE(makes(open(), name, 256 - 32));
  EXPECT_EQ(folder.read("pellucid-notes.txt").size(), 9000);
}

TEST_F(CacheTest, WhatIsTooLargeForTheFolderDoesNotEvictItsOwnBeginning) {
  limit_to(3500);
  for (const bool is_first : {true, false}) {
    const Cache cache = open();
    for (int name = 0; name < 5; ++name) EXPECT_EQ(makes(cache, name, 224), is_first || name >= 3);
  }
}

TEST_F(CacheTest, SessionsThatWriteInTurnsKeepToOneLimit) {
  limit_to(64'000);
  std::deque<Cache> sessions;
  for (int i = 0; i < 40; ++i) sessions.emplace_back(folder.path(), encode(i), Threads());
  for (int name = 0; name < 3; ++name) {
    for (const Cache& cache : sessions) makes(cache, name, 224);
  }
  EXPECT_EQ(folder.entry_count(), 64);
}

TEST_F(CacheTest, WritersThatRaceLeaveOneFile) {
  {
    std::vector<std::jthread> writers(8);
    for (std::jthread& each : writers) each = std::jthread([&] { makes(open(), 1, 400'000); });
  }
  EXPECT_EQ(folder.entry_count(), 1);
  EXPECT_FALSE(makes(open(), 1, 400'000));
}

}  // namespace
}  // namespace pellucid::test
