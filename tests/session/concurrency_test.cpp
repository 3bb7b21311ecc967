// `make test-threads` runs these under ThreadSanitizer.

#include <array>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "formats/onnx/writer.h"
#include "pellucid/pellucid.h"
#include "profile/trace_reader.h"
#include "support/graph_builder.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr int kCallers = 8;
constexpr int64_t kChannels = 16;

/// Doubles what it carries.
Subgraph loop_body() {
  Graph body{.name = "body",
             .inputs = {{"i"}, {"go"}, {"carried"}},
             .outputs = {{"go"}, {"doubled"}},
             .nodes = {make_node("Add", {"carried", "carried"}, {"doubled"})}};
  return std::make_shared<const Graph>(std::move(body));
}

/// A model with all that runs share: weights that are packed and then dropped, algorithms that
/// change with the shape, a subgraph, and a graph break in planning.
class Concurrency : public testing::Test {
 protected:
  Concurrency() {
    Random random(1);
    GraphBuilder builder;
    const std::string image = builder.input("image", {1, kChannels, -1, -1});
    const std::string filters = builder.constant(random.tensor({kChannels, kChannels, 3, 3}));
    features_ = builder.add("Conv", {image, filters}, {{"pads", std::vector<int64_t>(4, 1)}});
    const std::string rows = builder.add(
        "Reshape", {builder.add("Relu", {features_}), builder.constant(integers({-1, kChannels}))});
    weight_ = builder.constant(random.tensor({kChannels, 1100}));
    const std::string scores = builder.add("MatMul", {rows, weight_});
    const std::string twice = builder.constant(Tensor::of<int64_t>({}, {2}));
    const std::string means = builder.add("ReduceMean", {scores, builder.constant(integers({0}))});
    const std::string looped = builder.add("Loop", {twice, "", means}, {{"body", loop_body()}});
    const std::string places = builder.add("Neg", {builder.add("NonZero", {rows})});
    write_onnx_file(path_, {10, {{"", 21}}, builder.build({looped, places})});
  }

  struct Call {
    Feeds feeds;
    std::vector<std::string> outputs;
    std::vector<Tensor> expected;
  };

  /// More shapes than keep their plans. Some ask for values that need a program of their own.
  std::vector<Call> calls_made_alone() const {
    const Session alone(path_, {.threads = 1});
    Random random(2);
    std::vector<Call> calls;
    for (int64_t i = 0; i < 80; ++i) {
      Call call{{{"image", random.tensor({1, kChannels, 1 + i % 10, 1 + i / 10})}}};
      if (i % 16 == 7) call.outputs = {features_};
      if (i == 40) call.outputs = {weight_};
      call.expected = alone.run(call.feeds, call.outputs);
      calls.push_back(std::move(call));
    }
    return calls;
  }

  static void check(const Session& session, const Call& call) {
    const std::vector<Tensor> results = session.run(call.feeds, call.outputs);
    ASSERT_EQ(results.size(), call.expected.size());
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(is_close(results[i], call.expected[i], 0));
    }
  }

  /// Calls `work(caller)` on kCallers threads that start together.
  template <typename Work>
  static void together(const Work& work) {
    std::latch start(kCallers);
    std::array<std::jthread, kCallers> callers;
    for (uint32_t caller = 0; caller < kCallers; ++caller) {
      callers[caller] = std::jthread([&, caller] {
        start.arrive_and_wait();
        work(caller);
      });
    }
  }

  TemporaryFolder folder_;
  std::string path_ = folder_.path("model.onnx");
  std::string features_;
  std::string weight_;
};

TEST_F(Concurrency, CallersGetTheAnswersOfOneThreadWhileProfilingComesAndGoes) {
  const std::vector<Call> calls = calls_made_alone();
  Session session(path_, {.threads = 3, .profile_file_prefix = folder_.path("trace")});
  std::array<std::vector<std::string>, kCallers> traces;
  together([&](uint32_t caller) {
    Random random(caller);
    for (int turn = 0; turn < 40; ++turn) {
      if (random.integer(0, 7) == 0) session.start_profiling();
      check(session, calls[random.integer(0, std::ssize(calls) - 1)]);
      if (turn % 10 == 0) {
        EXPECT_THROW(session.run({{"image", floats({1}, {1})}}), Error);
      }
      if (random.integer(0, 7) == 0) traces[caller].push_back(session.end_profiling());
    }
  });

  int runs_traced = 0;
  for (const std::vector<std::string>& paths : traces) {
    for (const std::string& path : paths) {
      if (!path.empty()) read_trace(path, [&](const RunRecord&, bool) { ++runs_traced; });
    }
  }
  EXPECT_GT(runs_traced, 0);
}

TEST_F(Concurrency, SessionsAreMadeAndEndedSideBySide) {
  const std::vector<Call> calls = calls_made_alone();
  together([&](uint32_t caller) {
    for (size_t turn = 0; turn < 3; ++turn) {
      check(Session(path_, {.threads = 2}), calls[(caller * 3 + turn) * 3]);
    }
  });
}

}  // namespace
}  // namespace pellucid::test
