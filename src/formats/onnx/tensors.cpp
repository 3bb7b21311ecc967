#include "formats/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <optional>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/system/limits.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/protobuf.h"
#include "formats/stored_tensor.h"

namespace pellucid::onnx {
namespace {

/// A TensorProto apart from its typed lists of values.
struct Header {
  std::string_view name;
  int64_t data_type = 0;
  Shape shape;
  std::string_view raw_data;
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

Header read_header(std::string_view bytes) {
  Header header;
  for (Message<TensorField> message(bytes); message.next();) {
    switch (message.field()) {
      using enum TensorField;
      case kName:
        header.name = message.bytes();
        break;
      case kDataType:
        header.data_type = message.integer();
        break;
      case kDims:
        message.append_to(header.shape);
        break;
      case kRawData:
        header.raw_data = message.bytes();
        break;
      case kDataLocation:
        header.is_external = message.integer() == kExternalLocation;
        break;
      case kExternalData: {
        const auto [key, value] = read_entry(message.bytes());
        if (key == "location") header.location = value;
        if (key == "offset") header.offset = value;
        if (key == "length") header.length = value;
        break;
      }
      default:
        break;
    }
  }
  return header;
}

ElementType element_type_of(const Header& header) {
  if (header.data_type <= 0) fail(ErrorKind::kInvalidFile, "it has no element type");
  if (!is_element_type(header.data_type)) {
    fail(ErrorKind::kUnsupported, "its element type, number {}, is unknown", header.data_type);
  }
  return static_cast<ElementType>(header.data_type);
}

/// 0 for no text.
size_t parse_size(std::string_view key, std::string_view text) {
  if (text.empty()) return 0;
  size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::kInvalidFile, "the {} of its external data, '{}', is not a size", key, text);
  }
  return size;
}

std::string_view external_bytes(const Header& header, size_t size, std::string_view file) {
  const size_t offset = parse_size("offset", header.offset);
  const size_t length = parse_size("length", header.length);
  if (length != 0 && length != size) {
    fail(ErrorKind::kInvalidFile, "it takes {} bytes, but its external data has length {}", size,
         length);
  }
  if (offset > file.size() || size > file.size() - offset) {
    fail(ErrorKind::kInvalidFile, "it takes {} bytes at offset {} of '{}', which has only {}", size,
         offset, header.location, file.size());
  }
  return file.substr(offset, size);
}

/// External data that the caller has in memory.
std::optional<Tensor> supplied(const Header& header, ElementType type, const Supplements& given) {
  if (const auto found = given.initializers.find(header.name); found != given.initializers.end()) {
    return replacement_for(type, header.shape, found->second.value);
  }
  const auto file = std::ranges::find_if(given.files, [&](const auto& each) {
    using std::filesystem::path;
    return path(each.first).lexically_normal() == path(header.location).lexically_normal();
  });
  if (file == given.files.end()) return std::nullopt;
  return tensor_from_bytes(type, header.shape,
                           external_bytes(header, stored_size(type, header.shape), file->second));
}

/// The list in which a type's values are stored.
struct TypedList {
  TensorField field;
  Encoding encoding = Encoding::kVarint;
  /// The tensor's bytes that one entry fills: half a complex number, or a byte of packed elements.
  size_t entry_bytes = 0;
};

TypedList typed_list_of(ElementType type) {
  const size_t width = byte_size_of(type, 1);
  switch (type) {
    using enum ElementType;
    case kFloat32:
    case kComplex64:
      return {TensorField::kFloatData, Encoding::kFixed32, 4};
    case kFloat64:
    case kComplex128:
      return {TensorField::kDoubleData, Encoding::kFixed64, 8};
    case kInt64:
      return {TensorField::kInt64Data, Encoding::kVarint, width};
    case kUint32:
    case kUint64:
      return {TensorField::kUint64Data, Encoding::kVarint, width};
    case kString:
      return {.field = TensorField::kStringData, .entry_bytes = width};
    default:
      return {TensorField::kInt32Data, Encoding::kVarint, width};
  }
}

Tensor read_typed_list(std::string_view bytes, ElementType type, const Shape& shape) {
  const TypedList list = typed_list_of(type);
  const bool is_string = type == ElementType::kString;
  // Counted first, so that nothing is allocated on the shape's word alone.
  size_t entries = 0;
  for (Message<TensorField> message(bytes); message.next();) {
    if (message.field() != list.field) continue;
    entries += is_string ? 1 : count_numbers(message.numbers(list.encoding), list.encoding);
  }
  // Here, unlike in raw data, each float6 has an entry to itself.
  const bool is_float6 = stored_bits_of(type) == 6;
  const size_t needed =
      stored_size(is_float6 ? ElementType::kUint8 : type, shape) / list.entry_bytes;
  if (entries != needed) {
    fail(ErrorKind::kInvalidFile, "{}{} takes {} values, but the file holds {}", name_of(type),
         to_string(shape), needed, entries);
  }

  const bool is_packed = stored_bits_of(type) < 8 && !is_float6;
  Tensor tensor = is_packed ? Tensor(ElementType::kUint8, {static_cast<int64_t>(entries)})
                            : Tensor(type, shape);
  size_t filled = 0;
  for (Message<TensorField> message(bytes); message.next();) {
    if (message.field() != list.field) continue;
    if (is_string) {
      tensor.values<std::string>()[filled++] = message.bytes();
      continue;
    }
    std::string_view encoded = message.numbers(list.encoding);
    if (list.encoding != Encoding::kVarint) {
      std::memcpy(tensor.data() + filled, encoded.data(), encoded.size());
      filled += encoded.size();
      continue;
    }
    for (; !encoded.empty(); filled += list.entry_bytes) {
      uint64_t value = take_varint(encoded);
      if (type == ElementType::kBool) value = value != 0 ? 1 : 0;
      if (is_float6) value &= 0x3F;
      std::memcpy(tensor.data() + filled, &value, list.entry_bytes);
    }
  }
  return is_packed ? tensor_from_bytes(type, shape, as_text({tensor.data(), entries})) : tensor;
}

/// Where each of `count` sparse values lies in the dense tensor. `indices` holds either those
/// positions or a row of coordinates for each value.
std::vector<int64_t> sparse_positions(const Tensor& indices, int64_t count, const Shape& shape) {
  if (count == 0) return {};
  const bool flat = indices.shape() == Shape{count};
  if (!kIntegers.kSet.contains(indices.type()) ||
      (!flat && indices.shape() != Shape{count, std::ssize(shape)})) {
    fail(ErrorKind::kInvalidFile, "indices of {}{} do not fit {} values in shape {}",
         name_of(indices.type()), to_string(indices.shape()), count, to_string(shape));
  }
  const Shape axes = flat ? Shape{element_count(shape)} : shape;
  const std::vector<int64_t> coordinates = to_integers(indices);
  std::vector<int64_t> positions(count);
  auto coordinate = coordinates.begin();
  for (int64_t& position : positions) {
    for (const int64_t size : axes) {
      if (*coordinate < 0 || *coordinate >= size) {
        fail(ErrorKind::kInvalidFile, "index {} lies outside shape {}", *coordinate,
             to_string(shape));
      }
      position = position * size + *coordinate++;
    }
  }
  return positions;
}

Tensor scatter(const Tensor& values, const std::vector<int64_t>& positions, const Shape& shape) {
  Tensor dense(values.type(), shape);
  const bool is_string = values.type() == ElementType::kString;
  if (!is_string) std::memset(dense.data(), 0, dense.byte_size());
  const size_t width = byte_size_of(values.type(), 1);
  for (size_t i = 0; i < positions.size(); ++i) {
    if (is_string) {
      dense.values<std::string>()[positions[i]] = values.values<std::string>()[i];
    } else {
      std::memcpy(dense.data() + positions[i] * width, values.data() + i * width, width);
    }
  }
  return dense;
}

bool can_borrow(ElementType type, const Shape& shape, std::string_view bytes) {
  constexpr size_t kLeastBytes = 4096;
  return bytes.size() >= kLeastBytes && type != ElementType::kBool && stored_bits_of(type) >= 8 &&
         bytes.size() == stored_size(type, shape);
}

Tensor borrowed(ElementType type, const Shape& shape, std::string_view bytes,
                const system::MappedFile* file) {
  std::shared_ptr<void> owner;
  if (file != nullptr) owner = {nullptr, [kept = *file, bytes](void*) { kept.release(bytes); }};
  return Tensor::view(type, shape, const_cast<char*>(bytes.data()), std::move(owner));
}

}  // namespace

std::pair<std::string_view, std::string_view> read_entry(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for (Message<EntryField> fields(message); fields.next();) {
    if (fields.field() == EntryField::kKey) entry.first = fields.bytes();
    if (fields.field() == EntryField::kValue) entry.second = fields.bytes();
  }
  return entry;
}

Tensor replacement_for(ElementType type, const Shape& shape, const Tensor& given) {
  if (given.type() != type || given.shape() != shape) {
    fail(ErrorKind::kInvalidArgument, "it is {} {}, but the tensor given for it is {} {}",
         name_of(type), to_string(shape), name_of(given.type()), to_string(given.shape()));
  }
  return given.clone();
}

Initializer TensorReader::read(std::string_view message) {
  const Header header = read_header(message);
  std::string name(header.name);
  try {
    const ElementType type = element_type_of(header);
    require_allowed_rank(header.shape.size(), ErrorKind::kInvalidFile);
    if (!header.is_external && header.raw_data.empty()) {
      return {name, read_typed_list(message, type, header.shape)};
    }
    if (type == ElementType::kString) {
      fail(ErrorKind::kInvalidFile, "strings cannot be stored as raw or external data");
    }
    if (header.is_external && supplements_ != nullptr) {
      if (auto given = supplied(header, type, *supplements_)) return {name, *std::move(given)};
    }
    const system::MappedFile* file = header.is_external ? &external_.file(header.location) : file_;
    const std::string_view bytes =
        header.is_external
            ? external_bytes(header, stored_size(type, header.shape), as_text(file->bytes()))
            : header.raw_data;
    if (supplements_ != nullptr && supplements_->borrows && can_borrow(type, header.shape, bytes)) {
      return {name, borrowed(type, header.shape, bytes, file)};
    }
    Tensor tensor = tensor_from_bytes(type, header.shape, bytes);
    // Or else loading would hold every weight twice.
    if (file != nullptr) file->release(bytes);
    return {name, std::move(tensor)};
  } catch (const Error& error) {
    rethrow_in(name.empty() ? "a tensor" : fmt::format("tensor '{}'", name), error);
  }
}

Initializer TensorReader::read_sparse(std::string_view message) {
  Initializer values;
  Tensor indices;
  Shape shape;
  for (Message<SparseTensorField> fields(message); fields.next();) {
    if (fields.field() == SparseTensorField::kValues) values = read(fields.bytes());
    if (fields.field() == SparseTensorField::kIndices) indices = read(fields.bytes()).value.clone();
    if (fields.field() == SparseTensorField::kDims) fields.append_to(shape);
  }
  try {
    if (values.value.rank() != 1) fail(ErrorKind::kInvalidFile, "it has no list of values");
    require_allowed_rank(shape.size(), ErrorKind::kInvalidFile);
    stored_size(values.value.type(), shape);  // Refuses a shape that no tensor can have.
    return {values.name,
            scatter(values.value, sparse_positions(indices, values.value.size(), shape), shape)};
  } catch (const Error& error) {
    rethrow_in(fmt::format("sparse tensor '{}'", values.name), error);
  }
}

}  // namespace pellucid::onnx
