#include "tools/diff/line_diff.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "tools/diff/common_subsequence.h"
#include "tools/diff/html_diff.h"

namespace pellucid {
namespace {

using Items = std::vector<std::string_view>;

Items random_items(std::mt19937& random, size_t count, size_t kinds) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  Items items(count);
  for (std::string_view& item : items) item = kLetters.substr(random() % kinds, 1);
  return items;
}

size_t longest_common_length(const Items& first, const Items& second) {
  std::vector<size_t> lengths(second.size() + 1);
  for (const std::string_view item : first) {
    const std::vector<size_t> above = lengths;
    for (size_t i = 0; i < second.size(); ++i) {
      lengths[i + 1] = item == second[i] ? above[i] + 1 : std::max(above[i + 1], lengths[i]);
    }
  }
  return lengths.back();
}

size_t count_checked_matches(const Items& first, const Items& second) {
  const std::vector<MatchedPair> matches = common_subsequence(first, second);
  MatchedPair least;
  for (const MatchedPair match : matches) {
    EXPECT_TRUE(match.first >= least.first && match.second >= least.second);
    EXPECT_EQ(first.at(match.first), second.at(match.second));
    least = {match.first + 1, match.second + 1};
  }
  return matches.size();
}

TEST(CommonSubsequence, IsLongestWhereNoItemIsUnique) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const size_t kinds = 1 + random() % 12;
    const Items first = random_items(random, random() % 40, kinds);
    const Items second = random_items(random, random() % 40, kinds);
    const size_t count = count_checked_matches(first, second);
    const bool has_anchor = std::ranges::any_of(first, [&](std::string_view item) {
      return std::ranges::count(first, item) == 1 && std::ranges::count(second, item) == 1;
    });
    if (!has_anchor) {
      EXPECT_EQ(count, longest_common_length(first, second)) << "round " << round;
    }
  }
}

TEST(CommonSubsequence, StaysCloseToLongestBeyondItsLookAhead) {
  std::mt19937 random(2);
  const Items first = random_items(random, 1500, 4);
  const Items second = random_items(random, 1400, 4);
  EXPECT_GT(count_checked_matches(first, second) * 100, longest_common_length(first, second) * 95);
}

TEST(TextDiff, MarksEveryLine) {
  EXPECT_EQ(text_diff("a\nb\nc", "a\nx\nc\nd\n"), "  a\n- b\n+ x\n  c\n+ d\n");
  EXPECT_EQ(text_diff("", "a"), "+ a\n");
  EXPECT_EQ(text_diff("", ""), "");
}

TEST(ChangesText, KeepsThreeLinesOfContextAndColoursChanges) {
  EXPECT_EQ(
      changes_text(marked_changes(diff_lines("1\n2\n3\n4\n5\nold\n6", "1\n2\n3\n4\n5\nnew\n6")),
                   {true}),
      "\x1b[2m@ 2 unchanged lines\x1b[0m\n  3\n  4\n  5\n"
      "\x1b[31m- old\x1b[0m\n\x1b[32m+ new\x1b[0m\n  6\n");
}

TEST(HtmlDiff, MarksTheChangedWordsOfAFragment) {
  const std::string html =
      html_diff("Relu(x) -> <y>", "Tanh(x) -> <y>", {.element_id = "a\"b", .whole_page = false});
  EXPECT_NE(html.find("<mark>Tanh</mark>(x) -&gt; &lt;y&gt;"), std::string::npos);
  EXPECT_NE(html.find("id=\"a&quot;b\""), std::string::npos);
  EXPECT_EQ(html.find("<html"), std::string::npos);
}

}  // namespace
}  // namespace pellucid
