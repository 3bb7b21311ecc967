#include "session/value.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "gpu/device/device.h"
#include "gpu/device/devices.h"
#include "gpu/device/tensors.h"

namespace pellucid {
namespace {

size_t requested_bytes(ElementType type, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::kInvalidArgument, "the shape {} has a negative size", to_string(shape));
  }
  return byte_size_of(type, element_count(shape));
}

}  // namespace

Location find_location(std::string_view device_type, int64_t device_id) {
  const auto is = [&](std::string_view name) {
    return std::ranges::equal(device_type, name, {},
                              [](unsigned char letter) { return std::tolower(letter); });
  };
  if (is("cpu")) return kHost;
  if (!is("cuda")) {
    fail(ErrorKind::kInvalidArgument, "there is no device '{}': tensors live on 'cpu' or 'cuda'",
         device_type);
  }
  if (device_id < 0 || !std::in_range<int>(device_id)) {
    fail(ErrorKind::kInvalidArgument, "there is no device cuda:{}", device_id);
  }
  const auto index = static_cast<int>(device_id);
  gpu::cuda_device(index);
  return index;
}

void synchronize(Location location) {
  if (location) gpu::cuda_device(*location).wait();
}

ElementType tensor_type_numbered(int64_t number) {
  if (!is_element_type(number) || !kTensorTypes.contains(static_cast<ElementType>(number))) {
    fail(ErrorKind::kInvalidArgument, "tensors of ONNX type {} are not supported", number);
  }
  return static_cast<ElementType>(number);
}

Value::Value(Tensor content, Location location, Access access)
    : content_(std::move(content)), location_(location), access_(access) {
  if (!has_value() && !content_.items().empty()) content_ = Tensor(content_.items()[0]);
}

Value Value::zeros(ElementType type, Shape shape, Location location) {
  const size_t bytes = requested_bytes(type, shape);
  if (kObjectTypes.contains(type)) return Value(Tensor(type, std::move(shape))).to(location);
  // Unlike filling, calloc leaves the pages of a large buffer untouched until they are used.
  const std::shared_ptr<void> memory(std::calloc(std::max<size_t>(bytes, 1), 1), &std::free);
  if (memory == nullptr) fail(ErrorKind::kRuntime, "out of memory for {} bytes of zeros", bytes);
  return Value(Tensor::view(type, std::move(shape), memory.get(), memory)).to(location);
}

Value Value::borrow(ElementType type, Shape shape, void* data, Location location,
                    std::shared_ptr<void> owner) {
  if (kObjectTypes.contains(type)) {
    fail(ErrorKind::kInvalidArgument, "{}s cannot be bound by their address", name_of(type));
  }
  if (requested_bytes(type, shape) != 0 && data == nullptr) {
    fail(ErrorKind::kInvalidArgument, "the address of the buffer is null");
  }
  synchronize(location);
  return Value(Tensor::view(type, std::move(shape), data, std::move(owner)), location);
}

bool Value::is_tensor() const { return !kContainers.contains(content_.type()); }

bool Value::is_tensor_sequence() const {
  const auto is_map = [](const Tensor& item) { return item.type() == ElementType::kMap; };
  return content_.type() == ElementType::kSequence &&
         std::ranges::none_of(content_.items(), is_map);
}

const Tensor& Value::tensor() const {
  if (!is_tensor()) fail(ErrorKind::kInvalidArgument, "{} is not a tensor", description());
  return content_;
}

std::string Value::description() const {
  if (!has_value()) return "an empty optional";
  if (!is_tensor()) return fmt::format("a {}", name_of(content_.type()));
  return fmt::format("{} {}", name_of(content_.type()), to_string(content_.shape()));
}

Value Value::to(Location location) const {
  if (location == location_) return *this;
  if (!location) return Value(copy_to_host());
  if (kObjectTypes.contains(content_.type())) {
    fail(ErrorKind::kInvalidArgument, "{}s cannot be put on a GPU", name_of(content_.type()));
  }
  return Value(gpu::upload(gpu::cuda_device(*location), to(kHost).content()), location);
}

Tensor Value::copy_to_host() const {
  return location_ ? gpu::download(gpu::cuda_device(*location_), content_) : content_.clone();
}

Value Value::reinterpreted(ElementType type) const {
  const ElementType own = tensor().type();
  if (own == ElementType::kString || type == ElementType::kString) {
    fail(ErrorKind::kInvalidArgument, "strings have no bits to read as another type");
  }
  if (bits_of(own) != bits_of(type)) {
    fail(ErrorKind::kInvalidArgument, "{} and {} differ in size", name_of(own), name_of(type));
  }
  const auto owner = std::make_shared<Tensor>(content_);
  return Value(Tensor::view(type, owner->shape(), owner->data(), owner), location_, access_);
}

void Value::update(const Value& source) {
  const Tensor& from = source.tensor();
  if (from.type() != tensor().type() || from.size() != content_.size()) {
    fail(ErrorKind::kInvalidArgument, "{} cannot be updated from {}", description(),
         source.description());
  }
  if (is_read_only()) fail(ErrorKind::kInvalidArgument, "read-only memory cannot be updated");
  if (from.size() == 0 || from.data() == content_.data()) return;
  if (const Location device = location_ ? location_ : source.location_) {
    gpu::cuda_device(*device).copy(content_.data(), from.data(), from.byte_size());
  } else if (from.type() == ElementType::kString) {
    std::ranges::copy(from.values<std::string>(), content_.values<std::string>().begin());
  } else {
    std::memmove(content_.data(), from.data(), from.byte_size());
  }
}

}  // namespace pellucid
