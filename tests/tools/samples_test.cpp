#include "tools/run/samples.h"

#include "support/graph_builder.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

Graph sum_of_two_inputs() {
  GraphBuilder builder;
  return builder.build({builder.add("Add", {builder.input("a", {-1}), builder.input("b", {1})})});
}

TEST(Samples, AreTheVisibleNpzFilesInOrder) {
  const TemporaryFolder folder;
  const auto open = [&] { return Samples::from_files(sum_of_two_inputs(), folder.path()); };
  for (const char* name : {".DS_Store", "._a.npz", "notes.txt", "old.npz/c.npz"}) {
    folder.write(name, "stray");
  }
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "holds no .npz file", open));

  const std::string second = folder.write("b.NPZ", "damaged");
  const std::string first = folder.write("a.npz", "damaged");
  const Samples samples = open();
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(samples.name(0), first);
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile, second, [&] { samples.read(1); }));
}

TEST(Samples, MustFitTheModel) {
  const Tensor one = floats({1}, {1});
  const Tensor two = Tensor::of<double>({2}, {1, 2});
  const Samples samples =
      Samples::from_memory(sum_of_two_inputs(), {{{"a", two}, {"b", one}, {"label", integers({3})}},
                                                 {{"arr_0", two}, {"arr_1", one}},
                                                 {{"a", one}, {"B", one}},
                                                 {{"a", one}, {"b", two}}});
  for (const size_t index : {0, 1}) {
    const Feeds feeds = samples.read(index);
    EXPECT_EQ(feeds.size(), 2);
    EXPECT_TRUE(is_close(feeds.at("a"), floats({2}, {1, 2})));
  }
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "sample 2: no array is named after input 'b'",
                         [&] { samples.read(2); }));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "sample 3: input 'b' has the wrong shape",
                         [&] { samples.read(3); }));
}

}  // namespace
}  // namespace pellucid::test
