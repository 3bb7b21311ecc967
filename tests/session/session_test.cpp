// The public C++ interface. The Python tests cover what lies behind it in more depth.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <latch>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gtest/gtest.h>
#include <protozero/pbf_writer.hpp>

#include "pellucid/pellucid.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using protozero::pbf_writer;

// The field numbers are those of onnx.proto.
void write_node(pbf_writer node, const std::string& op_type, const std::vector<std::string>& inputs,
                const std::string& output) {
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(4, op_type);
}

void write_float_rows(pbf_writer value, const std::string& name) {
  value.add_string(1, name);
  pbf_writer type(value, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int>(ElementType::kFloat32));
  pbf_writer shape(tensor, 2);
  pbf_writer(shape, 1).add_string(2, "rows");
  pbf_writer(shape, 1).add_int64(1, 2);
}

/// sum = x + y and result = unary(sum), all of them float32 [rows, 2].
std::string model_bytes(const std::string& unary = "Neg") {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);
  pbf_writer(model, 8).add_int64(2, 17);
  {
    pbf_writer graph(model, 7);
    write_node({graph, 1}, "Add", {"x", "y"}, "sum");
    write_node({graph, 1}, unary, {"sum"}, "result");
    for (const char* name : {"x", "y"}) write_float_rows({graph, 11}, name);
    for (const char* name : {"sum", "result"}) write_float_rows({graph, 12}, name);
  }
  return bytes;
}

Session load(const std::string& bytes = model_bytes(), const SessionOptions& options = {}) {
  return Session(std::as_bytes(std::span(bytes)), options);
}

Feeds one_row() { return {{"x", floats({1, 2}, {1, 2})}, {"y", floats({1, 2}, {10, 20})}}; }

class SessionWithFiles : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = testing::TempDir() + "pellucid_XXXXXX";
};

TEST(Session, DescribesItsInputsAndOutputs) {
  const Session session = load();
  ASSERT_EQ(session.inputs().size(), 2U);
  ASSERT_EQ(session.outputs().size(), 2U);
  EXPECT_EQ(session.inputs()[1].name, "y");
  EXPECT_EQ(session.inputs()[1].type, ElementType::kFloat32);
  EXPECT_EQ(session.outputs()[1].name, "result");
  const std::vector<Dimension> rows_of_two = {{.name = "rows"}, {.size = 2}};
  EXPECT_EQ(session.inputs()[0].shape, rows_of_two);
  EXPECT_EQ(session.outputs()[1].shape, rows_of_two);
}

TEST(Session, ReturnsTheOutputsAskedForInThatOrder) {
  const Session session = load();
  const std::vector<Tensor> all = session.run(one_row());
  const std::vector<Tensor> chosen = session.run(one_row(), {"result"});
  ASSERT_EQ(all.size(), 2U);
  ASSERT_EQ(chosen.size(), 1U);
  EXPECT_TRUE(is_close(all[0], floats({1, 2}, {11, 22}), 0));
  EXPECT_TRUE(is_close(all[1], floats({1, 2}, {-11, -22}), 0));
  EXPECT_TRUE(is_close(chosen[0], all[1], 0));
}

TEST(Session, OutputsOutliveLaterRunsAndTheSession) {
  std::vector<Tensor> first;
  {
    const Session session = load();
    first = session.run(one_row());
    session.run({{"x", floats({1, 2}, {0, 0})}, {"y", floats({1, 2}, {0, 0})}});
  }
  EXPECT_TRUE(is_close(first.at(0), floats({1, 2}, {11, 22}), 0));
}

TEST(Session, ReadsTheCallersMemoryWithoutChangingIt) {
  std::vector<float> memory = {1, 2};
  const Tensor view = Tensor::view(ElementType::kFloat32, {1, 2}, memory.data());
  const Tensor result = load().run({{"x", view}, {"y", view}}, {"result"}).at(0);
  EXPECT_TRUE(is_close(result, floats({1, 2}, {-2, -4}), 0));
  EXPECT_EQ(memory, (std::vector<float>{1, 2}));
}

TEST(Session, RunsAfterAMove) {
  Session session = load(model_bytes("Abs"));
  session = load();
  const Session moved = std::move(session);
  EXPECT_TRUE(is_close(moved.run(one_row()).at(1), floats({1, 2}, {-11, -22}), 0));
}

TEST(Session, RunsOnSeveralThreadsAtOnce) {
  constexpr int kRunners = 4;
  const Session session = load(model_bytes(), {.threads = 2});
  std::latch start(kRunners);
  const auto call = [&](uint32_t seed) {
    Random random(seed);
    start.arrive_and_wait();
    for (int run = 0; run < 20; ++run) {
      const Tensor x = random.tensor({int64_t{1} << (5 * random.integer(0, 3)), 2});
      Tensor expected = x.clone();
      for (float& value : expected.values<float>()) value *= -2;
      EXPECT_TRUE(is_close(session.run({{"x", x}, {"y", x}}).at(1), expected, 0));
    }
  };
  std::vector<std::jthread> callers;
  callers.reserve(kRunners);
  for (uint32_t seed = 0; seed < kRunners; ++seed) callers.emplace_back(call, seed);
}

TEST(Session, QueuedRunsCallBackInOrderAlsoAfterItsEnd) {
  // Shared, since the last callback may still be in count_down() when the test ends.
  const auto done = std::make_shared<std::latch>(3);
  std::vector<std::string> calls;
  const auto callback = [&calls, done](std::vector<Tensor> results,
                                       const std::exception_ptr& error) {
    calls.push_back(error ? "error" : std::to_string(results.at(0).values<float>()[0]));
    done->count_down();
  };
  {
    const Session session = load(model_bytes(), {.threads = 256});
    session.run_async(one_row(), {"sum"}, callback);
    session.run_async({}, {}, callback);
    session.run_async(one_row(), {"result"}, callback);
    session.release_arenas();
  }
  done->wait();
  EXPECT_EQ(calls, (std::vector<std::string>{"11.000000", "error", "-11.000000"}));
}

TEST(Session, NamesWhatIsWrongWithAFeed) {
  const Session session = load();
  const Tensor row = floats({1, 2}, {1, 2});
  const std::vector<std::pair<Feeds, std::string>> cases = {
      {{{"x", row}}, "input 'y' is missing"},
      {{{"x", row}, {"y", row}, {"z", row}}, "there is no input 'z'"},
      {{{"x", row}, {"y", integers({1, 2})}}, "input 'y' has the wrong type"},
      {{{"x", row}, {"y", Tensor()}}, "input 'y' has the wrong type"},
      {{{"x", row.reshaped({2})}, {"y", row}}, "input 'x' has the wrong rank"},
      {{{"x", row.reshaped({2, 1})}, {"y", row}}, "expected float32 [rows, 2]"},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(
        fails_with(ErrorKind::kInvalidArgument, each.second, [&] { session.run(each.first); }));
  }
}

TEST(Session, RefusesWhatItCannotLoad) {
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "empty", [] { load(""); }));
  EXPECT_TRUE(fails_with(ErrorKind::kUnsupported, "Shrug", [] { load(model_bytes("Shrug")); }));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "threads",
                         [] { load(model_bytes(), {.threads = -1}); }));
}

TEST_F(SessionWithFiles, LoadsAFileAndNamesItInErrors) {
  const std::string path = folder_ + "/model.onnx";
  EXPECT_TRUE(fails_with(ErrorKind::kNoSuchFile, path, [&] { const Session session(path); }));

  std::ofstream(path) << model_bytes().substr(0, 30);
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile, path, [&] { const Session session(path); }));

  std::ofstream(path) << model_bytes();
  const Session session(path);
  EXPECT_TRUE(is_close(session.run(one_row()).at(0), floats({1, 2}, {11, 22}), 0));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, path, [&] { session.run({}); }));
}

TEST_F(SessionWithFiles, WritesItsTraceOnce) {
  Session session =
      load(model_bytes(), {.enable_profiling = true, .profile_file_prefix = folder_ + "/trace"});
  session.run(one_row());
  const std::string path = session.end_profiling();
  EXPECT_TRUE(path.starts_with(folder_ + "/trace_"));
  std::ifstream file(path);
  const std::string trace(std::istreambuf_iterator<char>(file), {});
  EXPECT_NE(trace.find("Add_0_kernel_time"), std::string::npos);
  EXPECT_EQ(session.end_profiling(), "");
}

}  // namespace
}  // namespace pellucid::test
