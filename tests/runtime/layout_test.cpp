#include "runtime/plan/layout.h"

#include <algorithm>

#include "ops/shapes/broadcast.h"
#include "runtime/link/arena.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

std::vector<int64_t> addresses(const Layout& layout) {
  std::vector<int64_t> all;
  Shape index(layout.shape.size());
  do {
    all.push_back(offset_of(index, layout.strides));
  } while (next_index(index, layout.shape));
  return all;
}

TEST(Layout, ChannelsLastIsRecognised) {
  const Layout image = Layout::dense({2, 3, 4, 5}, channels_last(4));
  EXPECT_EQ(image.strides, (Strides{60, 1, 15, 3}));
  EXPECT_EQ(image.order(), channels_last(4));
  EXPECT_FALSE(image.is_row_major());
  EXPECT_TRUE(Layout::dense({2, 3, 1, 1}, channels_last(4)).is_row_major());
}

TEST(Layout, AReshapeKeepsTheSequenceOfElementsOrIsRefused) {
  const std::vector<Shape> shapes{{2, 3, 4}, {6, 4},    {2, 12},      {24},
                                  {4, 6},    {3, 8, 1}, {1, 2, 3, 4}, {2, 3, 2, 2}};
  int views = 0;
  for (const Shape& from : shapes) {
    AxisOrder order = row_major(static_cast<int>(from.size()));
    do {
      const Layout layout = Layout::dense(from, order);
      for (const Shape& to : shapes) {
        const auto reshaped = layout.reshaped(to);
        ASSERT_TRUE(reshaped || !layout.is_row_major());
        if (!reshaped) continue;
        EXPECT_EQ(addresses(*reshaped), addresses(layout));
        views += layout.is_row_major() ? 0 : 1;
      }
    } while (std::ranges::next_permutation(order).found);
  }
  EXPECT_GT(views, 50);
}

void expect_no_overlap(size_t count) {
  Random random(1);
  std::vector<Lifetime> blocks(count);
  for (Lifetime& block : blocks) {
    block.bytes = random.integer(1, 5000);
    block.first = static_cast<int>(random.integer(0, 200));
    block.last = block.first + static_cast<int>(random.integer(0, 70));
  }
  const ArenaLayout arena = lay_out_arena(blocks);
  for (size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_EQ(arena.offsets[i] % 64, 0U);
    ASSERT_LE(arena.offsets[i] + blocks[i].bytes, arena.bytes);
    for (size_t j = 0; j < i; ++j) {
      ASSERT_TRUE(blocks[i].last < blocks[j].first || blocks[j].last < blocks[i].first ||
                  arena.offsets[i] + blocks[i].bytes <= arena.offsets[j] ||
                  arena.offsets[j] + blocks[j].bytes <= arena.offsets[i]);
    }
  }
}

TEST(Arena, BlocksAliveTogetherNeverOverlap) { expect_no_overlap(300); }

TEST(Arena, NorDoTheyWhenThereAreTooManyToSearch) { expect_no_overlap(2000); }

TEST(Arena, AChainNeedsRoomForTwoValues) {
  std::vector<Lifetime> chain(100);
  for (int i = 0; i < 100; ++i) chain[i] = {1024, i, i + 1};
  EXPECT_EQ(lay_out_arena(chain).bytes, 2048U);
}

}  // namespace
}  // namespace pellucid::test
