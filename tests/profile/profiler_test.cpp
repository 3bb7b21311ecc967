#include "profile/profiler.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "profile/trace_file.h"
#include "profile/trace_format.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

/// A run of 100 ticks, times `scale`, with a new table: a Relu of 10, then an If of 60, of which a
/// Relu of the same name and index in its branch takes 45.
RunRecord sample_run(Tick start, Tick scale = 1) {
  const StepInfo relu{.name = "r", .op_type = "Relu"};
  const auto table = std::make_shared<const StepTable>(
      StepTable{relu, {.name = "if", .op_type = "If", .node_index = 1}, relu});
  RunRecord record{.start = start, .end = start + 100 * scale, .tables = {table}};
  const auto add = [&](const StepInfo* step, Tick from, Tick to, int depth) {
    record.spans.push_back({step, start + from * scale, start + to * scale, depth});
  };
  add(&table->at(0), 20, 30, 0);
  add(&table->at(2), 35, 80, 1);
  add(nullptr, 32, 85, 1);
  add(&table->at(1), 30, 90, 0);
  add(nullptr, 10, 95, 0);
  return record;
}

std::string summary_of(const Timing& timing) {
  return fmt::format("{} {} x{}", timing.first, timing.later, timing.calls);
}

std::string trace_of(const Profiler& profiler) {
  std::string text;
  format_trace(profiler.timeline(), [&](std::string_view piece) { text += piece; });
  return text;
}

TEST(Totals, CountSelfTimeAndKeepTheFirstRunApart) {
  Profiler profiler(0);
  profiler.add_run(sample_run(0, 10));
  profiler.add_run(sample_run(1000));
  profiler.add_run(sample_run(2000));
  const Totals totals = profiler.totals();
  EXPECT_EQ(summary_of(totals.runs), "1000 200 x3");
  ASSERT_EQ(totals.nodes.size(), 3);
  EXPECT_EQ(summary_of(totals.nodes[0].timing), "450 90 x3");
  EXPECT_EQ(summary_of(totals.nodes[1].timing), "150 30 x3");
  EXPECT_EQ(summary_of(totals.nodes[2].timing), "100 20 x3");
  EXPECT_EQ(summary_of(totals.outside_steps()), "300 60 x3");
}

TEST(Totals, StayExactWhenTheTimelineIsFull) {
  for (const TimelineLimits limits : {TimelineLimits{.events = 13}, {.step_descriptions = 6}}) {
    Profiler profiler(0, limits);
    for (int run = 0; run < 200; ++run) profiler.add_run(sample_run(100 * run));
    EXPECT_EQ(profiler.timeline().runs.size(), 2);
    EXPECT_EQ(profiler.totals().nodes.size(), 3);
    EXPECT_EQ(summary_of(profiler.totals().nodes[0].timing), "45 8955 x200");
    EXPECT_TRUE(trace_of(profiler).ends_with("\"events_dropped\",\"args\":{\"count\":1188}}\n]\n"));
  }
}

TEST(Trace, HasAnEventOnEachLineInMicrosecondsFromTheOrigin) {
  Profiler profiler(5000);
  profiler.add_run(sample_run(7000));
  const std::string trace = trace_of(profiler);
  EXPECT_EQ(std::ranges::count(trace, '\n'), 6 + 2);
  EXPECT_NE(trace.find(R"("dur":0.060,"ts":2.030,"ph":"X","name":"if_kernel_time")"),
            std::string::npos)
      << trace;
}

TEST(TraceFile, NamesReservedAtOnceDiffer) {
  const TemporaryFolder folder;
  std::set<std::string> paths;
  for (int i = 0; i < 20; ++i) paths.insert(reserve_trace_file(folder.path("trace")));
  EXPECT_EQ(paths.size(), 20);
  EXPECT_EQ(folder.entry_count(), 20);
}

TEST(TraceFile, OverwritesNothing) {
  const TemporaryFolder folder;
  const std::string taken = folder.write("taken.json", "kept");
  EXPECT_TRUE(fails_with(ErrorKind::kIo, "exists", [&] { check_new_trace_path(taken); }));
  EXPECT_TRUE(fails_with(ErrorKind::kIo, "exists", [&] { write_new_trace(Profiler(0), taken); }));
  EXPECT_EQ(folder.read("taken.json"), "kept");
  check_new_trace_path(folder.path("free.json"));
  EXPECT_EQ(folder.entry_count(), 1);
}

}  // namespace
}  // namespace pellucid::test
