#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "client.h"

namespace pellucid::test {
namespace {

using Allocators = Client;

TEST_F(Allocators, TheDefaultOneCanBeCalledDirectly) {
  OrtAllocator* allocator = heap();
  EXPECT_EQ(allocator, heap());
  void* block = allocator->Alloc(allocator, 100);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 16, 0U);
  std::memset(block, 1, 100);
  Ort::AllocatorWithDefaultOptions().Free(block);
  allocator->Free(allocator, nullptr);

  const Ort::ConstMemoryInfo memory(allocator->Info(allocator));
  EXPECT_EQ(memory.GetAllocatorName(), "Cpu");
  EXPECT_EQ(memory.GetAllocatorType(), OrtDeviceAllocator);
}

TEST_F(Allocators, DescribeTheirMemory) {
  const Ort::MemoryInfo memory("Cpu", OrtArenaAllocator, 0, OrtMemTypeCPUOutput);
  EXPECT_EQ(memory.GetAllocatorType(), OrtArenaAllocator);
  EXPECT_EQ(memory.GetMemoryType(), OrtMemTypeCPUOutput);
  EXPECT_EQ(memory.GetDeviceId(), 0);
  EXPECT_EQ(memory.GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  EXPECT_EQ(memory.GetDeviceMemoryType(), OrtDeviceMemoryType_DEFAULT);
  EXPECT_TRUE(cpu() == cpu());
  EXPECT_FALSE(memory == cpu());
  EXPECT_EQ(CODE_OF(Ort::MemoryInfo("Nonsense", OrtArenaAllocator, 0, OrtMemTypeDefault)),
            ORT_INVALID_ARGUMENT);
}

TEST_F(Allocators, TheCallersOwnGivesNamesAndTensors) {
  CountingAllocator own;
  Ort::Session session = open(adder());
  EXPECT_TRUE(own.lent.contains(session.GetInputNameAllocated(0, &own).get()));

  const Ints shape{1, 2};
  Ort::Value x = Ort::Value::CreateTensor<float>(&own, shape.data(), shape.size());
  EXPECT_TRUE(own.lent.contains(x.GetTensorRawData()));
  std::fill_n(x.GetTensorMutableData<float>(), 2, 1.0F);
  EXPECT_EQ(values_of(run(session, {{"x", x}})), (Floats{11, 21}));
  x = Ort::Value(nullptr);
  EXPECT_TRUE(own.lent.empty());
}

TEST_F(Allocators, TheCallersOwnFreesWhatATensorWasGiven) {
  CountingAllocator own;
  const int64_t count = 2;
  const Ort::Value value = Ort::Value::CreateTensor(&own, own.Alloc(&own, 8), 8, &count, 1, kFloat);
  EXPECT_TRUE(own.lent.contains(value.GetTensorRawData()));
}

TEST_F(Allocators, ASessionsOneOutlivesIt) {
  Ort::Allocator allocator(open(adder()), cpu());
  EXPECT_EQ(allocator.GetInfo().GetAllocatorName(), "Cpu");
  const int64_t count = 2;
  Ort::Value value = Ort::Value::CreateTensor<float>(allocator, &count, 1);
  value.At<float>({1}) = 3;
  EXPECT_EQ(value.GetTensorData<float>()[1], 3);
}

TEST_F(Allocators, CanBeSharedThroughTheEnvironment) {
  options.AddConfigEntry("session.use_env_allocators", "1");
  const auto use_and_unregister = [&](const OrtMemoryInfo* memory) {
    Ort::Session session = open(adder());
    EXPECT_EQ(values_of(run(session, {{"x", floats({1, 1}, {1, 2})}})), (Floats{11, 21}));
    env.UnregisterAllocator(memory);
  };
  env.CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg(0, -1, -1, -1));
  use_and_unregister(cpu());
  env.CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg({{"arena_extend_strategy", 1}}));
  use_and_unregister(cpu());
  CountingAllocator own;
  env.RegisterAllocator(&own);
  use_and_unregister(own.memory);
}

TEST(Releasing, NullIsHarmless) {
  api().ReleaseEnv(nullptr);
  api().ReleaseStatus(nullptr);
  api().ReleaseMemoryInfo(nullptr);
  api().ReleaseSession(nullptr);
  api().ReleaseValue(nullptr);
  api().ReleaseRunOptions(nullptr);
  api().ReleaseTypeInfo(nullptr);
  api().ReleaseTensorTypeAndShapeInfo(nullptr);
  api().ReleaseSessionOptions(nullptr);
  api().ReleaseCustomOpDomain(nullptr);
  api().ReleaseModelMetadata(nullptr);
  api().ReleaseAllocator(nullptr);
  api().ReleaseIoBinding(nullptr);
}

// Collectors of garbage release in any order. The address sanitizer is this test's other half.
TEST(Releasing, WorksInEveryOrder) {
  const Message bytes = model(adder());
  std::array order{0, 1, 2, 3, 4};
  do {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    Ort::Session session(env, bytes.data(), bytes.size(), options);
    Ort::Value x = floats({1, 2}, {1, 2});
    Ort::IoBinding binding(session);
    binding.BindInput("x", x);
    binding.BindOutput("y", cpu());
    session.Run(Ort::RunOptions(), binding);
    const std::vector<Ort::Value> bound = binding.GetOutputValues();
    const Ort::Value returned = run(session, {{"x", x}});

    const std::function<void()> releases[] = {
        [&] { env = Ort::Env(nullptr); }, [&] { options = Ort::SessionOptions(nullptr); },
        [&] { session = Ort::Session(nullptr); }, [&] { x = Ort::Value(nullptr); },
        [&] { binding = Ort::IoBinding(nullptr); }};
    for (const int each : order) releases[each]();
    ASSERT_EQ(values_of(bound.at(0)), (Floats{11, 22}));
    ASSERT_EQ(values_of(returned), (Floats{11, 22}));
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace pellucid::test
