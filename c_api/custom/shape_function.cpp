#include "c_api/custom/shape_function.h"

#include <algorithm>
#include <string>
#include <variant>

#include "c_api/values/memory.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"

namespace pellucid::c_api {

struct OrtShapeInferContext {
  const Node& node;
  std::vector<OrtTensorTypeAndShapeInfo> inputs;
  std::vector<Fact> outputs;
};

namespace {

enum class OrtOpAttrType : int { kInt = 1, kInts, kFloat, kFloats, kString, kStrings };

template <typename T>
const T& typed_as(const AttributeValue& attribute) {
  const T* value = std::get_if<T>(&attribute);
  if (value == nullptr) fail(ErrorKind::kInvalidArgument, "the attribute has another type");
  return *value;
}

template <typename T>
std::string bytes_of(std::span<const T> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

/// Only in a list do strings have terminators.
std::string bytes_of(const AttributeValue& attribute, OrtOpAttrType type) {
  switch (type) {
    case OrtOpAttrType::kInt:
      return bytes_of<int64_t>({&typed_as<int64_t>(attribute), 1});
    case OrtOpAttrType::kInts:
      return bytes_of<int64_t>(typed_as<std::vector<int64_t>>(attribute));
    case OrtOpAttrType::kFloat:
      return bytes_of<float>({&typed_as<float>(attribute), 1});
    case OrtOpAttrType::kFloats:
      return bytes_of<float>(typed_as<std::vector<float>>(attribute));
    case OrtOpAttrType::kString:
      return typed_as<std::string>(attribute);
    case OrtOpAttrType::kStrings: {
      std::string all;
      for (const std::string& text : typed_as<std::vector<std::string>>(attribute))
        all += text + '\0';
      return all;
    }
  }
  fail(ErrorKind::kInvalidArgument, "ReadOpAttr reads only numbers and strings");
}

void require_index(size_t index, size_t count) {
  if (index >= count)
    fail(ErrorKind::kInvalidArgument, "the index is {}, but the node has only {}", index, count);
}

}  // namespace

OrtTypeInfo type_info_of(const Fact* fact) {
  if (fact == nullptr || kContainers.contains(fact->type)) return {};
  ValueInfo info{.type = fact->type};
  if (fact->dims) {
    std::vector<Dimension>& shape = info.shape.emplace();
    for (const Dim dim : *fact->dims)
      shape.push_back(dim.is_number() ? Dimension{dim.number()} : Dimension{});
  }
  return OrtTypeInfo::of(info);
}

std::vector<Fact> inferred_by(const OrtCustomOp& op, const Node& node, Inputs<Fact> inputs) {
  OrtShapeInferContext context{.node = node, .outputs = std::vector<Fact>(node.outputs.size())};
  if (op.version < OrtCustomOp::kOpsetsSince || op.infer_shapes == nullptr) return context.outputs;
  bool knows_ranks = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    context.inputs.push_back(type_info_of(inputs.find(i)).tensor);
    knows_ranks &= inputs.find(i) == nullptr || context.inputs.back().has_shape;
  }
  try {
    // Like onnxruntime we leave its status alone, which the C++ header has released already.
    call_library([&] { op.infer_shapes(&op, &context); });
  } catch (const Error&) {
    // To the function an unknown rank looks like a scalar's, so it may have been misled.
    if (knows_ranks) throw;
  }
  if (!knows_ranks) {
    for (Fact& output : context.outputs) output.dims.reset();
  }
  return context.outputs;
}

void define_shape_functions(Table& table) {
  table.define("ShapeInferContext_GetInputCount", [](const OrtShapeInferContext& context,
                                                     size_t& out) { out = context.inputs.size(); });
  table.define("ShapeInferContext_GetInputTypeShape",
               [](OrtShapeInferContext& context, size_t index, OrtTensorTypeAndShapeInfo*& out) {
                 require_index(index, context.inputs.size());
                 out = &context.inputs[index];
               });
  table.define(
      "ShapeInferContext_SetOutputTypeShape",
      [](OrtShapeInferContext& context, size_t index, const OrtTensorTypeAndShapeInfo& info) {
        // A function describes every output, though the node may leave the last ones out.
        if (index >= context.outputs.size()) return;
        const bool is_known =
            is_element_type(static_cast<int>(info.type)) && kTensorTypes.contains(info.type);
        context.outputs[index].type = is_known ? info.type : ElementType::kUndefined;
        // No sizes may also mean that the function knows none.
        if (!info.sizes.empty()) context.outputs[index].dims = Dims(info.sizes.size());
      });
  table.define(
      "ShapeInferContext_GetAttribute",
      [](const OrtShapeInferContext& context, std::string_view name, const AttributeValue*& out) {
        out = context.node.attributes.find_value(name);
        if (out == nullptr) fail(ErrorKind::kInvalidArgument, "there is no attribute '{}'", name);
      });
  table.define("ReadOpAttr", [](const AttributeValue& attribute, OrtOpAttrType type, char* out,
                                size_t room, size_t& size) {
    const std::string bytes = bytes_of(attribute, type);
    size = bytes.size();
    require_buffer(room, size);
    std::ranges::copy(bytes, array_of(out, size).begin());
  });
}

}  // namespace pellucid::c_api
