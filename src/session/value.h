#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pellucid/tensor.h"

namespace pellucid {

/// Where memory lies: the number of a CUDA device, or kHost.
using Location = std::optional<int>;
inline constexpr Location kHost;

/// From "cpu" or "cuda", in either letter case. Throws unless the device can be used.
Location find_location(std::string_view device_type, int64_t device_id);

/// Waits for all work on a device, that of other libraries too.
void synchronize(Location location);

/// The element type that has this number in ONNX. Throws unless a tensor can have it.
ElementType tensor_type_numbered(int64_t number);

/// What a caller gives to a run or gets from it: a tensor on the host or a device, a sequence, a
/// map or an empty optional. Copies share their elements. A mistake throws kInvalidArgument.
class Value {
 public:
  enum class Access { kReadWrite, kReadOnly };

  /// Strings and containers are on the host. An optional that has an item becomes that item.
  explicit Value(Tensor content, Location location = kHost, Access access = Access::kReadWrite);

  /// Zeros, or empty strings.
  static Value zeros(ElementType type, Shape shape, Location location = kHost);
  /// Row-major memory, which must outlive every copy unless `owner` keeps it alive. Waits for a
  /// device, on which the caller may still be writing it.
  static Value borrow(ElementType type, Shape shape, void* data, Location location = kHost,
                      std::shared_ptr<void> owner = {});

  /// False for an empty optional.
  bool has_value() const { return content_.type() != ElementType::kOptional; }
  bool is_tensor() const;
  bool is_tensor_sequence() const;
  Location location() const { return location_; }
  bool is_read_only() const { return access_ == Access::kReadOnly; }

  /// On a device, its elements are not for the host to read.
  const Tensor& content() const { return content_; }
  /// The same, but throws for a container.
  const Tensor& tensor() const;
  /// For messages: "float32 [2, 3]", "a sequence".
  std::string description() const;

  /// Itself if it is there already, and otherwise a copy.
  Value to(Location location) const;
  /// Always new memory.
  Tensor copy_to_host() const;
  /// The same bits, as elements of another type of the same size.
  Value reinterpreted(ElementType type) const;

  /// Overwrites the elements with as many others of the same type, from any location.
  void update(const Value& source);

 private:
  Tensor content_;
  Location location_;
  Access access_;
};

}  // namespace pellucid
