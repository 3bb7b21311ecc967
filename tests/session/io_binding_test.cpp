#include "session/io_binding.h"

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "formats/onnx/writer.h"
#include "session/engine.h"
#include "support/graph_builder.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

/// Gives x + x and -x, for an x of any length.
class Binding : public testing::Test {
 protected:
  Engine load_engine() {
    GraphBuilder builder;
    const std::string x = builder.input("x", {-1});
    doubled_ = builder.add("Add", {x, x});
    negated_ = builder.add("Neg", {x});
    const std::string path = folder_.path("model.onnx");
    write_onnx_file(path, {10, {{"", 21}}, builder.build({doubled_, negated_})});
    return {path, {}};
  }

  static testing::AssertionResult holds(const Value& value, float first, float second) {
    return is_close(value.tensor(), floats({2}, {first, second}), 0);
  }

  testing::AssertionResult run_fails_with(const std::string& part) {
    return fails_with(ErrorKind::kInvalidArgument, part, [&] { binding_.run(engine_); });
  }

  TemporaryFolder folder_;
  std::string doubled_;
  std::string negated_;
  Engine engine_ = load_engine();
  IoBinding binding_{engine_};
  Value x_{floats({2}, {1, 2})};
};

TEST_F(Binding, ReadsInputsAnewAndGivesEachRunItsOwnOutputs) {
  binding_.bind_input("x", x_);
  binding_.bind_output(negated_, kHost);
  binding_.bind_output(doubled_, kHost);
  binding_.run(engine_);
  const std::vector<Value> first = binding_.outputs();
  x_.update(Value(floats({2}, {3, 4})));
  binding_.run(engine_);
  EXPECT_TRUE(holds(first.at(0), -1, -2));
  EXPECT_TRUE(holds(first.at(1), 2, 4));
  EXPECT_TRUE(holds(binding_.outputs().at(1), 6, 8));
}

TEST_F(Binding, WritesAnOutputOverAnInput) {
  binding_.bind_input("x", x_);
  binding_.bind_output(doubled_, x_);
  binding_.bind_output(negated_, kHost);
  binding_.run(engine_);
  binding_.run(engine_);
  EXPECT_TRUE(holds(x_, 4, 8));
  EXPECT_EQ(binding_.outputs().at(0).tensor().data(), x_.tensor().data());
  EXPECT_TRUE(holds(binding_.outputs().at(1), -2, -4));
}

TEST_F(Binding, KeepsTheOrderOfAnOutputThatIsBoundAgain) {
  binding_.bind_input("x", x_);
  binding_.bind_output(doubled_, x_);
  binding_.bind_output(negated_, kHost);
  binding_.bind_output(doubled_, kHost);
  binding_.run(engine_);
  EXPECT_TRUE(holds(binding_.outputs().at(0), 2, 4));
  EXPECT_TRUE(holds(x_, 1, 2));
}

TEST_F(Binding, TakesMemoryAtAnyAddress) {
  alignas(float) std::array<std::byte, 1 + 2 * sizeof(float)> memory{};
  std::memcpy(&memory[1], x_.tensor().data(), x_.tensor().byte_size());
  const Value odd = Value::borrow(ElementType::kFloat32, {2}, &memory[1]);
  binding_.bind_input("x", odd);
  binding_.bind_output(negated_, odd);
  binding_.run(engine_);
  EXPECT_TRUE(holds(Value(odd.copy_to_host()), -1, -2));
}

TEST_F(Binding, WritesNothingIfOneTargetDoesNotFit) {
  binding_.bind_input("x", x_);
  binding_.bind_output(doubled_, x_);
  binding_.bind_output(negated_, Value::zeros(ElementType::kFloat32, {1, 2}));
  EXPECT_TRUE(run_fails_with("is float32 [2], but is bound to float32 [1, 2]"));
  EXPECT_TRUE(holds(x_, 1, 2));
}

TEST_F(Binding, NamesEachMistake) {
  const auto refuses = [](const char* part, const auto& action) {
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, part, action));
  };
  refuses("no input 'y'; the model has ['x']", [&] { binding_.bind_input("y", x_); });
  refuses("not a tensor", [&] { binding_.bind_output(doubled_, Value(Tensor::sequence({}))); });
  refuses("read-only", [&] {
    binding_.bind_output(doubled_, Value(x_.tensor(), kHost, Value::Access::kReadOnly));
  });
  binding_.bind_input("x", x_);
  binding_.bind_output("absent", kHost);
  refuses("no run has computed ['absent']", [&] { binding_.outputs(); });
  EXPECT_TRUE(run_fails_with("there is no output 'absent'"));
  binding_.clear_inputs();
  EXPECT_TRUE(run_fails_with("input 'x' is missing"));
  binding_.clear_outputs();
  EXPECT_TRUE(run_fails_with("no output is bound"));
}

}  // namespace
}  // namespace pellucid::test
