#include <chrono>
#include <future>
#include <thread>

#include "client.h"

namespace pellucid::test {
namespace {

struct Runs : Client {
  Runs() { options.SetIntraOpNumThreads(2); }

  Ort::Value x = floats({1, 2, 3, 4}, {2, 2});
  const Floats sums{11, 22, 13, 24};
};

/// Adds 1 to x for as many turns as n says.
Graph counter() {
  const Message number = tensor_type(kFloat, {1}), count = tensor_type(kInt64, {});
  const Message flag = tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, {});
  const Graph body{{declare("i", count), declare("go", flag), declare("a", number)},
                   {node("Identity", {"go"}, {"on"}), node("Add", {"a", "one"}, {"b"})},
                   {declare("on", flag), declare("b", number)},
                   {weight("one", {1})}};
  return {{declare("n", count), declare("x", number)},
          {node("Loop", {"n", "", "x"}, {"y"}, {graph_attribute("body", graph(body))})},
          {declare("y", number)}};
}

TEST_F(Runs, GiveOutputsInTheOrderAsked) {
  const char *input = "x", *outputs[] = {"negated", "y"};
  const auto results = open(adder()).Run(Ort::RunOptions(), &input, &x, 1, outputs, 2);
  EXPECT_EQ(values_of(results[0]), (Floats{-1, -2, -3, -4}));
  EXPECT_EQ(values_of(results[1]), sums);
  EXPECT_EQ(shape_of(results[1]), (Ints{2, 2}));
}

TEST_F(Runs, SeeChangesToBorrowedInputsAndLeaveEarlierOutputs) {
  Ort::Session session = open(adder());
  Floats values{1, 2};
  const Ort::Value borrowed = borrow(values, {1, 2});
  const Ort::Value first = run(session, {{"x", borrowed}});
  values[0] = 5;
  EXPECT_EQ(values_of(run(session, {{"x", borrowed}})), (Floats{15, 22}));
  EXPECT_EQ(values_of(first), (Floats{11, 22}));
}

TEST_F(Runs, GiveOutputsThatTheCallerMayChange) {
  Graph parts = adder();
  parts.nodes.push_back(node("Identity", {"w"}, {"constant"}));
  parts.nodes.push_back(node("Identity", {"x"}, {"same"}));
  parts.outputs.push_back(declare("constant", shapeless_type(kFloat)));
  parts.outputs.push_back(declare("same", shapeless_type(kFloat)));
  Ort::Session session = open(parts);
  for (const char* name : {"constant", "same"}) {
    *run(session, {{"x", x}}, name).GetTensorMutableData<float>() = -1;
  }
  EXPECT_EQ(values_of(run(session, {{"x", x}})), sums);
  EXPECT_EQ(values_of(run(session, {{"x", x}}, "constant")), (Floats{10, 20}));
}

TEST_F(Runs, FillGivenOutputsBesideAllocatedOnes) {
  Floats memory(4);
  const char *input = "x", *names[] = {"negated", "y"};
  Ort::Value outputs[] = {Ort::Value(nullptr), borrow(memory, {2, 2})};
  open(adder()).Run(Ort::RunOptions(nullptr), &input, &x, 1, names, outputs, 2);
  EXPECT_EQ(memory, sums);
  EXPECT_EQ(values_of(outputs[0]), (Floats{-1, -2, -3, -4}));
}

TEST_F(Runs, TakeOneValueAsInputAndOutput) {
  Ort::Session session = open(adder());
  const void* memory = x.GetTensorRawData();
  run_into(session, {{"x", x}}, x);
  run_into(session, {{"x", x}}, x);
  EXPECT_EQ(x.GetTensorRawData(), memory);
  EXPECT_EQ(values_of(x), (Floats{21, 42, 23, 44}));
}

TEST_F(Runs, RefuseWrongInputsAndGoOn) {
  Ort::Session session = open(adder());
  const auto failure = [&](const Feeds& feeds, const char* output = "y") {
    return failure_of([&] { run(session, feeds, output); });
  };
  EXPECT_EQ(failure({{"x", x}, {"stranger", x}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_TRUE(mentions(failure({{"x", x}, {"stranger", x}}).message, "stranger"));
  EXPECT_EQ(failure({{"x", x}}, "stranger").code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"x", x}}, "").code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"", x}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"x", nullptr}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"x", tensor(Ints{1, 2}, {1, 2})}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"x", floats({1, 2})}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({{"x", floats({1, 2, 3}, {1, 3})}}).code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(failure({}).code, ORT_FAIL);
  EXPECT_EQ(failure({{"stranger", x}}).code, ORT_INVALID_ARGUMENT);
  const char* input = "x";
  EXPECT_EQ(CODE_OF(session.Run(Ort::RunOptions(), &input, &x, 1, nullptr, 0)),
            ORT_INVALID_ARGUMENT);
  EXPECT_EQ(values_of(run(session, {{"x", x}})), sums);
}

TEST_F(Runs, RefuseWrongGivenOutputs) {
  Ort::Session session = open(adder());
  const auto code = [&](const Ort::Value& given) {
    return CODE_OF(run_into(session, {{"x", x}}, given));
  };
  EXPECT_EQ(code(tensor(Ints(4), {2, 2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code(floats(Floats(4))), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code(floats(Floats(6), {2, 3})), ORT_INVALID_ARGUMENT);
  // These fit the declaration, but not this run.
  EXPECT_EQ(code(floats(Floats(2), {1, 2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code(floats(Floats(6), {3, 2})), ORT_INVALID_ARGUMENT);
}

TEST_F(Runs, NameTheNodeThatFails) {
  Ort::Session session =
      open({{declare("x", shapeless_type(kFloat)), declare("i", shapeless_type(kInt64))},
            {node("Gather", {"x", "i"}, {"y"})},
            {declare("y", shapeless_type(kFloat))}});
  const Failure failure = failure_of([&] { run(session, {{"x", x}, {"i", tensor(Ints{7})}}); });
  EXPECT_EQ(failure.code, ORT_INVALID_ARGUMENT);
  EXPECT_TRUE(mentions(failure.message, "make_y"));
}

TEST_F(Runs, MayOverlap) {
  Ort::Session session = open(adder());
  const auto work = [&](float value) {
    for (int turn = 0; turn < 50; ++turn) {
      EXPECT_EQ(values_of(run(session, {{"x", floats({value, 0}, {1, 2})}}))[0], value + 10);
    }
  };
  const std::jthread other(work, 1);
  work(2);
}

TEST_F(Runs, DoNotStartWhileTerminated) {
  Ort::Session session = open(adder());
  Ort::RunOptions settings;
  settings.SetTerminate();
  EXPECT_EQ(CODE_OF(run(session, {{"x", x}}, "y", settings)), ORT_FAIL);
  settings.UnsetTerminate();
  EXPECT_EQ(values_of(run(session, {{"x", x}}, "y", settings)), sums);
}

TEST_F(Runs, AreTerminatedFromAnotherThread) {
  Ort::Session session = open(counter());
  const Ort::Value zero = floats({0}), endless = tensor(Ints{int64_t{1} << 50}, {});
  Ort::RunOptions settings;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    settings.SetTerminate();
  });
  EXPECT_EQ(CODE_OF(run(session, {{"x", zero}, {"n", endless}}, "y", settings)), ORT_FAIL);
  EXPECT_EQ(values_of(run(session, {{"x", zero}, {"n", tensor(Ints{3}, {})}})), Floats{3});
}

struct AsyncRuns : Runs {
  struct Outcome {
    OrtErrorCode code;
    OrtValue** outputs;
    size_t count;
    std::thread::id thread;
  };

  Outcome run_and_wait(const char* output_name) {
    const auto report = [](void* receiver, OrtValue** outputs, size_t count, OrtStatus* status) {
      static_cast<std::promise<Outcome>*>(receiver)->set_value(
          {code_of(status), outputs, count, std::this_thread::get_id()});
    };
    std::promise<Outcome> outcome;
    Ort::Session session = open(adder());
    const char* input = "x";
    session.RunAsync(settings, &input, &x, 1, &output_name, &y, 1, report, &outcome);
    return outcome.get_future().get();
  }

  Ort::RunOptions settings;
  Ort::Value y{nullptr};
};

TEST_F(AsyncRuns, CallBackOnAnotherThreadWithTheCallersArray) {
  const Outcome outcome = run_and_wait("y");
  ASSERT_EQ(outcome.code, ORT_OK);
  EXPECT_EQ(static_cast<void*>(outcome.outputs), &y);
  EXPECT_EQ(outcome.count, 1U);
  EXPECT_NE(outcome.thread, std::this_thread::get_id());
  EXPECT_EQ(values_of(y), sums);
}

TEST_F(AsyncRuns, FillGivenOutputs) {
  Floats memory(4);
  y = borrow(memory, {2, 2});
  EXPECT_EQ(run_and_wait("y").code, ORT_OK);
  EXPECT_EQ(memory, sums);
}

TEST_F(AsyncRuns, HandFailuresToTheCallback) {
  const Outcome outcome = run_and_wait("stranger");
  EXPECT_EQ(outcome.code, ORT_INVALID_ARGUMENT);
  EXPECT_EQ(outcome.count, 0U);
  settings.SetTerminate();
  EXPECT_EQ(run_and_wait("y").code, ORT_FAIL);
}

struct Bindings : Runs {
  void run_bound() { session.Run(Ort::RunOptions(nullptr), binding); }

  Ort::Session session = open(adder());
  Ort::IoBinding binding{session};
};

TEST_F(Bindings, FillGivenOutputsAndAllocateOthers) {
  Floats memory(4);
  binding.BindInput("x", x);
  binding.BindOutput("negated", cpu());
  binding.BindOutput("y", borrow(memory, {2, 2}));
  binding.SynchronizeInputs();
  run_bound();
  binding.SynchronizeOutputs();
  EXPECT_EQ(memory, sums);

  CountingAllocator own;
  EXPECT_EQ(binding.GetOutputNames(&own), (Names{"negated", "y"}));
  const std::vector<Ort::Value> outputs = binding.GetOutputValues(&own);
  EXPECT_EQ(values_of(outputs.at(0)), (Floats{-1, -2, -3, -4}));
  EXPECT_EQ(outputs.at(1).GetTensorData<float>(), memory.data());
}

TEST_F(Bindings, KeepTheirValuesAliveAndSeeChanges) {
  binding.BindInput("x", x);
  binding.BindOutput("y", floats(Floats(4), {2, 2}));
  x.At<float>({0, 0}) = 5;
  x = Ort::Value(nullptr);
  run_bound();
  EXPECT_EQ(values_of(binding.GetOutputValues().at(0)), (Floats{15, 22, 13, 24}));
}

TEST_F(Bindings, ReplaceWhatANameHad) {
  binding.BindInput("x", x);
  binding.BindOutput("y", cpu());
  run_bound();
  binding.BindInput("x", floats({0, 0}, {1, 2}));
  binding.BindOutput("y", cpu());
  run_bound();
  EXPECT_EQ(binding.GetOutputNames(), Names{"y"});
  EXPECT_EQ(values_of(binding.GetOutputValues().at(0)), (Floats{10, 20}));
}

TEST_F(Bindings, CanBeCleared) {
  binding.BindInput("x", x);
  binding.BindOutput("y", cpu());
  binding.ClearBoundInputs();
  EXPECT_EQ(CODE_OF(run_bound()), is_pellucid() ? ORT_INVALID_ARGUMENT : ORT_FAIL);
  binding.ClearBoundOutputs();
  EXPECT_EQ(binding.GetOutputNames(), Names{});
  EXPECT_TRUE(binding.GetOutputValues().empty());
}

TEST_F(Bindings, CheckAnInputsNameAtOnceAndAnOutputsWhenRun) {
  binding.BindInput("x", x);
  binding.BindOutput("β出力", x);
  EXPECT_EQ(binding.GetOutputNames(), Names{"β出力"});
  EXPECT_EQ(CODE_OF(run_bound()), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(binding.BindInput("stranger", x)), ORT_FAIL);
}

}  // namespace
}  // namespace pellucid::test
