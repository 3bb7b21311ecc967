// What planning shares among layers, lengths and threads, and where it writes its results.

#include <atomic>
#include <functional>
#include <latch>
#include <thread>

#include "runtime/backend.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/program.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

/// Has kernels for vectors: Neg, which refuses a 13, and a Concat that can append in place.
class VectorBackend final : public Backend {
 public:
  std::string_view provider() const override { return "Vectors"; }

  bool lower(const Node& node, PlanBuilder& builder) const override {
    if (!node.is("Neg") && !node.is("Concat")) return false;
    ++lowered;
    const Operand x = builder.input(node.inputs[0], {0});
    const Operand y = builder.output(node.outputs[0], {0});
    if (on_lowering) on_lowering(x.size());
    if (x.size() == length_with_scratch) builder.scratch({1});
    if (node.is("Concat")) {
      const Operand more = builder.input(node.inputs[1], {0});
      builder.allow_appending(y, x);
      builder.emit_copy(x, y.viewed(x));
      builder.emit_copy(more, y.viewed(more, x.size()));
    } else {
      builder.emit([=](const Frame& frame) {
        for (int64_t i = 0; i < x.size(); ++i) {
          if (frame.at(x.address)[i] == 13) throw Error(ErrorKind::kRuntime, "unlucky");
          frame.at(y.address)[i] = -frame.at(x.address)[i];
        }
      });
    }
    builder.name_kernel("vector");
    return true;
  }

  Action copy(const Operand& from, const Operand& to) const override {
    return [=](const Frame& frame) {
      for (int64_t i = 0; i < from.size(); ++i) frame.at(to.address)[i] = frame.at(from.address)[i];
    };
  }

  mutable std::atomic<int> lowered = 0;
  std::function<void(int64_t length)> on_lowering;
  int64_t length_with_scratch = -1;
};

class Fragments : public testing::Test {
 protected:
  Program make(const std::vector<std::string>& outputs) const {
    return {graph.build(outputs), backend, {}};
  }

  std::string negated(std::string value, int times) {
    for (int i = 0; i < times; ++i) value = graph.add("Neg", {value});
    return value;
  }

  static std::vector<Tensor> run(const Program& program, const std::vector<const Tensor*>& inputs,
                                 const std::vector<const Tensor*>& targets = {},
                                 RunRecord* record = nullptr) {
    std::vector<int> outputs;
    while (outputs.size() < program.structure().outputs.size()) outputs.push_back(outputs.size());
    return program.run(inputs, outputs, record, {}, targets);
  }

  static Tensor part_of(Tensor& whole, int64_t first, int64_t count) {
    return Tensor::view(whole.type(), {count}, &whole.values<float>()[first]);
  }

  GraphBuilder graph;
  std::shared_ptr<VectorBackend> backend = std::make_shared<VectorBackend>();
  Random random{5};
};

TEST_F(Fragments, EqualLayersAreLoweredOnceAndKeepTheirNames) {
  const Program program = make({negated(graph.input("x", {-1}), 31)});
  const Tensor x = floats({2}, {1, 2});
  RunRecord record;
  EXPECT_TRUE(is_close(run(program, {&x}, {}, &record)[0], floats({2}, {-1, -2}), 0));
  EXPECT_EQ(backend->lowered, 2);  // The first reads an argument, and the others the arena.
  for (size_t i = 0; i < 31; ++i) {
    EXPECT_EQ(record.spans.at(i).step->name, program.structure().nodes[i].origin.name);
  }
}

TEST_F(Fragments, AnErrorNamesTheNodeThatRan) {
  const Program program =
      make({negated(graph.input("x", {1}), 1), negated(graph.input("y", {1}), 1)});
  const Tensor x = floats({1}, {1});
  const Tensor y = floats({1}, {13});
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, program.structure().nodes[1].label() + ": unlucky",
                         [&] { run(program, {&x, &y}); }));
  EXPECT_EQ(backend->lowered, 1);
}

TEST_F(Fragments, ANewLengthLowersOnlyWhatItReaches) {
  const std::string token = negated(graph.input("token", {2}), 8);
  const std::string present =
      graph.add("Concat", {graph.input("past", {-1}), token}, {{"axis", int64_t{0}}});
  const Program program = make({present, negated(token, 8)});
  const Tensor first = floats({2}, {1, 2});
  Tensor past = floats({1}, {0});
  past = run(program, {&first, &past})[0];
  // Further than the cache of plans reaches.
  for (int step = 0; step < 200; ++step) {
    const int before = backend->lowered;
    const std::vector<Tensor> results = run(program, {&first, &past});
    ASSERT_EQ(backend->lowered, before + 1);
    ASSERT_TRUE(is_close(results[1], first, 0));
    past = results[0];
  }
  EXPECT_EQ(past.size(), 403);
  EXPECT_TRUE(is_close(part_of(past, 399, 4), floats({4}, {1, 2, 1, 2}), 0));
}

TEST_F(Fragments, ANewStructureLowersNoNodeTwice) {
  const std::string x = negated(graph.input("x", {-1}), 1);
  const std::string twice = graph.add("Concat", {x, x}, {{"axis", int64_t{0}}});
  const Program program = make({negated(twice, 1)});
  backend->length_with_scratch = 4;
  const Tensor one = floats({1}, {1});
  const Tensor two = floats({2}, {1, 2});
  run(program, {&one});
  backend->lowered = 0;
  EXPECT_TRUE(is_close(run(program, {&two})[0], floats({4}, {1, 2, 1, 2}), 0));
  EXPECT_EQ(backend->lowered, 3);
}

TEST_F(Fragments, PlansAreKeptAcrossManyBreaksWithManyLiveValues) {
  std::vector<std::string> outputs(150);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = graph.add("NonZero", {graph.input("x" + std::to_string(i), {1})});
  }
  const Program program = make(outputs);
  const Tensor x = floats({1}, {1});
  const std::vector<const Tensor*> inputs(outputs.size(), &x);
  RunRecord first;
  RunRecord second;
  run(program, inputs, {}, &first);
  run(program, inputs, {}, &second);
  EXPECT_GT(first.planning, 0);
  EXPECT_EQ(second.planning, 0);
}

TEST_F(Fragments, OneThreadPlansWhileAnotherIsHeldUp) {
  const Program program = make({negated(graph.input("x", {-1}), 1)});
  std::latch entered(1);
  std::latch released(1);
  backend->on_lowering = [&](int64_t length) {
    if (length != 1) return;
    entered.count_down();
    released.wait();
  };
  const Tensor one = floats({1}, {1});
  const Tensor two = floats({2}, {1, 2});
  const std::jthread held([&] { run(program, {&one}); });
  entered.wait();
  EXPECT_TRUE(is_close(run(program, {&two})[0], floats({2}, {-1, -2}), 0));
  released.count_down();
}

TEST_F(Fragments, ResultsAreWrittenStraightIntoTheirTargets) {
  const std::string x = graph.input("x", {2});
  const Program program = make({negated(x, 1), negated(x, 2)});
  const Tensor given = floats({2}, {1, 2});
  Tensor memory = floats({4}, {0, 0, 0, 0});
  const Tensor first = part_of(memory, 0, 2);
  const Tensor second = part_of(memory, 2, 2);
  EXPECT_EQ(run(program, {&given}, {&first, &second})[1].data(), second.data());
  EXPECT_TRUE(is_close(memory, floats({4}, {-1, -2, 1, 2}), 0));

  const Tensor overlapping = part_of(memory, 1, 2);
  const std::vector<Tensor> results = run(program, {&given}, {&first, &overlapping});
  EXPECT_NE(results[0].data(), first.data());
  EXPECT_NE(results[1].data(), overlapping.data());
}

TEST_F(Fragments, AnInputIsOverwrittenOnlyAfterItsLastUse) {
  const std::string x = graph.input("x", {2});
  const std::string early = negated(x, 1);
  const Program program = make({early, negated(x, 2)});
  const Tensor given = floats({2}, {1, 2});
  const std::vector<Tensor> results = run(program, {&given}, {&given, nullptr});
  EXPECT_NE(results[0].data(), given.data());
  EXPECT_TRUE(is_close(results[1], floats({2}, {1, 2}), 0));
  EXPECT_EQ(run(program, {&given}, {nullptr, &given})[1].data(), given.data());
}

TEST_F(Fragments, APresentExtendsItsPastUnlessThatIsReadLater) {
  const std::string past = graph.input("past", {2});
  const std::string present =
      graph.add("Concat", {past, graph.input("new", {1})}, {{"axis", int64_t{0}}});
  const std::string later = negated(past, 1);
  Tensor memory = floats({4}, {1, 2, 0, 0});
  const Tensor old = part_of(memory, 0, 2);
  const Tensor whole = part_of(memory, 0, 3);
  const Tensor shifted = part_of(memory, 1, 3);
  const Tensor fresh = floats({1}, {3});
  EXPECT_NE(run(make({present, later}), {&old, &fresh}, {&whole, nullptr})[0].data(), whole.data());

  const Program program = make({present});
  EXPECT_NE(run(program, {&old, &fresh}, {&shifted})[0].data(), shifted.data());
  EXPECT_EQ(run(program, {&old, &fresh}, {&whole})[0].data(), whole.data());
  EXPECT_TRUE(is_close(memory, floats({4}, {1, 2, 3, 0}), 0));
}

}  // namespace
}  // namespace pellucid::test
