#include "model_builder.h"

#include <protozero/pbf_writer.hpp>

namespace pellucid::test::onnx {
namespace {

/// The numbers of the fields are those of onnx.proto.
class Fields {
 public:
  Fields& number(uint32_t field, int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(field, value);
    return *this;
  }
  Fields& real(uint32_t field, float value) {
    protozero::pbf_writer(bytes_).add_float(field, value);
    return *this;
  }
  Fields& bytes(uint32_t field, const std::string& value) {
    protozero::pbf_writer(bytes_).add_bytes(field, value);
    return *this;
  }
  Fields& each(uint32_t field, const std::vector<std::string>& values) {
    for (const std::string& value : values) bytes(field, value);
    return *this;
  }
  operator Message() const { return bytes_; }

 private:
  std::string bytes_;
};

Message entry(const std::string& key, const std::string& value) {
  return Fields().bytes(1, key).bytes(2, value);
}

Message opset(const std::string& domain, int version) {
  return Fields().bytes(1, domain).number(2, version);
}

Fields attribute(const std::string& name, int type) {
  return Fields().bytes(1, name).number(20, type);
}

}  // namespace

Message tensor_type(ONNXTensorElementDataType element, const std::vector<Dimension>& shape) {
  Fields dimensions;
  for (const Dimension& each : shape) {
    if (const auto* name = std::get_if<std::string>(&each)) {
      dimensions.bytes(1, Fields().bytes(2, *name).bytes(3, "DATA_" + *name));
    } else {
      dimensions.bytes(1, Fields().number(1, std::get<int>(each)));
    }
  }
  return Fields().bytes(1, Fields().number(1, element).bytes(2, dimensions));
}

Message shapeless_type(ONNXTensorElementDataType element) {
  return Fields().bytes(1, Fields().number(1, element));
}

Message sequence_type(const Message& element) {
  return Fields().bytes(4, Fields().bytes(1, element));
}

Message map_type(ONNXTensorElementDataType key, const Message& value) {
  return Fields().bytes(5, Fields().number(1, key).bytes(2, value));
}

Message optional_type(const Message& element) {
  return Fields().bytes(9, Fields().bytes(1, element));
}

Message declare(const std::string& name, const Message& type) { return entry(name, type); }

Message weight(const std::string& name, const std::vector<float>& values) {
  Fields tensor = Fields().number(1, std::ssize(values)).number(2, kFloat).bytes(8, name);
  for (const float value : values) tensor.real(4, value);
  return tensor;
}

Message external_weight(const std::string& name, int64_t count, const std::string& file) {
  Fields tensor = Fields().number(1, count).number(2, kFloat).bytes(8, name);
  return tensor.bytes(13, entry("location", file)).number(14, 1);
}

Message float_attribute(const std::string& name, float value) {
  return attribute(name, 1).real(2, value);
}

Message int_attribute(const std::string& name, int64_t value) {
  return attribute(name, 2).number(3, value);
}

Message text_attribute(const std::string& name, const std::string& value) {
  return attribute(name, 3).bytes(4, value);
}

Message tensor_attribute(const std::string& name, const Message& value) {
  return attribute(name, 4).bytes(5, value);
}

Message graph_attribute(const std::string& name, const Message& value) {
  return attribute(name, 5).bytes(6, value);
}

Message floats_attribute(const std::string& name, const std::vector<float>& values) {
  Fields result = attribute(name, 6);
  for (const float value : values) result.real(7, value);
  return result;
}

Message ints_attribute(const std::string& name, const std::vector<int64_t>& values) {
  Fields result = attribute(name, 7);
  for (const int64_t value : values) result.number(8, value);
  return result;
}

Message texts_attribute(const std::string& name, const Names& values) {
  return attribute(name, 8).each(9, values);
}

Message node(const std::string& op_type, const Names& inputs, const Names& outputs,
             const std::vector<Message>& attributes) {
  const size_t dot = op_type.rfind('.');
  Fields result = Fields().each(1, inputs).each(2, outputs).bytes(3, "make_" + outputs[0]);
  if (dot != std::string::npos) result.bytes(7, op_type.substr(0, dot));
  return result.bytes(4, op_type.substr(dot + 1)).each(5, attributes);
}

Message graph(const Graph& parts) {
  Fields result = Fields().bytes(2, "the graph").bytes(10, "about the graph");
  return result.each(1, parts.nodes)
      .each(5, parts.weights)
      .each(11, parts.inputs)
      .each(12, parts.outputs);
}

Message model(const Graph& parts) {
  return Fields()
      .number(1, 10)
      .bytes(2, "the producer")
      .bytes(4, "the.domain")
      .number(5, 1337)
      .bytes(6, "about the model")
      .bytes(7, graph(parts))
      .each(8, {opset("", 21), opset("ai.onnx.ml", 1), opset("test.pellucid", 1)})
      .each(14, {entry("voice", "ljspeech"), entry("empty", "")});
}

}  // namespace pellucid::test::onnx
