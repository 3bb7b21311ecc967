#include <algorithm>
#include <filesystem>

#include <cpu_provider_factory.h>

#include "client.h"

namespace pellucid::test {
namespace {

using Options = Client;

Ints declared_shape_of_x(const Ort::Session& session) {
  return session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
}

void expect_to_add(Ort::Session session) {
  EXPECT_EQ(values_of(run(session, {{"x", floats({1, 2}, {1, 2})}})), (Floats{11, 22}));
}

TEST(Versions, AreNewEnoughForClientsThatCompareThem) {
  EXPECT_TRUE(Ort::GetVersionString().starts_with("1.32.")) << Ort::GetVersionString();
  EXPECT_NE(Ort::GetBuildInfoString(), "");
}

TEST(Statuses, KeepTheirCodeAndMessage) {
  const Ort::Status status("the reason", ORT_INVALID_GRAPH);
  EXPECT_EQ(status.GetErrorCode(), ORT_INVALID_GRAPH);
  EXPECT_EQ(status.GetErrorMessage(), "the reason");
}

TEST(Environments, AreOneObjectThatLivesUntilItsLastRelease) {
  Ort::Env first, second(ORT_LOGGING_LEVEL_ERROR, "another");
  EXPECT_EQ(static_cast<OrtEnv*>(first), static_cast<OrtEnv*>(second));
  first = Ort::Env(nullptr);
  second.DisableTelemetryEvents().UpdateEnvWithCustomLogLevel(ORT_LOGGING_LEVEL_FATAL);
  EXPECT_EQ(code_of(api().SetLanguageProjection(second, ORT_PROJECTION_JAVA)), ORT_OK);
  const Message bytes = model(adder());
  expect_to_add({second, bytes.data(), bytes.size(), Ort::SessionOptions()});
}

TEST(Environments, TakeALoggerAndGlobalThreads) {
  Ort::ThreadingOptions threads;
  threads.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
  threads.SetGlobalDenormalAsZero();
  const auto log = [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {
  };
  const Ort::Env env(threads, log, nullptr);
  Ort::SessionOptions options;
  options.DisablePerSessionThreads();
  const Message bytes = model(adder());
  expect_to_add({env, bytes.data(), bytes.size(), options});
}

TEST_F(Options, ThatTuneTheEngineKeepTheAnswer) {
  options.SetIntraOpNumThreads(2).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL);
  options.EnableCpuMemArena().DisableCpuMemArena().EnableMemPattern().DisableMemPattern();
  options.SetLogId("id").SetLogSeverityLevel(4).SetDeterministicCompute(true);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  EXPECT_EQ(code_of(api().SetSessionLogVerbosityLevel(options, 1)), ORT_OK);
  for (const auto level : {ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED,
                           ORT_ENABLE_LAYOUT, ORT_ENABLE_ALL}) {
    options.SetGraphOptimizationLevel(level);
    expect_to_add(open(adder()));
  }
  EXPECT_EQ(CODE_OF(options.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(24))),
            ORT_INVALID_ARGUMENT);
}

TEST_F(Options, KeepEntriesApartFromTheirClones) {
  options.AddConfigEntry("key", "first");
  Ort::SessionOptions clone = options.Clone();
  options.AddConfigEntry("key", "second");
  EXPECT_EQ(clone.GetConfigEntry("key"), "first");
  EXPECT_EQ(options.GetConfigEntry("key"), "second");
  EXPECT_TRUE(options.HasConfigEntry("key"));
  EXPECT_FALSE(options.HasConfigEntry("absent"));
  EXPECT_EQ(CODE_OF(options.GetConfigEntry("absent")), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(options.AddConfigEntry("", "value")), ORT_INVALID_ARGUMENT);

  char too_short[3];
  size_t size = sizeof too_short;
  EXPECT_EQ(code_of(api().GetSessionConfigEntry(options, "key", too_short, &size)),
            ORT_INVALID_ARGUMENT);
  EXPECT_EQ(size, sizeof "second");
}

TEST_F(Options, FixADimensionByName) {
  options.AddFreeDimensionOverrideByName("batch", 3);
  Ort::Session session = open(adder());
  EXPECT_EQ(declared_shape_of_x(session), (Ints{3, 2}));
  EXPECT_EQ(CODE_OF(run(session, {{"x", floats({1, 2}, {1, 2})}})), ORT_INVALID_ARGUMENT);
}

TEST_F(Options, FixADimensionByDenotation) {
  Ort::ThrowOnError(api().AddFreeDimensionOverride(options, "DATA_batch", 5));
  EXPECT_EQ(declared_shape_of_x(open(adder())), (Ints{5, 2}));
}

TEST_F(Options, SaveTheOptimizedModel) {
  const std::string path = folder.path("optimized.onnx");
  options.SetOptimizedModelFilePath(path.c_str());
  open(adder());
  expect_to_add({env, path.c_str(), Ort::SessionOptions()});
}

using Providers = Client;

TEST_F(Providers, EndWithTheProcessor) {
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
  EXPECT_EQ(code_of(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1)), ORT_OK);
  expect_to_add(open(adder()));
}

TEST_F(Providers, ThatAreAbsentFailAndLeaveTheOptionsUsable) {
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider("Nonsense")), ORT_INVALID_ARGUMENT);
  const OrtErrorCode absent = is_pellucid() ? ORT_NOT_IMPLEMENTED : ORT_FAIL;
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_OpenVINO_V2()), absent);
  EXPECT_EQ(CODE_OF(Ort::TensorRTProviderOptions()), absent);
  expect_to_add(open(adder()));
}

TEST_F(Providers, CanBeChosenByDevice) {
  const std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  const auto found = std::ranges::find(devices, std::string("CPUExecutionProvider"),
                                       [](const auto& device) { return device.EpName(); });
  ASSERT_NE(found, devices.end());
  EXPECT_STRNE(found->EpVendor(), "");
  EXPECT_EQ(found->Device().Type(), OrtHardwareDeviceType_CPU);
  options.AppendExecutionProvider_V2(env, {*found}, Ort::KeyValuePairs());
  expect_to_add(open(adder()));
}

TEST(KeyValuePairs, AddReplaceAndRemove) {
  Ort::KeyValuePairs pairs;
  pairs.Add("a", "1");
  pairs.Add("b", "2");
  pairs.Add("a", "3");
  pairs.Remove("b");
  EXPECT_STREQ(pairs.GetValue("a"), "3");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_EQ(pairs.GetKeyValuePairs(), (std::unordered_map<std::string, std::string>{{"a", "3"}}));
}

TEST(RunOptions, KeepWhatIsSet) {
  Ort::RunOptions options;
  EXPECT_STREQ(options.GetRunTag(), "");
  options.SetRunTag("tag").SetRunLogSeverityLevel(3).SetRunLogVerbosityLevel(2);
  options.AddConfigEntry("key", "value");
  EXPECT_STREQ(options.GetRunTag(), "tag");
  EXPECT_EQ(options.GetRunLogSeverityLevel(), 3);
  EXPECT_EQ(options.GetRunLogVerbosityLevel(), 2);
  EXPECT_STREQ(options.GetConfigEntry("key"), "value");
  EXPECT_EQ(options.GetConfigEntry("absent"), nullptr);
  EXPECT_EQ(CODE_OF(options.AddConfigEntry("", "value")), ORT_INVALID_ARGUMENT);
}

using Profiles = Client;

TEST_F(Profiles, NameTheNodesThatRan) {
  options.EnableProfiling(folder.path("trace").c_str());
  Ort::Session session = open(adder());
  run(session, {{"x", floats({1, 2}, {1, 2})}});
  EXPECT_GT(session.GetProfilingStartTimeNs(), 0U);
  const std::string path = session.EndProfilingAllocated(heap()).get();
  EXPECT_TRUE(path.starts_with(folder.path("trace_")) && path.ends_with(".json")) << path;
  EXPECT_TRUE(mentions(folder.read(path), "make_y"));
}

TEST_F(Profiles, AreWrittenWhenTheSessionIsReleased) {
  options.EnableProfiling(folder.path("trace").c_str());
  expect_to_add(open(adder()));
  ASSERT_EQ(folder.entry_count(), 1);
  const std::string path = std::filesystem::directory_iterator(folder.path())->path();
  EXPECT_TRUE(mentions(folder.read(path), "make_y"));
}

TEST_F(Profiles, CanBeTurnedOffAgain) {
  options.EnableProfiling(folder.path("trace").c_str()).DisableProfiling();
  EXPECT_STREQ(open(adder()).EndProfilingAllocated(heap()).get(), "");
  EXPECT_EQ(folder.entry_count(), 0);
}

}  // namespace
}  // namespace pellucid::test
