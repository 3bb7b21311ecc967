#include <algorithm>

#include "client.h"

namespace pellucid::test {
namespace {

using Sessions = Client;

Graph adder_with_overridable_weight() {
  Graph parts = adder();
  parts.inputs.push_back(declare("w", tensor_type(kFloat, {2})));
  return parts;
}

Graph adder_with_weight_in(const std::string& file) {
  Graph parts = adder();
  parts.weights = {external_weight("w", 2, file)};
  return parts;
}

std::string bytes_of(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

Floats add_to_ones(Ort::Session session) {
  return values_of(run(session, {{"x", floats({1, 1}, {1, 2})}}));
}

TEST_F(Sessions, LoadFromAPathOfAnyLetters) {
  const std::string path = folder.write("modèle 大.onnx", model(adder()));
  EXPECT_EQ(add_to_ones({env, path.c_str(), options}), (Floats{11, 21}));
}

TEST_F(Sessions, NeedNeitherTheirBytesNorOptionsAfterwards) {
  Message bytes = model(adder());
  Ort::Session session(env, bytes.data(), bytes.size(), Ort::SessionOptions());
  std::ranges::fill(bytes, 0);
  EXPECT_EQ(add_to_ones(std::move(session)), (Floats{11, 21}));
}

TEST_F(Sessions, TakeNullOptions) {
  options = Ort::SessionOptions(nullptr);
  EXPECT_EQ(add_to_ones(open(adder())), (Floats{11, 21}));
}

TEST_F(Sessions, TakeAContainerForPackedWeights) {
  Ort::PrepackedWeightsContainer container;
  const Message bytes = model(adder());
  const std::string path = folder.write("model.onnx", bytes);
  EXPECT_EQ(add_to_ones({env, path.c_str(), options, container}), (Floats{11, 21}));
  EXPECT_EQ(add_to_ones({env, bytes.data(), bytes.size(), options, container}), (Floats{11, 21}));
}

TEST_F(Sessions, SayWhyAModelDoesNotLoad) {
  const std::string absent = folder.path("absent.onnx"), junk = "\xff\xff not a model";
  EXPECT_EQ(CODE_OF(Ort::Session(env, absent.c_str(), options)), ORT_NO_SUCHFILE);
  EXPECT_TRUE(mentions(MESSAGE_OF(Ort::Session(env, absent.c_str(), options)), absent));
  EXPECT_EQ(CODE_OF(Ort::Session(env, folder.write("junk", junk).c_str(), options)),
            ORT_INVALID_PROTOBUF);
  EXPECT_EQ(CODE_OF(Ort::Session(env, junk.data(), junk.size(), options)), ORT_INVALID_PROTOBUF);
  EXPECT_EQ(CODE_OF(Ort::Session(env, junk.data(), 0, options)), ORT_INVALID_ARGUMENT);

  Graph parts = adder();
  parts.nodes[1] = node("Frobnicate", {"x"}, {"negated"});
  EXPECT_EQ(CODE_OF(open(parts)), is_pellucid() ? ORT_NOT_IMPLEMENTED : ORT_INVALID_GRAPH);
  EXPECT_TRUE(mentions(MESSAGE_OF(open(parts)), "Frobnicate"));
}

TEST_F(Sessions, NameTheirInputsAndOutputs) {
  const Ort::Session session = open(adder_with_overridable_weight());
  EXPECT_EQ(session.GetInputNames(), Names{"x"});
  EXPECT_EQ(session.GetOutputNames(), (Names{"y", "negated"}));
  EXPECT_EQ(session.GetOverridableInitializerCount(), 1U);
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, heap()).get(), "w");
  EXPECT_EQ(session.GetOverridableInitializerTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(),
            Ints{2});
  EXPECT_EQ(CODE_OF(session.GetInputNameAllocated(1, heap())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(session.GetOutputNameAllocated(2, heap())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(session.GetInputTypeInfo(1)), ORT_FAIL);
}

TEST_F(Sessions, SayWhereTheirValuesAre) {
  const Ort::Session session = open(adder());
  EXPECT_EQ(session.GetMemoryInfoForInputs().at(0).GetAllocatorName(), "Cpu");
  EXPECT_EQ(session.GetMemoryInfoForOutputs().at(1).GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
}

TEST_F(Sessions, HaveMetadataThatOutlivesThem) {
  const Ort::ModelMetadata metadata = open(adder()).GetModelMetadata();
  CountingAllocator own;
  EXPECT_STREQ(metadata.GetProducerNameAllocated(&own).get(), "the producer");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(&own).get(), "the graph");
  EXPECT_STREQ(metadata.GetDomainAllocated(&own).get(), "the.domain");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(&own).get(), "about the model");
  EXPECT_STREQ(metadata.GetGraphDescriptionAllocated(&own).get(), "about the graph");
  EXPECT_EQ(metadata.GetVersion(), 1337);
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("voice", &own).get(), "ljspeech");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("empty", &own).get(), "");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("absent", &own).get(), nullptr);

  Names keys;
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(&own)) {
    keys.emplace_back(key.get());
  }
  std::ranges::sort(keys);
  EXPECT_EQ(keys, (Names{"empty", "voice"}));
}

using Initializers = Client;

TEST_F(Initializers, CanBeOverriddenInOneRun) {
  Ort::Session session = open(adder_with_overridable_weight());
  const Ort::Value x = floats({1, 1}, {1, 2});
  EXPECT_EQ(values_of(run(session, {{"x", x}, {"w", floats({3, 4})}})), (Floats{4, 5}));
  EXPECT_EQ(values_of(run(session, {{"x", x}})), (Floats{11, 21}));
}

TEST_F(Initializers, CanBeReplacedOnce) {
  Floats values{3, 4};
  const Ort::Value replacement = borrow(values, {2});
  options.AddInitializer("w", replacement);
  EXPECT_EQ(add_to_ones(open(adder())), (Floats{4, 5}));
  EXPECT_EQ(CODE_OF(options.AddInitializer("w", replacement)), ORT_INVALID_ARGUMENT);
}

TEST_F(Initializers, LieBesideTheModel) {
  folder.write("weights.bin", bytes_of({3, 4}));
  const std::string path = folder.write("model.onnx", model(adder_with_weight_in("weights.bin")));
  EXPECT_EQ(add_to_ones({env, path.c_str(), options}), (Floats{4, 5}));
}

TEST_F(Initializers, LieInAFolderThatAnEntryNames) {
  folder.write("weights.bin", bytes_of({3, 4}));
  options.AddConfigEntry("session.model_external_initializers_file_folder_path",
                         folder.path().c_str());
  EXPECT_EQ(add_to_ones(open(adder_with_weight_in("weights.bin"))), (Floats{4, 5}));
}

TEST_F(Initializers, StandInForAFileAndAreCopied) {
  Floats values{3, 4};
  std::vector<Ort::Value> replacements;
  replacements.push_back(borrow(values, {2}));
  options.AddExternalInitializers({"w"}, replacements);
  Ort::Session session = open(adder_with_weight_in("absent.bin"));
  std::ranges::fill(values, 0);
  EXPECT_EQ(add_to_ones(std::move(session)), (Floats{4, 5}));
}

TEST_F(Initializers, ComeFromFilesInMemory) {
  std::string file = bytes_of({3, 4});
  options.AddExternalInitializersFromFilesInMemory({"absent.bin"}, {file.data()}, {file.size()});
  EXPECT_EQ(add_to_ones(open(adder_with_weight_in("absent.bin"))), (Floats{4, 5}));
}

}  // namespace
}  // namespace pellucid::test
