#include <dlfcn.h>

#include "client.h"

namespace pellucid::test {
namespace {

/// One node of tests/c_api/custom_operators, whose inputs are all of one type.
Graph custom(const std::string& name, const Names& inputs,
             const std::vector<Message>& attributes = {}, ONNXTensorElementDataType in = kFloat,
             ONNXTensorElementDataType out = kFloat) {
  Graph parts{.nodes = {node("test.pellucid." + name, inputs, {"y"}, attributes)},
              .outputs = {declare("y", shapeless_type(out))}};
  for (const std::string& input : inputs) {
    if (!input.empty()) parts.inputs.push_back(declare(input, shapeless_type(in)));
  }
  return parts;
}

Graph tripler() { return custom("Scale", {"x"}, {float_attribute("factor", 3)}); }

using Registering = Client;

TEST_F(Registering, IsNeeded) {
  EXPECT_EQ(CODE_OF(open(tripler())), is_pellucid() ? ORT_NOT_IMPLEMENTED : ORT_FAIL);
  EXPECT_TRUE(mentions(MESSAGE_OF(open(tripler())), "Scale"));
}

TEST_F(Registering, TheFirstWayLeavesTheLibraryToTheCaller) {
  void* library = nullptr;
  Ort::ThrowOnError(api().RegisterCustomOpsLibrary(options, CUSTOM_OPERATORS, &library));
  ASSERT_NE(dlsym(library, "RegisterCustomOps"), nullptr);
  {
    Ort::Session session = open(tripler());
    EXPECT_EQ(values_of(run(session, {{"x", floats({2})}})), Floats{6});
  }
  options = Ort::SessionOptions(nullptr);
  EXPECT_EQ(dlclose(library), 0);
}

TEST_F(Registering, TheSecondWayKeepsItForClonesAndSessions) {
  options.RegisterCustomOpsLibrary(CUSTOM_OPERATORS);
  options = options.Clone();
  Ort::Session session = open(tripler());
  options = Ort::SessionOptions(nullptr);
  EXPECT_EQ(values_of(run(session, {{"x", floats({2})}})), Floats{6});
}

TEST_F(Registering, NeedsALibraryWithTheEntryPoint) {
  EXPECT_EQ(CODE_OF(options.RegisterCustomOpsLibrary("absent.so")), ORT_FAIL);
  EXPECT_TRUE(mentions(MESSAGE_OF(options.RegisterCustomOpsLibrary("absent.so")), "absent.so"));
  EXPECT_TRUE(
      mentions(MESSAGE_OF(options.RegisterCustomOpsLibrary("libm.so.6")), "RegisterCustomOps"));
}

/// Counts its kernels. Its version is from before kernels gave a status, so the later
/// callbacks are not its own and must not be called.
struct OldOperator : OrtCustomOp {
  OldOperator() : OrtCustomOp{} {
    version = 13;
    GetName = [](const OrtCustomOp*) { return "Seven"; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
    GetInputType = GetOutputType = [](const OrtCustomOp*, size_t) { return kFloat; };
    CreateKernel = [](const OrtCustomOp* self, const OrtApi*, const OrtKernelInfo*) -> void* {
      return &++static_cast<const OldOperator*>(self)->kernels;
    };
    KernelCompute = [](void*, OrtKernelContext* context) {
      *Ort::KernelContext(context).GetOutput(0, {1}).GetTensorMutableData<float>() = 7;
    };
    KernelDestroy = [](void* count) { --*static_cast<int*>(count); };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    KernelComputeV2 = [](void*, OrtKernelContext*) {
      return api().CreateStatus(ORT_FAIL, "a callback of version 16 was called");
    };
  }

  mutable int kernels = 0;
};

TEST_F(Registering, ADomainOfTheProgramsOwnKeepsOneKernelANode) {
  const OldOperator seven;
  Ort::CustomOpDomain domain("test.pellucid");
  domain.Add(&seven);
  options.Add(domain);
  Ort::Session session = open(custom("Seven", {"x"}));
  for (const Floats& x : {Floats{1}, Floats{1, 2}, Floats{1, 2, 3}}) {
    EXPECT_EQ(values_of(run(session, {{"x", floats(x)}})), Floats{7});
    EXPECT_EQ(seven.kernels, 1);
  }
  session = Ort::Session(nullptr);
  EXPECT_EQ(seven.kernels, 0);
}

struct CustomOperators : Client {
  CustomOperators() { options.RegisterCustomOpsLibrary(CUSTOM_OPERATORS); }

  Ort::Value run_once(const Graph& parts, const Feeds& feeds) {
    Ort::Session session = open(parts);
    return run(session, feeds);
  }
};

TEST_F(CustomOperators, OfOneNameAreChosenByType) {
  EXPECT_EQ(values_of(run_once(tripler(), {{"x", floats({0.5})}})), Floats{1.5});
  const Graph whole = custom("Scale", {"x"}, {float_attribute("factor", 3)}, kInt64, kInt64);
  EXPECT_EQ(values_of<int64_t>(run_once(whole, {{"x", tensor(Ints{5})}})), Ints{15});
  const Graph of_text = custom("Scale", {"x"}, {float_attribute("factor", 3)}, kText, kText);
  EXPECT_EQ(CODE_OF(run_once(of_text, {{"x", texts({"a"})}})), ORT_INVALID_GRAPH);
}

TEST_F(CustomOperators, ReadTheirNode) {
  Graph parts = custom(
      "Describe", {"x"},
      {int_attribute("int", -4), text_attribute("text", "word"), ints_attribute("ints", {1, 2}),
       floats_attribute("floats", {0.5, 1.5}), tensor_attribute("tensor", weight("", {8, 9}))},
      kFloat, kText);
  parts.inputs.clear();
  parts.weights = {weight("x", {6})};
  EXPECT_EQ(
      texts_of(run_once(parts, {})),
      (Names{"make_y: 1 input x of type 1, 1 output y", "constant 6", "int -4", "text word",
             "ints 1 2", "floats 0.5 1.5", "tensor 8 9", "absent: fails", "int as text: fails"}));
}

TEST_F(CustomOperators, ChooseShapesWhileRunningAmongOtherNodes) {
  const Message vector = tensor_type(kFloat, {"n"});
  Ort::Session session =
      open({{declare("x", vector)},
            {node("Neg", {"x"}, {"a"}), node("test.pellucid.Positives", {"a"}, {"b"}),
             node("Mul", {"b", "b"}, {"y"})},
            {declare("y", shapeless_type(kFloat))}});
  EXPECT_EQ(values_of(run(session, {{"x", floats({-2, 1, -3})}})), (Floats{4, 9}));
  EXPECT_EQ(values_of(run(session, {{"x", floats({1, -4, 1})}})), Floats{16});
  EXPECT_EQ(shape_of(run(session, {{"x", floats({1, 1, 1})}})), Ints{0});
}

TEST_F(CustomOperators, FillGivenOutputs) {
  Floats memory(2);
  Ort::Session session = open(tripler());
  run_into(session, {{"x", floats({1, 2})}}, borrow(memory, {2}));
  EXPECT_EQ(memory, (Floats{3, 6}));
}

TEST_F(CustomOperators, TakeOptionalInputs) {
  const Ort::Value x = floats({-5, 5}), one = floats({1});
  EXPECT_EQ(values_of(run_once(custom("Bound", {"x"}), {{"x", x}})), (Floats{-5, 5}));
  EXPECT_EQ(values_of(run_once(custom("Bound", {"x", "low"}), {{"x", x}, {"low", one}})),
            (Floats{1, 5}));
  EXPECT_EQ(values_of(run_once(custom("Bound", {"x", "", "high"}), {{"x", x}, {"high", one}})),
            (Floats{-5, 1}));
  EXPECT_EQ(CODE_OF(open(custom("Bound", {}))), ORT_INVALID_GRAPH);
  EXPECT_EQ(CODE_OF(open(custom("Bound", {"a", "b", "c", "d"}))), ORT_INVALID_GRAPH);
}

TEST_F(CustomOperators, TakeAndGiveAnyNumber) {
  Graph parts = custom("Reverse", {"a", "b", "c"});
  parts.nodes = {node("test.pellucid.Reverse", {"a", "b", "c"}, {"y", "unused", "z"})};
  parts.outputs.push_back(declare("z", shapeless_type(kFloat)));
  Ort::Session session = open(parts);
  const Ort::Value a = floats({1}), b = floats({2}), c = floats({3, 4});
  EXPECT_EQ(values_of(run(session, {{"a", a}, {"b", b}, {"c", c}}, "y")), (Floats{3, 4}));
  EXPECT_EQ(values_of(run(session, {{"a", a}, {"b", b}, {"c", c}}, "z")), Floats{1});
}

TEST_F(CustomOperators, TakeAndGiveStrings) {
  const Graph parts = custom("Shout", {"x"}, {}, kText, kText);
  EXPECT_EQ(texts_of(run_once(parts, {{"x", texts({"hey", ""})}})), (Names{"hey!", "!"}));
}

TEST_F(CustomOperators, FailWithTheirOwnStatus) {
  const auto failure = [&](const char* when) {
    const Graph parts = custom("Fail", {"x"}, {text_attribute("when", when)});
    return failure_of([&] { run_once(parts, {{"x", floats({1})}}); });
  };
  EXPECT_EQ(failure("created").code, is_pellucid() ? ORT_FAIL : ORT_RUNTIME_EXCEPTION);
  EXPECT_TRUE(mentions(failure("created").message, "cannot be created"));
  EXPECT_EQ(failure("run").code, ORT_INVALID_ARGUMENT);
  EXPECT_TRUE(mentions(failure("run").message, "cannot be run"));
  EXPECT_TRUE(mentions(failure("run").message, "make_y"));
  EXPECT_EQ(failure("throwing").code, ORT_RUNTIME_EXCEPTION);
  EXPECT_TRUE(mentions(failure("throwing").message, "has thrown"));
}

TEST_F(Client, LearnsOfTerminationDuringTheLastStep) {
  static Ort::RunOptions* settings = nullptr;
  OldOperator seven;
  seven.KernelCompute = [](void*, OrtKernelContext* context) {
    Ort::KernelContext(context).GetOutput(0, {1});
    settings->SetTerminate();
  };
  Ort::CustomOpDomain domain("test.pellucid");
  domain.Add(&seven);
  options.Add(domain);
  Ort::Session session = open(custom("Seven", {"x"}));
  Ort::RunOptions own;
  settings = &own;
  // Its node is the last, after which onnxruntime does not look at the flag.
  EXPECT_EQ(CODE_OF(run(session, {{"x", floats({1})}}, "y", own)),
            is_pellucid() ? ORT_FAIL : ORT_OK);
}

TEST_F(CustomOperators, AppearInProfiles) {
  options.EnableProfiling(folder.path("trace").c_str());
  Ort::Session session = open(tripler());
  run(session, {{"x", floats({1})}});
  const std::string trace = folder.read(session.EndProfilingAllocated(heap()).get());
  EXPECT_TRUE(mentions(trace, "make_y"));
  EXPECT_TRUE(mentions(trace, "Scale"));
}

}  // namespace
}  // namespace pellucid::test
