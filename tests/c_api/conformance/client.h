#pragma once

#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

#include "model_builder.h"
#include "temporary_folder.h"

/// The status code of a statement on the C++ header, which throws it.
#define CODE_OF(...) ::pellucid::test::failure_of([&] { __VA_ARGS__; }).code
#define MESSAGE_OF(...) ::pellucid::test::failure_of([&] { __VA_ARGS__; }).message

namespace pellucid::test {

using namespace onnx;
using Floats = std::vector<float>;
using Ints = std::vector<int64_t>;

struct Failure {
  OrtErrorCode code = ORT_OK;
  std::string message;
};

template <typename Action>
Failure failure_of(Action action) {
  try {
    action();
    return {};
  } catch (const Ort::Exception& error) {
    return {error.GetOrtErrorCode(), error.what()};
  }
}

/// Releases the status.
OrtErrorCode code_of(OrtStatus* status);
testing::AssertionResult mentions(const std::string& text, const std::string& part);

/// For the few answers that differ on purpose. docs/c-api.md lists them.
inline bool is_pellucid() { return Ort::GetBuildInfoString().starts_with("Pellucid"); }

inline const OrtApi& api() { return Ort::GetApi(); }
inline OrtAllocator* heap() { return Ort::AllocatorWithDefaultOptions(); }
inline Ort::MemoryInfo cpu() {
  return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
}

/// A tensor that owns a copy of the values. By default it has one axis.
template <typename T>
Ort::Value tensor(const std::vector<T>& values, Ints shape = {-1}) {
  if (shape == Ints{-1}) shape = {std::ssize(values)};
  Ort::Value result = Ort::Value::CreateTensor<T>(heap(), shape.data(), shape.size());
  std::copy(values.begin(), values.end(), result.GetTensorMutableData<T>());
  return result;
}
inline Ort::Value floats(const Floats& values, Ints shape = {-1}) {
  return tensor(values, std::move(shape));
}
Ort::Value texts(const Names& values);
/// A tensor on the caller's memory.
Ort::Value borrow(Floats& values, const Ints& shape);

template <typename T = float>
std::vector<T> values_of(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}
Names texts_of(const Ort::Value& value);
inline Ints shape_of(const Ort::Value& value) {
  return value.GetTensorTypeAndShapeInfo().GetShape();
}

using Feeds = std::map<std::string, const OrtValue*>;
Ort::Value run(Ort::Session& session, const Feeds& feeds, const char* output = "y",
               const OrtRunOptions* options = nullptr);
/// With an output that the caller gives.
void run_into(Ort::Session& session, const Feeds& feeds, OrtValue* given, const char* output = "y");

/// y = x + [10, 20] and negated = -x, where x is [batch, 2] and the weight is named w.
Graph adder();

/// An allocator of the caller's, which knows what it has lent.
struct CountingAllocator : OrtAllocator {
  CountingAllocator();
  CountingAllocator(const CountingAllocator&) = delete;
  ~CountingAllocator();

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::map<const void*, size_t> lent;
};

/// Each test makes and releases the environment, as the tests of some bindings do.
struct Client : testing::Test {
  Ort::Session open(const Graph& parts);

  TemporaryFolder folder;
  Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "test"};
  Ort::SessionOptions options;
};

}  // namespace pellucid::test
