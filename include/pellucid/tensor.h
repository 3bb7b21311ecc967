#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pellucid/element_type.h"

namespace pellucid {

using Shape = std::vector<int64_t>;

/// A dense row-major array. Copies share their elements; clone() makes new ones. An element of
/// fewer than eight bits takes a byte, and lies in its low bits.
class Tensor {
 public:
  /// No tensor at all: its type is kUndefined.
  Tensor() = default;

  /// Allocates the elements and leaves numbers uninitialised.
  Tensor(ElementType type, Shape shape);

  /// Copies `values`, whose count must match the shape.
  template <typename T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(kElementTypeOf<T>, std::move(shape));
    tensor.require_size(values.size());
    T* element = tensor.values<T>().data();
    for (const auto& value : values) *element++ = value;
    return tensor;
  }

  /// Uses the caller's memory, which must outlive every copy unless `owner` keeps it alive.
  static Tensor view(ElementType type, Shape shape, void* data, std::shared_ptr<void> owner = {});

  // ONNX's other kinds of value are tensors of rank 0 that hold tensors.

  static Tensor sequence(std::vector<Tensor> items);
  /// Empty when `item` is no tensor at all.
  static Tensor optional(Tensor item);
  /// From two tensors of one size.
  static Tensor map(Tensor keys, Tensor values);
  /// What a sequence or an optional holds, or a map's keys and values. Throws for any other type.
  std::span<const Tensor> items() const;

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t byte_size() const;

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }

  /// The elements. Throws unless T is the tensor's element type.
  template <typename T>
  std::span<T> values() {
    require_type(kElementTypeOf<T>);
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<const T> values() const {
    require_type(kElementTypeOf<T>);
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;

 private:
  static Tensor container(ElementType type, std::vector<Tensor> items);
  void require_type(ElementType type) const;
  void require_size(size_t size) const;

  ElementType type_ = ElementType::kUndefined;
  Shape shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace pellucid
