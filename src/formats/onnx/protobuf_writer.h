#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/system/system.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// Bytes on their way to a file. Tensors are referred to, so that no weight is copied.
class Rope {
 public:
  void append(std::string_view bytes);
  /// The elements of any type but strings.
  void append(const Tensor& tensor);
  void append(const Rope& other);

  size_t size() const { return size_; }
  void write(const system::Sink& sink) const;

 private:
  struct Piece {
    std::string bytes;
    /// Follows the bytes, if there is one.
    Tensor tensor;
  };

  std::vector<Piece> pieces_;
  size_t size_ = 0;
};

/// Encodes the fields of one protobuf message.
class FieldWriter : public Rope {
 protected:
  void add_integer(uint32_t field, int64_t value);
  void add_real(uint32_t field, float value);
  /// Starts a string or a nested message.
  void add_length(uint32_t field, size_t length);

 private:
  void add_varint(uint64_t value);
};

/// A FieldWriter for the message whose field numbers are the enum Field.
template <typename Field>
class MessageWriter : public FieldWriter {
 public:
  void add(Field field, int64_t value) { add_integer(number(field), value); }
  void add(Field field, float value) { add_real(number(field), value); }
  void add(Field field, std::string_view bytes) { add_sized(field, bytes, bytes.size()); }
  void add(Field field, const Tensor& tensor) { add_sized(field, tensor, tensor.byte_size()); }
  void add(Field field, const Rope& message) { add_sized(field, message, message.size()); }

  void add_unless_empty(Field field, std::string_view bytes) {
    if (!bytes.empty()) add(field, bytes);
  }

  template <typename Values>
  void add_each(Field field, const Values& values) {
    for (const auto& value : values) add(field, value);
  }

 private:
  static uint32_t number(Field field) { return static_cast<uint32_t>(field); }

  template <typename Content>
  void add_sized(Field field, const Content& content, size_t length) {
    add_length(number(field), length);
    append(content);
  }
};

}  // namespace pellucid
