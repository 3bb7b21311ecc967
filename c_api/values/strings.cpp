#include <algorithm>
#include <string>

#include "c_api/values/values.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

std::span<std::string> strings_of(const OrtValue& value) {
  if (value.value.content().type() != ElementType::kString) {
    throw Failure(value.value.description() + " is not a tensor of strings");
  }
  return value.tensor().values<std::string>();
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span<std::string> strings = strings_of(value);
  if (index >= strings.size()) {
    fail(ErrorKind::kInvalidArgument, "{} has no element {}", value.value.description(), index);
  }
  return strings[index];
}

size_t total_length(std::span<const std::string> strings) {
  size_t length = 0;
  for (const std::string& text : strings) length += text.size();
  return length;
}

/// Without terminators, one after the other.
void copy_content(const OrtValue& value, char* characters, size_t room, size_t* offsets,
                  size_t count) {
  const std::span<const std::string> strings = strings_of(value);
  if (count != strings.size() || room < total_length(strings)) {
    throw Failure(fmt::format("the buffers are for {} strings of {} bytes, but there are {} of {}",
                              count, room, strings.size(), total_length(strings)));
  }
  const std::span all = array_of(characters, total_length(strings));
  size_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    array_of(offsets, count)[i] = offset;
    std::ranges::copy(strings[i], all.subspan(offset).begin());
    offset += strings[i].size();
  }
}

}  // namespace

void define_strings(Table& table) {
  table.define("FillStringTensor",
               [](const OrtValue& value, const char* const* texts, size_t count) {
                 const std::span<std::string> strings = strings_of(value);
                 if (count != strings.size()) {
                   fail(ErrorKind::kInvalidArgument, "{} cannot be filled with {} strings",
                        value.value.description(), count);
                 }
                 std::ranges::transform(array_of(texts, count), strings.begin(), text_of);
               });
  table.define("FillStringTensorElement", [](const OrtValue& value, std::string_view text,
                                             size_t index) { string_at(value, index) = text; });
  table.define("GetResizedStringTensorElementBuffer",
               [](const OrtValue& value, size_t index, size_t length, char*& out) {
                 std::string& text = string_at(value, index);
                 text.resize(length);
                 out = text.data();
               });
  table.define("GetStringTensorDataLength",
               [](const OrtValue& value, size_t& out) { out = total_length(strings_of(value)); });
  table.define("GetStringTensorContent",
               [](const OrtValue& value, char* characters, size_t room, size_t* offsets,
                  size_t count) { copy_content(value, characters, room, offsets, count); });
  table.define("GetStringTensorElementLength",
               [](const OrtValue& value, size_t index, size_t& out) {
                 out = string_at(value, index).size();
               });
  table.define(
      "GetStringTensorElement", [](const OrtValue& value, size_t room, size_t index, char* out) {
        const std::string& text = string_at(value, index);
        if (room < text.size()) {
          throw Failure(
              fmt::format("the buffer has {} bytes, but the string has {}", room, text.size()));
        }
        std::ranges::copy(text, array_of(out, text.size()).begin());
      });
}

}  // namespace pellucid::c_api
