#include "c_api/values/types.h"

#include <algorithm>

#include "core/fail.h"
#include "core/tensor/shape.h"

namespace pellucid::c_api {
namespace {

using TensorInfo = OrtTensorTypeAndShapeInfo;

template <OnnxType kKind>
void define_cast(Table& table, std::string_view name) {
  table.define(name, [](const OrtTypeInfo& info, const OrtTypeInfo*& out) {
    out = info.kind == kKind ? &info : nullptr;
  });
}

void define_type_infos(Table& table) {
  table.define_release<OrtTypeInfo>("ReleaseTypeInfo");
  table.define("GetOnnxTypeFromTypeInfo",
               [](const OrtTypeInfo& info, OnnxType& out) { out = info.kind; });
  table.define("GetDenotationFromTypeInfo",
               [](const OrtTypeInfo& info, const char*& text, size_t& length) {
                 text = info.denotation.c_str();
                 length = info.denotation.size();
               });
  table.define("CastTypeInfoToTensorInfo", [](const OrtTypeInfo& info, const TensorInfo*& out) {
    out = info.kind == OnnxType::kTensor ? &info.tensor : nullptr;
  });
  define_cast<OnnxType::kMap>(table, "CastTypeInfoToMapTypeInfo");
  define_cast<OnnxType::kSequence>(table, "CastTypeInfoToSequenceTypeInfo");
  define_cast<OnnxType::kOptional>(table, "CastTypeInfoToOptionalTypeInfo");
  table.ignore({"ReleaseMapTypeInfo", "ReleaseSequenceTypeInfo"});
  table.define("GetMapKeyType",
               [](const OrtTypeInfo& map, ElementType& out) { out = map.tensor.type; });
  table.define_each(
      {"GetMapValueType", "GetSequenceElementType", "GetOptionalContainedTypeInfo"},
      [](const OrtTypeInfo& container, Created<OrtTypeInfo> out) {
        out.emplace(container.content.empty() ? OrtTypeInfo{} : container.content.front());
      });
}

void define_tensor_infos(Table& table) {
  table.define("CreateTensorTypeAndShapeInfo", [](Created<TensorInfo> out) { out.emplace(); });
  table.define_release<TensorInfo>("ReleaseTensorTypeAndShapeInfo");
  table.define("SetTensorElementType",
               [](TensorInfo& info, ElementType type) { info.type = type; });
  table.define("SetDimensions", [](TensorInfo& info, const int64_t* first, size_t rank) {
    const std::span sizes = array_of(first, rank);
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; })) {
      fail(ErrorKind::kInvalidArgument, "a size is -1 or more, but the shape is {}",
           to_string(sizes));
    }
    info.sizes.assign(sizes.begin(), sizes.end());
    info.names.resize(rank);
    info.has_shape = true;
  });
  table.define("SetSymbolicDimensions",
               [](TensorInfo& info, const char* const* names, size_t count) {
                 info.sizes.resize(std::max(count, info.sizes.size()), -1);
                 info.names.assign(info.sizes.size(), "");
                 std::ranges::transform(array_of(names, count), info.names.begin(), text_of);
                 info.has_shape = true;
               });
  table.define("GetTensorElementType",
               [](const TensorInfo& info, ElementType& out) { out = info.type; });
  table.define_plain(
      "TensorTypeAndShape_HasShape",
      +[](const TensorInfo* info) noexcept { return info->has_shape; });
  table.define("GetDimensionsCount",
               [](const TensorInfo& info, size_t& out) { out = info.sizes.size(); });
  table.define("GetDimensions", [](const TensorInfo& info, int64_t* out, size_t room) {
    const size_t count = std::min(room, info.sizes.size());
    std::copy_n(info.sizes.begin(), count, array_of(out, count).begin());
  });
  table.define("GetSymbolicDimensions", [](const TensorInfo& info, const char** out, size_t room) {
    const std::span names = array_of(out, std::min(room, info.names.size()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = info.names[i].c_str();
  });
  table.define("GetTensorShapeElementCount", [](const TensorInfo& info, int64_t& out) {
    out = std::ranges::count(info.sizes, -1) != 0 ? -1 : element_count(info.sizes);
  });
}

}  // namespace

OnnxType onnx_type_of(ElementType type) {
  switch (type) {
    case ElementType::kUndefined:
      return OnnxType::kUnknown;
    case ElementType::kSequence:
      return OnnxType::kSequence;
    case ElementType::kMap:
      return OnnxType::kMap;
    case ElementType::kOptional:
      return OnnxType::kOptional;
    default:
      return OnnxType::kTensor;
  }
}

TensorInfo OrtTensorTypeAndShapeInfo::of(const Tensor& tensor) {
  return {tensor.type(), tensor.shape(), std::vector<std::string>(tensor.shape().size()), true};
}

OrtTypeInfo OrtTypeInfo::of(const ValueInfo& declared) {
  OrtTypeInfo info{.kind = onnx_type_of(declared.type)};
  if (info.kind == OnnxType::kMap) info.tensor.type = declared.content.at(0).type;
  if (!declared.content.empty()) info.content.push_back(of(declared.content.back()));
  if (info.kind != OnnxType::kTensor) return info;
  info.tensor.type = declared.type;
  info.tensor.has_shape = declared.shape.has_value();
  for (const auto& [size, name] : declared.shape.value_or(std::vector<Dimension>())) {
    info.tensor.sizes.push_back(size.value_or(-1));
    info.tensor.names.push_back(name);
  }
  return info;
}

OrtTypeInfo OrtTypeInfo::of(const Tensor& value) {
  OrtTypeInfo info{.kind = onnx_type_of(value.type())};
  if (info.kind == OnnxType::kTensor) {
    info.tensor = TensorInfo::of(value);
  } else if (const std::span<const Tensor> items = value.items(); !items.empty()) {
    if (info.kind == OnnxType::kMap) info.tensor.type = items.front().type();
    OrtTypeInfo& item = info.content.emplace_back(of(items.back()));
    // The items need not share a shape.
    if (item.kind == OnnxType::kTensor) item.tensor = {.type = item.tensor.type};
  }
  return info;
}

void define_types(Table& table) {
  define_type_infos(table);
  define_tensor_infos(table);
}

}  // namespace pellucid::c_api
