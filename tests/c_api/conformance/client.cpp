#include "client.h"

#include <cstdlib>

namespace pellucid::test {

OrtErrorCode code_of(OrtStatus* status) {
  return status ? Ort::Status(status).GetErrorCode() : ORT_OK;
}

testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in: " << text;
}

Ort::Value texts(const Names& values) {
  const int64_t count = std::ssize(values);
  Ort::Value result = Ort::Value::CreateTensor(heap(), &count, 1, kText);
  for (size_t i = 0; i < values.size(); ++i) result.FillStringTensorElement(values[i].c_str(), i);
  return result;
}

Ort::Value borrow(Floats& values, const Ints& shape) {
  return Ort::Value::CreateTensor(cpu(), values.data(), values.size(), shape.data(), shape.size());
}

Names texts_of(const Ort::Value& value) {
  Names result(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < result.size(); ++i) result[i] = value.GetStringTensorElement(i);
  return result;
}

namespace {

OrtValue* run_for_one(Ort::Session& session, const Feeds& feeds, const char* name, OrtValue* output,
                      const OrtRunOptions* options) {
  std::vector<const char*> names;
  std::vector<const OrtValue*> inputs;
  for (const auto& [input_name, input] : feeds) {
    names.push_back(input_name.c_str());
    inputs.push_back(input);
  }
  Ort::ThrowOnError(
      api().Run(session, options, names.data(), inputs.data(), inputs.size(), &name, 1, &output));
  return output;
}

}  // namespace

Ort::Value run(Ort::Session& session, const Feeds& feeds, const char* output,
               const OrtRunOptions* options) {
  return Ort::Value(run_for_one(session, feeds, output, nullptr, options));
}

void run_into(Ort::Session& session, const Feeds& feeds, OrtValue* given, const char* output) {
  EXPECT_EQ(run_for_one(session, feeds, output, given, nullptr), given);
}

Graph adder() {
  const Message pairs = tensor_type(kFloat, {"batch", 2});
  return {.inputs = {declare("x", pairs)},
          .nodes = {node("Add", {"x", "w"}, {"y"}), node("Neg", {"x"}, {"negated"})},
          .outputs = {declare("y", pairs), declare("negated", pairs)},
          .weights = {weight("w", {10, 20})}};
}

CountingAllocator::CountingAllocator() : OrtAllocator{} {
  version = ORT_API_VERSION;
  Alloc = [](OrtAllocator* self, size_t size) {
    void* block = std::malloc(size + 1);
    static_cast<CountingAllocator*>(self)->lent[block] = size;
    return block;
  };
  Free = [](OrtAllocator* self, void* block) {
    if (!block) return;
    EXPECT_EQ(static_cast<CountingAllocator*>(self)->lent.erase(block), 1U);
    std::free(block);
  };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const CountingAllocator*>(self)->memory;
  };
}

CountingAllocator::~CountingAllocator() { EXPECT_TRUE(lent.empty()); }

Ort::Session Client::open(const Graph& parts) {
  const Message bytes = model(parts);
  return {env, bytes.data(), bytes.size(), options};
}

}  // namespace pellucid::test
