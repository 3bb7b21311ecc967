#include "pellucid/tensor.h"

#include <algorithm>
#include <string>

#include "core/element_types.h"
#include "core/fail.h"
#include "core/memory.h"
#include "core/shape.h"

namespace pellucid {

Tensor::Tensor(ElementType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  if (kContainers.contains(type)) {
    fail(ErrorKind::kInvalidArgument, "a {} is made from its items, not from a shape",
         name_of(type));
  }
  if (type == ElementType::kString) {
    auto strings = std::make_shared<std::vector<std::string>>(size_);
    data_ = reinterpret_cast<std::byte*>(strings->data());
    owner_ = std::move(strings);
  } else {
    auto memory = allocate(byte_size());
    data_ = memory.get();
    owner_ = std::move(memory);
  }
}

Tensor Tensor::view(ElementType type, Shape shape, void* data, std::shared_ptr<void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::container(ElementType type, std::vector<Tensor> items) {
  const auto held = std::make_shared<std::vector<Tensor>>(std::move(items));
  return view(type, {}, held.get(), held);
}

Tensor Tensor::sequence(std::vector<Tensor> items) {
  return container(ElementType::kSequence, std::move(items));
}

Tensor Tensor::optional(Tensor item) {
  if (item.type() == ElementType::kUndefined) return container(ElementType::kOptional, {});
  return container(ElementType::kOptional, {std::move(item)});
}

Tensor Tensor::map(Tensor keys, Tensor values) {
  values.require_size(keys.size());
  return container(ElementType::kMap, {std::move(keys), std::move(values)});
}

std::span<const Tensor> Tensor::items() const {
  if (!kContainers.contains(type_)) {
    fail(ErrorKind::kInvalidArgument,
         "expected a sequence, an optional or a map, got a tensor of {}", name_of(type_));
  }
  return *reinterpret_cast<const std::vector<Tensor>*>(data_);
}

size_t Tensor::byte_size() const { return byte_size_of(type_, size_); }

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result = view(type_, std::move(shape), data_, owner_);
  result.require_size(size_);
  return result;
}

Tensor Tensor::clone() const {
  if (type_ == ElementType::kUndefined) return {};
  if (kContainers.contains(type_)) {
    std::vector<Tensor> copies(items().size());
    std::ranges::transform(items(), copies.begin(), &Tensor::clone);
    return container(type_, std::move(copies));
  }
  Tensor copy(type_, shape_);
  if (type_ == ElementType::kString) {
    std::ranges::copy(values<std::string>(), copy.values<std::string>().begin());
  } else {
    std::copy_n(data_, byte_size(), copy.data_);
  }
  return copy;
}

void Tensor::require_type(ElementType type) const {
  if (type != type_) {
    fail(ErrorKind::kInvalidArgument, "expected a tensor of {}, got one of {}", name_of(type),
         name_of(type_));
  }
}

void Tensor::require_size(size_t size) const {
  if (size != static_cast<size_t>(size_)) {
    fail(ErrorKind::kInvalidArgument, "shape {} holds {} elements, not {}", to_string(shape_),
         size_, size);
  }
}

}  // namespace pellucid
