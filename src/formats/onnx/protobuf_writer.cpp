#include "formats/onnx/protobuf_writer.h"

#include <array>
#include <bit>

#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

using protozero::pbf_wire_type;
using protozero::tag_and_type;

bool is_present(const Tensor& tensor) { return tensor.type() != ElementType::kUndefined; }

}  // namespace

void Rope::append(std::string_view bytes) {
  if (pieces_.empty() || is_present(pieces_.back().tensor)) pieces_.emplace_back();
  pieces_.back().bytes += bytes;
  size_ += bytes.size();
}

void Rope::append(const Tensor& tensor) {
  append("");
  pieces_.back().tensor = tensor;
  size_ += tensor.byte_size();
}

void Rope::append(const Rope& other) {
  for (const auto& [bytes, tensor] : other.pieces_) {
    append(bytes);
    if (is_present(tensor)) append(tensor);
  }
}

void Rope::write(const system::Sink& sink) const {
  for (const auto& [bytes, tensor] : pieces_) {
    sink(bytes);
    if (is_present(tensor)) sink(as_text({tensor.data(), tensor.byte_size()}));
  }
}

void FieldWriter::add_integer(uint32_t field, int64_t value) {
  add_varint(tag_and_type(field, pbf_wire_type::varint));
  add_varint(static_cast<uint64_t>(value));
}

void FieldWriter::add_real(uint32_t field, float value) {
  add_varint(tag_and_type(field, pbf_wire_type::fixed32));
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  append(std::string_view(bytes.data(), bytes.size()));
}

void FieldWriter::add_length(uint32_t field, size_t length) {
  add_varint(tag_and_type(field, pbf_wire_type::length_delimited));
  add_varint(length);
}

void FieldWriter::add_varint(uint64_t value) {
  std::array<char, protozero::max_varint_length> bytes{};
  const int length = protozero::add_varint_to_buffer(bytes.data(), value);
  append(std::string_view(bytes.data(), length));
}

}  // namespace pellucid
