#include <algorithm>
#include <memory>
#include <utility>

#include "c_api/values/types.h"
#include "c_api/values/values.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid::c_api {
namespace {

/// The engine gives such an element a whole byte, so it could share no memory with the caller.
void refuse_packed(ElementType type) {
  if (kNarrowTypes.contains(type) && stored_bits_of(type) < 8) {
    fail(ErrorKind::kUnsupported, "tensors of {} cannot cross the C interface", name_of(type));
  }
}

ElementType numbered_type(int number) {
  if (!is_element_type(number) || !kTensorTypes.contains(static_cast<ElementType>(number))) {
    fail(ErrorKind::kUnsupported, "tensors of ONNX type {} are not supported", number);
  }
  refuse_packed(static_cast<ElementType>(number));
  return static_cast<ElementType>(number);
}

/// Checks all that could make Value::borrow() fail, which would free memory that has an owner.
void require_fitting(ElementType type, const Shape& shape, const void* data, size_t bytes) {
  if (type == ElementType::kString) {
    fail(ErrorKind::kInvalidArgument, "strings cannot lie in the caller's memory");
  }
  const size_t needed = as_failure([&] { return byte_size_of(type, element_count(shape)); });
  require_buffer(bytes, needed);
  if (data == nullptr && needed != 0) fail_on_null("the tensor's memory");
}

void* element_at(const OrtValue& value, std::span<const int64_t> index) {
  Tensor tensor = value.tensor();
  const Shape& shape = tensor.shape();
  const auto is_inside = [](int64_t position, int64_t size) {
    return position >= 0 && position < size;
  };
  if (tensor.type() == ElementType::kString || !std::ranges::equal(index, shape, is_inside)) {
    fail(ErrorKind::kInvalidArgument, "{} has no number at {}", value.value.description(),
         to_string(index));
  }
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return tensor.data() + byte_size_of(tensor.type(), offset);
}

void define_constructors(Table& table) {
  table.define("CreateTensorAsOrtValue", [](OrtAllocator& allocator, const int64_t* sizes,
                                            size_t rank, int number, Created<OrtValue> out) {
    const ElementType type = numbered_type(number);
    as_failure([&] { out.emplace(allocate_tensor(allocator, type, shape_of(sizes, rank))); });
  });
  table.define("CreateTensorWithDataAsOrtValue", [](const OrtMemoryInfo& memory, void* data,
                                                    size_t bytes, const int64_t* sizes, size_t rank,
                                                    int number, Created<OrtValue> out) {
    const ElementType type = numbered_type(number);
    Shape shape = shape_of(sizes, rank);
    require_fitting(type, shape, data, bytes);
    out.emplace(Value::borrow(type, std::move(shape), data, memory.location()), memory);
  });
  table.define("CreateTensorWithDataAndDeleterAsOrtValue", [](OrtAllocator& deleter, void* data,
                                                              size_t bytes, const int64_t* sizes,
                                                              size_t rank, int number,
                                                              Created<OrtValue> out) {
    const ElementType type = numbered_type(number);
    Shape shape = shape_of(sizes, rank);
    require_fitting(type, shape, data, bytes);
    const OrtMemoryInfo& memory = entry_of(deleter.info(&deleter));
    const Location location = memory.location();
    out.emplace(Value::borrow(type, std::move(shape), data, location, {data, FreeWith{&deleter}}),
                memory);
  });
  table.define_release<OrtValue>("ReleaseValue");
}

void define_queries(Table& table) {
  table.define("HasValue",
               [](const OrtValue& value, int& out) { out = value.value.has_value() ? 1 : 0; });
  table.define("IsTensor",
               [](const OrtValue& value, int& out) { out = value.value.is_tensor() ? 1 : 0; });
  table.define("IsSparseTensor", [](const OrtValue& /*value*/, int& out) { out = 0; });
  table.define("GetValueType", [](const OrtValue& value, OnnxType& out) {
    out = onnx_type_of(value.value.content().type());
  });
  table.define("GetTypeInfo", [](const OrtValue& value, Created<OrtTypeInfo> out) {
    out.emplace(value.type ? *value.type : OrtTypeInfo::of(value.value.content()));
  });
  table.define(
      "GetTensorTypeAndShape", [](const OrtValue& value, Created<OrtTensorTypeAndShapeInfo> out) {
        as_failure([&] { out.emplace(OrtTensorTypeAndShapeInfo::of(value.value.tensor())); });
      });
  table.define("GetTensorElementTypeAndShapeDataReference",
               [](const OrtValue& value, ElementType& type, const int64_t*& sizes, size_t& rank) {
                 const Tensor& tensor = value.value.tensor();
                 type = tensor.type();
                 rank = tensor.shape().size();
                 sizes = rank == 0 ? nullptr : tensor.shape().data();
               });
  table.define("GetTensorSizeInBytes", [](const OrtValue& value, size_t& out) {
    if (value.value.tensor().type() == ElementType::kString) {
      fail(ErrorKind::kInvalidArgument, "a tensor of strings has no size in bytes");
    }
    out = value.value.tensor().byte_size();
  });
  table.define("GetTensorMemoryInfo",
               [](const OrtValue& value, const OrtMemoryInfo*& out) { out = &value.memory; });
  table.define_each(
      {"GetTensorData", "GetTensorMutableData"},
      [](const OrtValue& value, const void*& out) { out = value.value.tensor().data(); });
  table.define("TensorAt", [](const OrtValue& value, const int64_t* index, size_t rank,
                              void*& out) { out = element_at(value, array_of(index, rank)); });
  table.define("CopyTensors", [](const void* /*env*/, const OrtValue* const* sources,
                                 OrtValue* const* targets, void* /*stream*/, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      entry_of(array_of(targets, count)[i])
          .value.update(entry_of(array_of(sources, count)[i]).value);
    }
  });
}

}  // namespace

OrtValue::OrtValue(Value content)
    : value(std::move(content)), memory(OrtMemoryInfo::at(value.location())) {
  refuse_packed(value.content().type());
}

OrtValue::OrtValue(Value content, OrtMemoryInfo info)
    : value(std::move(content)), memory(std::move(info)) {}

std::unique_ptr<OrtValue> OrtValue::output(Value result, const std::string& name,
                                           std::span<const ValueInfo> declared) {
  auto output = std::make_unique<OrtValue>(std::move(result));
  if (output->value.is_tensor() || !output->value.content().items().empty()) return output;
  const auto found = std::ranges::find(declared, name, &ValueInfo::name);
  if (found != declared.end() && found->type == output->value.content().type()) {
    output->type = std::make_shared<const OrtTypeInfo>(OrtTypeInfo::of(*found));
  }
  return output;
}

Shape shape_of(const int64_t* sizes, size_t rank) {
  const std::span given = array_of(sizes, rank);
  if (std::ranges::any_of(given, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::kInvalidArgument, "the shape {} has a negative size", to_string(given));
  }
  return {given.begin(), given.end()};
}

OrtValue allocate_tensor(OrtAllocator& allocator, ElementType type, Shape shape) {
  if (type == ElementType::kString) return OrtValue(Value(Tensor(type, std::move(shape))));
  refuse_packed(type);
  const OrtMemoryInfo& memory = entry_of(allocator.info(&allocator));
  const std::shared_ptr<void> owner =
      allocate<std::byte>(allocator, byte_size_of(type, element_count(shape)));
  return {Value::borrow(type, std::move(shape), owner.get(), memory.location(), owner), memory};
}

OrtValue copy_tensor(OrtAllocator& allocator, const Tensor& tensor) {
  OrtValue copy = allocate_tensor(allocator, tensor.type(), tensor.shape());
  copy.value.update(Value(tensor));
  return copy;
}

void define_tensors(Table& table) {
  define_constructors(table);
  define_queries(table);
}

}  // namespace pellucid::c_api
