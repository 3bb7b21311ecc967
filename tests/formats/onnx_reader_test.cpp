// Encodings that the onnx package does not write. tests/formats/test_loading.py has the others.
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/fields.h"
#include "formats/onnx/reader.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using namespace onnx;

template <typename Field, typename Value>
std::string field(Field number, const Value& value) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  if constexpr (std::is_integral_v<Value>) {
    writer.add_int64(static_cast<uint32_t>(number), value);
  } else if constexpr (std::is_floating_point_v<Value>) {
    writer.add_float(static_cast<uint32_t>(number), value);
  } else {
    writer.add_string(static_cast<uint32_t>(number), value);
  }
  return bytes;
}

std::string model_with(const std::string& graph) {
  return field(ModelField::kIrVersion, 8) + field(ModelField::kGraph, graph) +
         field(ModelField::kOpsetImport,
               field(OpsetField::kDomain, "ai.onnx") + field(OpsetField::kVersion, 13));
}

std::string node_with(const std::string& attribute) {
  return field(GraphField::kNode,
               field(NodeField::kOpType, "Op") +
                   field(NodeField::kAttribute, field(AttributeField::kName, "a") + attribute));
}

std::string initializer_with(int64_t size, const std::string& values) {
  return field(GraphField::kInitializer, field(TensorField::kName, "w") +
                                             field(TensorField::kDataType, 1) +
                                             field(TensorField::kDims, size) + values);
}

Model read(const std::string& bytes) {
  // An allocation of the exact size, for the address sanitizer to guard.
  const std::vector<char> copy(bytes.begin(), bytes.end());
  return read_onnx(std::as_bytes(std::span(copy)));
}

std::string sample_model() {
  return model_with(
      initializer_with(1, field(TensorField::kFloatData, 1.0F)) +
      node_with(field(AttributeField::kGraph,
                      node_with(field(AttributeField::kInts, 300)) +
                          initializer_with(1, field(TensorField::kRawData, "abcd")))) +
      field(GraphField::kOutput, field(ValueInfoField::kName, "w")));
}

TEST(OnnxReader, GivesEachNodeItsOpsetAndOrigin) {
  const std::string node = node_with(field(AttributeField::kInt, 1));
  const Node second = read(model_with(node + node)).graph.nodes.at(1);
  EXPECT_EQ(second.opset, 13);
  EXPECT_EQ(second.origin.name, "Op_1");
  EXPECT_EQ(second.origin.index, 1);
}

TEST(OnnxReader, JoinsPackedAndUnpackedNumbers) {
  const Model model = read(model_with(
      node_with(field(AttributeField::kInts, -1) + field(AttributeField::kInts, "\2\3")) +
      initializer_with(
          2, field(TensorField::kFloatData, 1.5F) + field(TensorField::kFloatData, 2.5F))));
  EXPECT_EQ(model.graph.nodes.at(0).attributes.integers("a"), (std::vector<int64_t>{-1, 2, 3}));
  EXPECT_TRUE(is_close(model.graph.initializers.at(0).value, floats({2}, {1.5F, 2.5F}), 0));
}

TEST(OnnxReader, AValueLeftOutIsZero) {
  const Model model = read(
      model_with(node_with(field(AttributeField::kType, static_cast<int>(AttributeType::kInt)))));
  EXPECT_EQ(model.graph.nodes.at(0).attributes.integer("a", 7), 0);
}

TEST(OnnxReader, PassesOverUnknownFields) {
  EXPECT_EQ(read(field(999, "new") + sample_model() + field(998, 1.0F)).graph.nodes.size(), 1);
}

TEST(OnnxReader, AllocatesNothingOnAShapesWord) {
  for (const std::string& values :
       {field(TensorField::kFloatData, 1.0F), field(TensorField::kRawData, "abcd")}) {
    const std::string graph = initializer_with(int64_t{1} << 40, values) +
                              field(GraphField::kOutput, field(ValueInfoField::kName, "w"));
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile, "tensor 'w': float32[1099511627776] takes",
                           [&] { read(model_with(graph)); }));
  }
}

TEST(OnnxReader, LimitsNesting) {
  std::string graph;
  for (int depth = 0; depth < 1000; ++depth) {
    graph = node_with(field(AttributeField::kGraph, graph));
  }
  EXPECT_TRUE(
      fails_with(ErrorKind::kInvalidFile, "nest more than", [&] { read(model_with(graph)); }));
}

TEST(OnnxReader, RefusesEveryTruncation) {
  const std::string whole = sample_model();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile, size == 0 ? "empty" : "damaged", [&] {
      read(whole.substr(0, size));
    })) << size;
  }
}

TEST(OnnxReader, ADamagedByteGivesAModelOrAnError) {
  const std::string whole = sample_model();
  size_t refused = 0;
  for (size_t place = 0; place < whole.size(); ++place) {
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[place] = static_cast<char>(damaged[place] ^ 1 << bit);
      try {
        read(damaged);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, whole.size());
}

}  // namespace
}  // namespace pellucid::test
