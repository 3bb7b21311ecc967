#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "c_api/custom/kernels.h"
#include "c_api/table/key_values.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

using Info = OrtKernelInfo;

template <typename T>
const T& attribute_of(const Info& info, std::string_view name) {
  const AttributeValue* value = info.node.attributes.find_value(name);
  if (value == nullptr) throw Failure(fmt::format("there is no attribute '{}'", name));
  const T* typed = std::get_if<T>(value);
  if (typed == nullptr) throw Failure(fmt::format("the attribute '{}' has another type", name));
  return *typed;
}

template <typename T>
const T& item_at(const std::vector<T>& items, size_t index) {
  if (index >= items.size()) {
    fail(ErrorKind::kInvalidArgument, "the index is {}, but the node has only {}", index,
         items.size());
  }
  return items[index];
}

template <typename T>
void define_number_attribute(Table& table, std::string_view scalar, std::string_view array) {
  table.define(scalar, [](const Info& info, std::string_view name, T& out) {
    out = attribute_of<T>(info, name);
  });
  table.define(array, [](const Info& info, std::string_view name, T* out, size_t& size) {
    copy_to_buffer<T>(attribute_of<std::vector<T>>(info, name), out, size);
  });
}

void define_attributes(Table& table) {
  define_number_attribute<float>(table, "KernelInfoGetAttribute_float",
                                 "KernelInfoGetAttributeArray_float");
  define_number_attribute<int64_t>(table, "KernelInfoGetAttribute_int64",
                                   "KernelInfoGetAttributeArray_int64");
  table.define("KernelInfoGetAttribute_string",
               [](const Info& info, std::string_view name, char* out, size_t& size) {
                 copy_to_buffer(attribute_of<std::string>(info, name), out, size);
               });
  table.define("KernelInfoGetAttributeArray_string",
               [](const Info& info, std::string_view name, OrtAllocator& allocator, char*** out,
                  size_t& size) {
                 const auto& texts = attribute_of<std::vector<std::string>>(info, name);
                 if (out != nullptr) *out = copy_texts(texts, allocator);
                 size = texts.size();
               });
  table.define("KernelInfoGetAttribute_tensor", [](const Info& info, std::string_view name,
                                                   OrtAllocator& allocator, Created<OrtValue> out) {
    out.emplace(copy_tensor(allocator, attribute_of<Tensor>(info, name)));
  });
}

void define_arguments(Table& table) {
  table.define("KernelInfo_GetInputCount",
               [](const Info& info, size_t& out) { out = info.node.inputs.size(); });
  table.define("KernelInfo_GetOutputCount",
               [](const Info& info, size_t& out) { out = info.node.outputs.size(); });
  table.define("KernelInfo_GetInputName",
               [](const Info& info, size_t index, char* out, size_t& size) {
                 copy_to_buffer(item_at(info.node.inputs, index), out, size);
               });
  table.define("KernelInfo_GetOutputName",
               [](const Info& info, size_t index, char* out, size_t& size) {
                 copy_to_buffer(item_at(info.node.outputs, index), out, size);
               });
  table.define("KernelInfo_GetInputTypeInfo",
               [](const Info& info, size_t index, Created<OrtTypeInfo> out) {
                 out.emplace(item_at(info.input_types, index));
               });
  table.define("KernelInfo_GetOutputTypeInfo",
               [](const Info& info, size_t index, Created<OrtTypeInfo> out) {
                 out.emplace(item_at(info.output_types, index));
               });
  table.define("KernelInfoGetConstantInput_tensor",
               [](const Info& info, size_t index, int& is_constant, const OrtValue*& out) {
                 const std::optional<OrtValue>& constant = item_at(info.constants, index);
                 is_constant = constant ? 1 : 0;
                 out = constant ? &*constant : nullptr;
               });
}

}  // namespace

void define_kernel_info(Table& table) {
  define_attributes(table);
  define_arguments(table);
  table.define("KernelInfo_GetNodeName", [](const Info& info, char* out, size_t& size) {
    copy_to_buffer(info.node.name, out, size);
  });
  table.define("KernelInfo_GetOperatorDomain", [](const Info& info, char* out, size_t& size) {
    copy_to_buffer(info.node.domain, out, size);
  });
  table.define("KernelInfo_GetOperatorType", [](const Info& info, char* out, size_t& size) {
    copy_to_buffer(info.node.op_type, out, size);
  });
  table.define("KernelInfo_GetOperatorSinceVersion",
               [](const Info& info, int& out) { out = info.first_opset; });
  table.define("KernelInfo_GetConfigEntries", [](const Info& info, Created<OrtKeyValuePairs> out) {
    out.emplace(info.host->entries);
  });
  table.define("KernelInfo_GetLogger",
               [](const Info& info, const OrtLogger*& out) { out = &info.host->logger; });
  table.define("KernelInfoGetAllocator", [](const Info& /*info*/, int /*memory_type*/,
                                            OrtAllocator*& out) { out = &host_allocator(); });
  table.define("CopyKernelInfo", [](const Info& info, Created<Info> out) { out.emplace(info); });
  table.define_release<Info>("ReleaseKernelInfo");
}

}  // namespace pellucid::c_api
