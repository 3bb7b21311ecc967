#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <onnxruntime_c_api.h>

/// Writes small ONNX models with no code of either engine. Each function returns one message.
namespace pellucid::test::onnx {

using Message = std::string;
using Dimension = std::variant<int, std::string>;
using Names = std::vector<std::string>;

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr auto kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr auto kText = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

/// A named dimension has the denotation "DATA_<name>".
Message tensor_type(ONNXTensorElementDataType element, const std::vector<Dimension>& shape);
Message shapeless_type(ONNXTensorElementDataType element);
Message sequence_type(const Message& element);
Message map_type(ONNXTensorElementDataType key, const Message& value);
Message optional_type(const Message& element);
Message declare(const std::string& name, const Message& type);

Message weight(const std::string& name, const std::vector<float>& values);
Message external_weight(const std::string& name, int64_t count, const std::string& file);

Message int_attribute(const std::string& name, int64_t value);
Message float_attribute(const std::string& name, float value);
Message text_attribute(const std::string& name, const std::string& value);
Message tensor_attribute(const std::string& name, const Message& value);
Message graph_attribute(const std::string& name, const Message& value);
Message ints_attribute(const std::string& name, const std::vector<int64_t>& values);
Message floats_attribute(const std::string& name, const std::vector<float>& values);
Message texts_attribute(const std::string& name, const Names& values);

/// `op_type` may start with a domain. The node's name is "make_<first output>".
Message node(const std::string& op_type, const Names& inputs, const Names& outputs,
             const std::vector<Message>& attributes = {});

struct Graph {
  std::vector<Message> inputs, nodes, outputs, weights;
};

Message graph(const Graph& parts);
/// Imports ai.onnx 21, ai.onnx.ml 1 and the tests' own domain, and has metadata of every kind.
Message model(const Graph& parts);

}  // namespace pellucid::test::onnx
