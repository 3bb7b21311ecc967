#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "c_api/table/table.h"
#include "c_api/values/memory.h"
#include "c_api/values/types.h"
#include "session/value.h"

namespace pellucid::c_api {

struct OrtValue {
  /// Throws for a tensor whose elements the interface would have packed into bytes.
  explicit OrtValue(Value content);
  OrtValue(Value content, OrtMemoryInfo info);

  /// The result of that name, of a model with these outputs.
  static std::unique_ptr<OrtValue> output(Value result, const std::string& name,
                                          std::span<const ValueInfo> declared);

  /// Throws for a container. Its elements are the caller's to write.
  Tensor tensor() const { return value.tensor(); }

  Value value;
  OrtMemoryInfo memory;
  /// For a container without items to tell its type.
  std::shared_ptr<const OrtTypeInfo> type;
};

/// From a caller's array. Throws for a negative size.
Shape shape_of(const int64_t* sizes, size_t rank);

/// Memory from `allocator`, which must outlive the value. Numbers are left uninitialised.
OrtValue allocate_tensor(OrtAllocator& allocator, ElementType type, Shape shape);
/// A copy in such memory.
OrtValue copy_tensor(OrtAllocator& allocator, const Tensor& tensor);

void define_tensors(Table& table);
void define_strings(Table& table);
void define_containers(Table& table);

}  // namespace pellucid::c_api
