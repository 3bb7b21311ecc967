#include "tools/render/table.h"

#include <cmath>
#include <numeric>

#include "core/numeric/convert.h"
#include "support/tensors.h"
#include "tools/profile/profile_report.h"
#include "tools/run/setup_report.h"

namespace pellucid::test {
namespace {

TEST(Terminal, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("é\x1b[2J\n\xff\xc2\x9b"), R"(é\x1b[2J\x0a\xff\u009b)");
}

TEST(Terminal, ShortensFromTheStart) {
  EXPECT_EQ(shortened("layer", 5), "layer");
  EXPECT_EQ(shortened("layer1", 5), "…yer1");
  EXPECT_EQ(shortened("卷积层", 5), "…积层");
}

TEST(Table, AlignsByDisplayWidth) {
  Table table({{"name"}, {""}, {"n", Align::kRight}});
  table.add_row({"卷积层", "", "100"});
  table.add_row({"a"});
  EXPECT_EQ(table.render({}),
            "name      n\n"
            "───────────\n"
            "卷积层  100\n"
            "a\n");
}

TEST(Table, RoundingKeepsTheSum) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<double> parts = to_doubles(random.tensor({random.integer(1, 50)}, 0, 3));
    const std::vector<int64_t> rounded = round_keeping_sum(parts);
    ASSERT_EQ(std::reduce(rounded.begin(), rounded.end()),
              std::llround(std::reduce(parts.begin(), parts.end())));
    for (size_t i = 0; i < parts.size(); ++i) ASSERT_LT(std::abs(rounded[i] - parts[i]), 1);
  }
}

TEST(Report, DurationsHaveThreeDigits) {
  EXPECT_EQ(duration_text(1'234'000'000), "1234 ms");
  EXPECT_EQ(duration_text(12'340'000), "12.3 ms");
  EXPECT_EQ(duration_text(12'340), "0.0123 ms");
}

TEST(Report, ProfileTable) {
  const auto times = [](int64_t calls, double first, double mean) {
    return Times{.calls = calls, .first = first * 1e6, .mean = mean * 1e6};
  };
  const Profile profile{.runs = times(3, 9, 4),
                        .first_runs = 1,
                        .outside_steps = times(3, 3, 0.25),
                        .nodes = {{{.op_type = "Conv"}, times(3, 2, 2)},
                                  {{.op_type = "Conv"}, times(3, 3, 1)},
                                  {{.op_type = "Conv", .domain = "x"}, times(2, 1, 0.75)}}};
  const std::string text = profile_text(profile, {Grouping::kOperator}, {});
  for (const char* row : {"\noperator         calls  first ms  mean ms   share\n",
                          "\nConv                 2     5.000    3.000   75.0%  █",
                          "\nx.Conv            0.67     1.000    0.750   18.8%  ██▌\n",
                          "\n(outside steps)            3.000    0.250    6.2%  ▉\n",
                          "\ntotal             2.67     9.000    4.000  100.0%\n"}) {
    EXPECT_NE(text.find(row), std::string::npos) << row << text;
  }
}

}  // namespace
}  // namespace pellucid::test
