// What the program's tests cannot reach: single events, and the edges of windows and batches.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "profile/trace_runs.h"
#include "profile/trace_scanner.h"
#include "support/temporary_folder.h"

namespace pellucid {
namespace {

TEST(TraceScanner, GivesEveryEventWithAllItsArguments) {
  const test::TemporaryFolder folder;
  TraceScanner scanner(folder.write("trace.json", R"([
{"ph": "M", "args": {"n": 7, "stats": {"core": [1, 2]}, "none": null, "s": "8"}},
{"cat" : "Node","dur" :"2.5","ts" :1700000000000000.001,"name" :"a"b\n","args" : {"x" : "y",}}
])"));

  const TraceEvent* event = scanner.next();
  ASSERT_NE(event, nullptr);
  EXPECT_EQ(event->phase, "M");
  ASSERT_EQ(event->arguments.size(), 3U);
  EXPECT_FALSE(event->arguments[0].is_string);
  EXPECT_TRUE(event->arguments[2].is_string);
  EXPECT_EQ(event->count("n") + event->count("s"), 15);
  EXPECT_EQ(event->argument("stats"), R"({"core": [1, 2]})");

  event = scanner.next();
  ASSERT_NE(event, nullptr);
  EXPECT_EQ(event->start, 1'700'000'000'000'000'001);
  EXPECT_EQ(event->duration, 2500);
  const std::string repaired =
      R"({"cat":"Node","dur":"2.5","ts":1700000000000000.001,"name":"a\"b\\n","args":{"x":"y"}})";
  EXPECT_EQ(event->json, repaired);
  EXPECT_EQ(scanner.next(), nullptr);
}

TEST(TraceScanner, ReadsUtf16AcrossEveryEdgeOfItsWindow) {
  std::u16string text = u"\ufeff{\"about\": \"" + std::u16string(150, u'x');
  text += u"\", \"traceEvents\": [";
  for (int copy = 0; copy < 40; ++copy) text += u"{\"name\": \"\u00e9\U0001f600\"},";
  text += u"]}";
  std::string bytes;
  for (const char16_t unit : text) bytes += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  const test::TemporaryFolder folder;
  const std::string path = folder.write("trace.json", bytes);

  for (size_t window = 24; window < 100; ++window) {
    TraceScanner scanner(path, window);
    std::vector<std::string> names;
    while (const TraceEvent* event = scanner.next()) names.emplace_back(event->name);
    EXPECT_EQ(names, std::vector<std::string>(40, "\u00e9\U0001f600")) << window;
    EXPECT_FALSE(scanner.repairs().cut_short) << window;
  }
}

TEST(TraceScanner, GoesOnAfterZerosAndKeepsBytesThatAreNotUtf8) {
  const test::TemporaryFolder folder;
  TraceScanner scanner(folder.write(
      "trace.json", "[{\"name\": \"\xe9\"}," + std::string(100'000, '\0') + R"({"name": "b"}])"));
  std::vector<std::string> names;
  while (const TraceEvent* event = scanner.next()) names.emplace_back(event->name);
  EXPECT_EQ(names, (std::vector<std::string>{"\xe9", "b"}));
  EXPECT_EQ(scanner.repairs().skipped, 1);
}

TEST(RunAssembler, FindsConcurrentRunsWhateverTheBatch) {
  struct Event {
    const StepInfo* step;
    Tick start;
    Tick end;
    const char* thread;
  };
  const std::array<StepInfo, 2> steps;
  std::vector<Event> events;
  for (Tick run = 0; run < 30; ++run) {
    const Tick start = run * 60'000;
    const char* const thread = run % 2 == 0 ? "even" : "odd";
    events.push_back({&steps[0], start + 20'000, start + 30'000, thread});
    events.push_back({&steps[1], start + 10'000, start + 90'000, thread});
    events.push_back({nullptr, start, start + 100'000, thread});
  }
  for (const auto order : {&Event::start, &Event::end}) {
    std::ranges::sort(events, {}, order);
    for (size_t batch = 12; batch < 100; ++batch) {
      int runs = 0;
      RunAssembler assembler(
          [&](RunRecord& record, bool is_first) {
            EXPECT_EQ(is_first, record.start == 0);
            ASSERT_EQ(record.spans.size(), 2U) << batch;
            EXPECT_EQ(record.spans[0].start, record.start + 20'000);
            EXPECT_EQ(record.spans[0].depth, 1);
            EXPECT_EQ(record.spans[1].depth, 0);
            ++runs;
          },
          batch);
      for (const Event& e : events) assembler.add(e.step, e.start, e.end, "1", e.thread);
      EXPECT_GE(runs, batch < 30 ? 15 : 0) << "runs must be handed on before the end";
      assembler.finish();
      EXPECT_EQ(runs, 30) << batch;
      EXPECT_EQ(assembler.stray_events(), 0) << batch;
    }
  }
}

}  // namespace
}  // namespace pellucid
