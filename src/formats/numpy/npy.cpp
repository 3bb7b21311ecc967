#include "formats/numpy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "core/utf8.h"
#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's own limit.
constexpr size_t kMostAxes = 64;

struct TypeCode {
  ElementType type;
  std::string_view code;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {ElementType::kBool, "b1"},
    {ElementType::kInt8, "i1"},
    {ElementType::kInt16, "i2"},
    {ElementType::kInt32, "i4"},
    {ElementType::kInt64, "i8"},
    {ElementType::kUint8, "u1"},
    {ElementType::kUint16, "u2"},
    {ElementType::kUint32, "u4"},
    {ElementType::kUint64, "u8"},
    {ElementType::kFloat16, "f2"},
    {ElementType::kFloat32, "f4"},
    {ElementType::kFloat64, "f8"},
    {ElementType::kComplex64, "c8"},
    {ElementType::kComplex128, "c16"},
});

struct Header {
  std::string_view descr;
  bool fortran_order;
  Shape shape;
};

/// Parses the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail(ErrorKind::kUnsupported, "arrays of records are not supported");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = sizes();
      } else {
        fail_damaged();
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) fail_damaged();
    return {*descr, *fortran_order, std::move(*shape)};
  }

 private:
  [[noreturn]] static void fail_damaged() {
    fail(ErrorKind::kInvalidFile, "the header is damaged");
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_damaged();
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  std::string_view quoted() {
    const bool is_double = accept("\"");
    if (!is_double) expect("'");
    const size_t end = rest_.find(is_double ? '"' : '\'');
    if (end == std::string_view::npos) fail_damaged();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || shape.size() == kMostAxes) fail_damaged();
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      accept("L");  // Python 2 wrote long integers so.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail(ErrorKind::kInvalidFile, "the file is cut short in its header");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

/// Removes everything before the elements from `bytes`.
Header take_header(std::string_view& bytes) {
  if (!is_npy(bytes)) fail(ErrorKind::kInvalidFile, "this is not a .npy file");
  bytes.remove_prefix(kMagic.size());
  const int version = static_cast<uint8_t>(take(bytes, 2).front());
  if (version < 1 || version > 3) {
    fail(ErrorKind::kUnsupported, "version {} of the .npy format is not supported", version);
  }
  uint32_t length = 0;
  const std::string_view stored_length = take(bytes, version == 1 ? 2 : 4);
  std::memcpy(&length, stored_length.data(), stored_length.size());
  return HeaderParser(take(bytes, length)).parse();
}

/// "f4" of "<f4".
std::string_view type_code(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

[[noreturn]] void fail_unsupported(std::string_view descr) {
  if (type_code(descr).starts_with('O')) {
    fail(ErrorKind::kUnsupported,
         "dtype '{}' is pickled Python objects, which are never loaded; save strings with a fixed "
         "width, as numpy.array(strings, dtype=str) has",
         descr);
  }
  fail(ErrorKind::kUnsupported,
       "dtype '{}' is not supported: only bool, strings, and integers, floats and complex numbers "
       "with parts of up to 64 bits, are",
       descr);
}

void swap_bytes(Tensor& tensor) {
  const bool is_complex =
      tensor.type() == ElementType::kComplex64 || tensor.type() == ElementType::kComplex128;
  const size_t width = byte_size_of(tensor.type(), 1) / (is_complex ? 2 : 1);
  const size_t size = tensor.byte_size();
  for (size_t offset = 0; offset < size; offset += width) {
    std::reverse(tensor.data() + offset, tensor.data() + offset + width);
  }
}

int64_t column_major_position(const Shape& index, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = shape.size(); axis-- > 0;) position = position * shape[axis] + index[axis];
  return position;
}

Tensor from_column_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Tensor tensor(stored.type(), shape);
  const size_t width = byte_size_of(stored.type(), 1);
  Shape index(shape.size());
  for (int64_t target = 0; target < tensor.size(); ++target, next_index(index, shape)) {
    const int64_t source = column_major_position(index, shape);
    if (stored.type() == ElementType::kString) {
      tensor.values<std::string>()[target] = stored.values<std::string>()[source];
    } else {
      std::memcpy(tensor.data() + target * width, stored.data() + source * width, width);
    }
  }
  return tensor;
}

/// Like NumPy, this ignores what follows the first array.
Tensor read_elements(ElementType type, const Shape& shape, std::string_view descr,
                     std::string_view bytes) {
  Tensor tensor = tensor_from_bytes(type, shape, bytes.substr(0, stored_size(type, shape)));
  if (descr.starts_with('>')) swap_bytes(tensor);
  return tensor;
}

Tensor read_numbers(const Header& header, std::string_view bytes) {
  const auto found = std::ranges::find(kTypeCodes, type_code(header.descr), &TypeCode::code);
  if (found == kTypeCodes.end()) fail_unsupported(header.descr);
  return read_elements(found->type, header.shape, header.descr, bytes);
}

/// Each string has the same room, filled up with zeros: "S5" is five bytes, "U5" five code points.
Tensor read_strings(const Header& header, std::string_view bytes) {
  const std::string_view code = type_code(header.descr);
  int64_t room = 0;
  const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), room);
  if (error != std::errc() || end != code.data() + code.size() || room < 1) {
    fail_unsupported(header.descr);
  }
  const bool is_unicode = code.starts_with('U');
  Shape shape = header.shape;
  shape.push_back(room);
  const Tensor units = read_elements(is_unicode ? ElementType::kUint32 : ElementType::kUint8, shape,
                                     header.descr, bytes);

  Tensor tensor(ElementType::kString, header.shape);
  for (size_t start = 0; std::string & text : tensor.values<std::string>()) {
    if (is_unicode) {
      for (const uint32_t unit : units.values<uint32_t>().subspan(start, room)) {
        if (!append_character(text, unit)) {
          fail(ErrorKind::kInvalidFile, "a string holds U+{:04X}, which is no character", unit);
        }
      }
    } else {
      text = as_text({units.data() + start, static_cast<size_t>(room)});
    }
    text.erase(text.find_last_not_of('\0') + 1);
    start += room;
  }
  return tensor;
}

/// Everything before the elements, in version 1 of the format.
std::string header_for(const Tensor& tensor, std::string_view code) {
  std::string sizes;
  for (const int64_t size : tensor.shape())
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  if (tensor.rank() == 1) sizes += ',';
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 bits_of(tensor.type()) == 8 ? '|' : '<', code, sizes);
  // The format has the elements start at a multiple of 64 bytes.
  constexpr int64_t kPrefix = std::ssize(kMagic) + 4;
  const int64_t length = round_up(kPrefix + std::ssize(text) + 1, 64) - kPrefix;
  text.resize(length - 1, ' ');
  const std::string version_and_length = {1, 0, static_cast<char>(length & 0xFF),
                                          static_cast<char>(length >> 8)};
  return std::string(kMagic) + version_and_length + text + '\n';
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  const bool has_strings = type_code(header.descr).find_first_of("SU") == 0;
  const Tensor stored = has_strings ? read_strings(header, bytes) : read_numbers(header, bytes);
  return header.fortran_order ? from_column_major(stored) : stored;
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const auto found = std::ranges::find(kTypeCodes, tensor.type(), &TypeCode::type);
  if (found == kTypeCodes.end() || tensor.shape().size() > kMostAxes) {
    fail(ErrorKind::kUnsupported, "{}: a tensor of {}{} cannot be written as .npy", path,
         name_of(tensor.type()), to_string(tensor.shape()));
  }
  system::write_file(path, [&](const system::Sink& sink) {
    sink(header_for(tensor, found->code));
    sink(as_text({tensor.data(), tensor.byte_size()}));
  });
}

}  // namespace pellucid
