#include "formats/onnx/protobuf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/fail.h"

namespace pellucid {
namespace {

using WireType = protozero::pbf_wire_type;

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are stored");

[[noreturn]] void fail_malformed(std::string_view cause) {
  fail(ErrorKind::kInvalidFile, "the file is damaged or not an ONNX model ({})", cause);
}

size_t width_of(Encoding fixed) { return fixed == Encoding::kFixed32 ? 4 : 8; }

}  // namespace

bool FieldReader::next() {
  try {
    if (!reader_.next()) return false;
    number_ = reader_.tag();
    wire_type_ = reader_.wire_type();
    if (wire_type_ == WireType::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      payload_ = {view.data(), view.size()};
    } else {
      const char* start = reader_.data().data();
      reader_.skip();
      payload_ = {start, reader_.data().data()};
    }
    return true;
  } catch (const protozero::end_of_buffer_exception&) {
    fail_malformed("it is cut short in the middle of a field");
  } catch (const protozero::exception&) {
    fail_malformed("it is not valid protobuf");
  }
}

std::string_view FieldReader::bytes() const {
  require(WireType::length_delimited);
  return payload_;
}

int64_t FieldReader::integer() const {
  require(WireType::varint);
  std::string_view encoded = payload_;
  return static_cast<int64_t>(take_varint(encoded));
}

float FieldReader::real() const {
  require(WireType::fixed32);
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof(value));
  return value;
}

std::string_view FieldReader::numbers(Encoding encoding) const {
  const bool packed = wire_type_ == WireType::length_delimited;
  if (encoding == Encoding::kVarint) {
    if (!packed) require(WireType::varint);
  } else if (!packed) {
    require(encoding == Encoding::kFixed32 ? WireType::fixed32 : WireType::fixed64);
  } else if (payload_.size() % width_of(encoding) != 0) {
    fail_malformed("a list of numbers is cut short");
  }
  return payload_;
}

void FieldReader::append_to(std::vector<int64_t>& values) const {
  for (std::string_view encoded = numbers(Encoding::kVarint); !encoded.empty();) {
    values.push_back(static_cast<int64_t>(take_varint(encoded)));
  }
}

void FieldReader::append_to(std::vector<float>& values) const {
  const std::string_view encoded = numbers(Encoding::kFixed32);
  const size_t start = values.size();
  values.resize(start + encoded.size() / sizeof(float));
  std::ranges::copy(encoded, reinterpret_cast<char*>(values.data() + start));
}

void FieldReader::require(WireType wire_type) const {
  if (wire_type != wire_type_) fail_malformed(fmt::format("field {} has the wrong type", number_));
}

uint64_t take_varint(std::string_view& encoded) {
  const char* start = encoded.data();
  try {
    const uint64_t value = protozero::decode_varint(&start, start + encoded.size());
    encoded.remove_prefix(start - encoded.data());
    return value;
  } catch (const protozero::exception&) {
    fail_malformed("a number is cut short or too long");
  }
}

size_t count_numbers(std::string_view encoded, Encoding encoding) {
  if (encoding != Encoding::kVarint) return encoded.size() / width_of(encoding);
  // Only the last byte of a varint has its top bit clear.
  return std::ranges::count_if(encoded, [](char byte) { return (byte & 0x80) == 0; });
}

}  // namespace pellucid
