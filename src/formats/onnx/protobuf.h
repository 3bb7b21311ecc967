#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

namespace pellucid {

/// How protobuf stores a number.
enum class Encoding : uint8_t { kVarint, kFixed32, kFixed64 };

/// Walks the fields of one protobuf message without copying them. A field that is not read is
/// passed over. Anything malformed, or a field read as what it is not, throws kInvalidFile.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field; false after the last.
  bool next();

  /// A string, or a nested message.
  std::string_view bytes() const;
  int64_t integer() const;
  float real() const;

  /// The encoded numbers of this piece of a repeated field, packed or not.
  std::string_view numbers(Encoding encoding) const;
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;

 protected:
  uint32_t number() const { return number_; }

 private:
  void require(protozero::pbf_wire_type wire_type) const;

  protozero::pbf_reader reader_;
  uint32_t number_ = 0;
  protozero::pbf_wire_type wire_type_ = protozero::pbf_wire_type::unknown;
  std::string_view payload_;
};

/// A FieldReader for the message whose field numbers are the enum Field.
template <typename Field>
class Message : public FieldReader {
 public:
  using FieldReader::FieldReader;

  Field field() const { return static_cast<Field>(number()); }
};

/// Removes the first varint from `encoded`.
uint64_t take_varint(std::string_view& encoded);

/// How many numbers `encoded`, a result of FieldReader::numbers(), holds.
size_t count_numbers(std::string_view encoded, Encoding encoding);

}  // namespace pellucid
