#include <cstring>

#include "client.h"

namespace pellucid::test {
namespace {

Graph identity(const Message& type) {
  return {{declare("x", type)}, {node("Identity", {"x"}, {"y"})}, {declare("y", type)}};
}

template <typename... Values>
Ort::Value sequence_of(Values... values) {
  std::vector<Ort::Value> elements;
  (elements.push_back(std::move(values)), ...);
  return Ort::Value::CreateSequence(elements);
}

using Tensors = Client;

TEST_F(Tensors, BorrowTheCallersMemory) {
  Floats values{1, 2, 3, 4, 5, 6, 7};
  Ort::Value value = borrow(values, {2, 3});
  EXPECT_EQ(value.GetTensorData<float>(), values.data());
  EXPECT_EQ(value.GetTensorMutableRawData(), values.data());
  EXPECT_EQ(&value.At<float>({1, 1}), &values[4]);
  EXPECT_EQ(value.GetTensorSizeInBytes(), 24U);
  EXPECT_TRUE(value.IsTensor() && value.HasValue() && !value.IsSparseTensor());
  EXPECT_EQ(value.GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(value.GetTypeInfo().GetTensorTypeAndShapeInfo().GetShape(), (Ints{2, 3}));

  ONNXTensorElementDataType type{};
  Ort::Value::Shape shape{};
  value.GetTensorElementTypeAndShapeDataReference(type, shape);
  EXPECT_EQ(type, kFloat);
  EXPECT_EQ(Ints(shape.shape, shape.shape + shape.shape_len), (Ints{2, 3}));
}

TEST_F(Tensors, RefuseWrongShapesAndPlaces) {
  Floats values(4);
  EXPECT_EQ(CODE_OF(borrow(values, {5})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(borrow(values, {-2, -2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(borrow(values, {int64_t{1} << 62, int64_t{1} << 62})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({}, {2, -3})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({}, {int64_t{1} << 62, 4})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateTensor(cpu(), values.data(), 16, nullptr, 0,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED)),
            ORT_NOT_IMPLEMENTED);

  Ort::Value value = borrow(values, {2, 2});
  EXPECT_EQ(CODE_OF(value.At<float>({1})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.At<float>({0, 2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.At<float>({-1, 0})), ORT_INVALID_ARGUMENT);
}

TEST_F(Tensors, MayBeScalarOrEmpty) {
  Ort::Session session = open(identity(shapeless_type(kFloat)));
  const Ort::Value scalar = run(session, {{"x", floats({7}, {})}});
  EXPECT_EQ(shape_of(scalar), Ints{});
  EXPECT_EQ(values_of(scalar), Floats{7});
  Floats nothing;
  const Ort::Value empty = run(session, {{"x", borrow(nothing, {2, 0, 8})}});
  EXPECT_EQ(shape_of(empty), (Ints{2, 0, 8}));
  EXPECT_EQ(values_of(empty), Floats{});
}

TEST_F(Tensors, OfOneElementPassForScalars) {
  Ort::Session session = open(identity(tensor_type(kFloat, {})));
  EXPECT_EQ(values_of(run(session, {{"x", floats({7}, {1, 1})}})), Floats{7});
  EXPECT_EQ(CODE_OF(run(session, {{"x", floats({7, 8})}})),
            is_pellucid() ? ORT_INVALID_ARGUMENT : ORT_OK);
}

TEST_F(Tensors, OfEveryCommonTypePassThroughAModel) {
  // By ONNX's numbers: the floats, the integers and bool.
  const std::map<int, size_t> sizes{{1, 4}, {10, 2}, {11, 8}, {16, 2}, {17, 1}, {2, 1},  {3, 1},
                                    {4, 2}, {5, 2},  {6, 4},  {7, 8},  {12, 4}, {13, 8}, {9, 1}};
  for (const auto& [number, size] : sizes) {
    SCOPED_TRACE(number);
    const auto type = static_cast<ONNXTensorElementDataType>(number);
    const int64_t count = 3;
    Ort::Value x = Ort::Value::CreateTensor(heap(), &count, 1, type);
    std::memset(x.GetTensorMutableRawData(), 1, count * size);
    Ort::Session session = open(identity(tensor_type(type, {3})));
    const Ort::Value y = run(session, {{"x", x}});
    EXPECT_EQ(y.GetTensorTypeAndShapeInfo().GetElementType(), type);
    EXPECT_EQ(std::string(y.GetTensorData<char>(), y.GetTensorSizeInBytes()),
              std::string(count * size, 1));
  }
}

TEST_F(Tensors, OfFourBitsAreRefusedRatherThanMisread) {
  const auto int4 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4;
  uint8_t packed[] = {0xf1, 0x07};
  const int64_t count = 3;
  const auto make = [&] { return Ort::Value::CreateTensor(cpu(), packed, 2, &count, 1, int4); };
  EXPECT_EQ(CODE_OF(make()), is_pellucid() ? ORT_NOT_IMPLEMENTED : ORT_OK);
}

using Strings = Client;

TEST_F(Strings, AreReadTogetherWithoutTerminators) {
  Ort::Value value = texts({"", "", ""});
  const char* words[] = {"one", "", "大"};
  value.FillStringTensor(words, 3);
  ASSERT_EQ(value.GetStringTensorDataLength(), 6U);
  std::string content(7, '#');
  std::vector<size_t> offsets(3);
  value.GetStringTensorContent(content.data(), 6, offsets.data(), 3);
  EXPECT_EQ(content, "one大#");
  EXPECT_EQ(offsets, (std::vector<size_t>{0, 3, 3}));
}

TEST_F(Strings, MayHoldZerosAndPassThroughAModel) {
  Ort::Value x = texts({"first", "second"});
  std::memcpy(x.GetResizedStringTensorElementBuffer(1, 3), "a\0b", 3);
  const Names expected{"first", std::string("a\0b", 3)};
  Ort::Session session = open(identity(tensor_type(kText, {2})));
  EXPECT_EQ(texts_of(run(session, {{"x", x}})), expected);
  Ort::Value given = texts({"old", "old"});
  run_into(session, {{"x", x}}, given);
  EXPECT_EQ(texts_of(given), expected);
}

TEST_F(Strings, RefuseWrongCountsAndShortBuffers) {
  Ort::Value value = texts({"one", "two"});
  const char* word = "word";
  char buffer[8];
  size_t offsets[2];
  EXPECT_EQ(CODE_OF(value.FillStringTensor(&word, 1)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.FillStringTensorElement(word, 2)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.GetStringTensorElementLength(2)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.GetStringTensorElement(2, 0, buffer)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(value.GetStringTensorContent(buffer, 5, offsets, 2)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(value.GetStringTensorContent(buffer, 6, offsets, 1)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({1}).GetStringTensorDataLength()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({1}).FillStringTensor(&word, 1)), ORT_FAIL);
}

using Sequences = Client;

TEST_F(Sequences, GoInAndComeOut) {
  Ort::Session session = open(identity(sequence_type(shapeless_type(kFloat))));
  const Ort::Value y = run(session, {{"x", sequence_of(floats({1}), floats({2, 3}))}});
  EXPECT_FALSE(y.IsTensor());
  EXPECT_EQ(y.GetTypeInfo().GetONNXType(), ONNX_TYPE_SEQUENCE);
  ASSERT_EQ(y.GetCount(), 2U);
  EXPECT_EQ(values_of(y.GetValue(1, heap())), (Floats{2, 3}));
  EXPECT_EQ(CODE_OF(y.GetValue(2, heap())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(y.GetValue(-1, heap())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(y.GetTensorTypeAndShapeInfo()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(y.GetTensorRawData()),
            is_pellucid() ? ORT_INVALID_ARGUMENT : ORT_RUNTIME_EXCEPTION);
}

TEST_F(Sequences, GiveCopiesOfTheirElements) {
  const Ort::Value sequence = sequence_of(floats({1}));
  sequence.GetValue(0, heap()).At<float>({0}) = 5;
  EXPECT_EQ(values_of(sequence.GetValue(0, heap())), Floats{1});
}

TEST_F(Sequences, HaveElementsOfOneType) {
  EXPECT_EQ(CODE_OF(sequence_of()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence_of(floats({1}), tensor(Ints{1}))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence_of(floats({1}), sequence_of(floats({1})))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence_of(sequence_of(floats({1})))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({1}).GetCount()), ORT_FAIL);
}

using Maps = Client;

TEST_F(Maps, GiveSortedKeysAndTheirValues) {
  const Ort::Value map = Ort::Value::CreateMap(tensor(Ints{9, 4}), tensor<double>({0.5, 1.5}));
  EXPECT_EQ(map.GetTypeInfo().GetMapTypeInfo().GetMapKeyType(), kInt64);
  EXPECT_EQ(map.GetCount(), 2U);
  EXPECT_EQ(values_of<int64_t>(map.GetValue(0, heap())), (Ints{4, 9}));
  EXPECT_EQ(values_of<double>(map.GetValue(1, heap())), (std::vector{1.5, 0.5}));
  EXPECT_EQ(CODE_OF(map.GetValue(2, heap())), ORT_FAIL);
}

TEST_F(Maps, NeedOneValueForEachWholeOrTextKey) {
  EXPECT_EQ(CODE_OF(Ort::Value::CreateMap(floats({1}), floats({1}))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateMap(tensor(Ints{1, 2}), floats({1}))), ORT_FAIL);
}

TEST_F(Maps, GoIn) {
  Ort::Session session = open({{declare("x", map_type(kText, shapeless_type(kFloat)))},
                               {node("ai.onnx.ml.DictVectorizer", {"x"}, {"y"},
                                     {texts_attribute("string_vocabulary", {"a", "b", "c"})})},
                               {declare("y", tensor_type(kFloat, {1, 3}))}});
  const Ort::Value x = Ort::Value::CreateMap(texts({"c", "a"}), floats({3, 1}));
  EXPECT_EQ(values_of(run(session, {{"x", x}})), (Floats{1, 0, 3}));
}

TEST_F(Maps, ComeOutOfAClassifier) {
  Ort::Session session =
      open({{declare("x", tensor_type(kFloat, {2, 2}))},
            {node("ai.onnx.ml.ZipMap", {"x"}, {"y"},
                  {texts_attribute("classlabels_strings", {"dog", "cat"})})},
            {declare("y", sequence_type(map_type(kText, shapeless_type(kFloat))))}});
  const Ort::Value y = run(session, {{"x", floats({1, 2, 3, 4}, {2, 2})}});
  ASSERT_EQ(y.GetCount(), 2U);
  const Ort::Value second = y.GetValue(1, heap());
  ONNXType type{};
  Ort::ThrowOnError(api().GetValueType(second, &type));
  EXPECT_EQ(type, ONNX_TYPE_MAP);
  EXPECT_EQ(texts_of(second.GetValue(0, heap())), (Names{"cat", "dog"}));
  EXPECT_EQ(values_of(second.GetValue(1, heap())), (Floats{4, 3}));
}

using Optionals = Client;

TEST_F(Optionals, MayBeLeftOutAndComeOutEmpty) {
  Ort::Session session = open(identity(optional_type(tensor_type(kFloat, {1}))));
  EXPECT_EQ(values_of(run(session, {{"x", floats({4})}})), Floats{4});
  EXPECT_FALSE(run(session, {}).HasValue());
}

using Types = Client;

TEST_F(Types, OfTensorsHaveFreeAndNamedSizes) {
  const Ort::TypeInfo type = open(adder()).GetOutputTypeInfo(1);
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(static_cast<const OrtMapTypeInfo*>(type.GetMapTypeInfo()), nullptr);
  const auto info = type.GetTensorTypeAndShapeInfo();
  EXPECT_EQ(info.GetElementType(), kFloat);
  EXPECT_EQ(info.GetShape(), (Ints{-1, 2}));
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  EXPECT_EQ(Names(names.begin(), names.end()), (Names{"batch", ""}));
}

TEST_F(Types, TellAScalarFromAnUnknownRank) {
  const auto has_shape = [&](const Message& type) {
    const Ort::TypeInfo info = open(identity(type)).GetInputTypeInfo(0);
    EXPECT_EQ(info.GetTensorTypeAndShapeInfo().GetDimensionsCount(), 0U);
    return info.GetTensorTypeAndShapeInfo().HasShape();
  };
  EXPECT_TRUE(has_shape(tensor_type(kFloat, {})));
  EXPECT_FALSE(has_shape(shapeless_type(kFloat)));
}

TEST_F(Types, Nest) {
  const Message nested = optional_type(sequence_type(tensor_type(kInt64, {4})));
  const Ort::TypeInfo optional = open(identity(nested)).GetInputTypeInfo(0);
  ASSERT_EQ(optional.GetONNXType(), ONNX_TYPE_OPTIONAL);
  const Ort::TypeInfo sequence = optional.GetOptionalTypeInfo().GetOptionalElementType();
  ASSERT_EQ(sequence.GetONNXType(), ONNX_TYPE_SEQUENCE);
  EXPECT_EQ(static_cast<const OrtTensorTypeAndShapeInfo*>(sequence.GetTensorTypeAndShapeInfo()),
            nullptr);
  const Ort::TypeInfo element = sequence.GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(element.GetTensorTypeAndShapeInfo().GetElementType(), kInt64);
  EXPECT_EQ(element.GetTensorTypeAndShapeInfo().GetShape(), Ints{4});
}

TEST_F(Types, OfMapsHaveAKeyAndAValue) {
  const Ort::Value map = Ort::Value::CreateMap(texts({"a"}), floats({1}));
  const Ort::TypeInfo type = map.GetTypeInfo();
  EXPECT_EQ(type.GetMapTypeInfo().GetMapKeyType(), kText);
  EXPECT_EQ(type.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(),
            kFloat);
}

TEST_F(Types, CanBeMadeByTheCaller) {
  const Names names{"rows", ""};
  const Ort::TensorTypeAndShapeInfo info(kInt64, {-1, 3}, &names);
  EXPECT_EQ(info.GetElementType(), kInt64);
  EXPECT_EQ(info.GetShape(), (Ints{-1, 3}));
  EXPECT_STREQ(info.GetSymbolicDimensions().at(0), "rows");
  EXPECT_EQ(Ort::TensorTypeAndShapeInfo(kFloat, {2, 3}).GetElementCount(), 6U);
}

TEST_F(Client, AnEmptySequenceKnowsWhatItWouldHold) {
  Ort::Session session = open({.inputs = {declare("x", tensor_type(kFloat, {"n"}))},
                               .nodes = {node("SplitToSequence", {"x"}, {"y"})},
                               .outputs = {declare("y", sequence_type(shapeless_type(kFloat)))}});
  const Ort::Value y = run(session, {{"x", floats({})}});
  EXPECT_EQ(y.GetCount(), 0U);
  const Ort::TypeInfo item = y.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType();
  ASSERT_EQ(item.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(item.GetTensorTypeAndShapeInfo().GetElementType(), kFloat);
}

}  // namespace
}  // namespace pellucid::test
