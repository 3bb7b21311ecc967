#include "core/json_writer.h"

#include <cmath>
#include <cstdlib>

#include <fmt/core.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/writer.h>

#include "core/utf8.h"

namespace pellucid {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON calls these by name.
struct JsonOutput {
  using Ch = char;
  std::string& text;
  void Put(char byte) { text += byte; }
  void Flush() {}
};

/// JSON allows some characters in a string that a terminal would obey.
struct PrintableUtf8 : rapidjson::UTF8<> {
  static void EncodeUnsafe(JsonOutput& out, unsigned code) {
    if (is_control(code)) {
      out.text += fmt::format("\\u{:04X}", code);
    } else {
      Encode(out, code);
    }
  }
};
// NOLINTEND(readability-identifier-naming)

namespace {

std::string well_formed(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = take_character(text);
    result += character.valid ? character.bytes : "\uFFFD";
  }
  return result;
}

/// RapidJSON would give a float32 the digits of a float64.
template <typename Float>
std::string float_literal(Float number) {
  if (std::isnan(number)) return R"("NaN")";
  if (std::isinf(number)) return number > 0 ? R"("Infinity")" : R"("-Infinity")";
  return fmt::format("{}", number);
}

}  // namespace

struct JsonWriter::Writers {
  /// Calls `write` with the writer for the innermost open container.
  template <typename Write>
  void with_current(const Write& write) {
    if (level <= indented_levels) {
      write(indented);
    } else {
      write(compact);
    }
  }

  JsonOutput out;
  size_t indented_levels = 0;
  size_t level = 0;
  rapidjson::PrettyWriter<JsonOutput, rapidjson::UTF8<>, PrintableUtf8> indented{out};
  rapidjson::Writer<JsonOutput, rapidjson::UTF8<>, PrintableUtf8> compact{out};
};

JsonWriter::JsonWriter(std::string& out, size_t indented_levels)
    : writers_(new Writers{.out = {out}, .indented_levels = indented_levels}) {
  writers_->indented.SetIndent(' ', 2);
}

JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  return *this;
}

void JsonWriter::value(std::string_view text) {
  const std::string valid = well_formed(text);
  writers_->with_current([&](auto& writer) {
    writer.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
  });
}

void JsonWriter::value(float number) { literal(float_literal(number)); }

void JsonWriter::value(double number) { literal(float_literal(number)); }

void JsonWriter::thousandths(int64_t count) {
  literal(fmt::format("{}{}.{:03}", count < 0 ? "-" : "", std::abs(count / 1000),
                      std::abs(count % 1000)));
}

void JsonWriter::open(Container container) {
  if (writers_->level++ == writers_->indented_levels) {
    // To the indented writer this container is one value, whose text the compact one supplies.
    writers_->indented.RawValue("", 0, rapidjson::kObjectType);
    writers_->compact.Reset(writers_->out);
  }
  writers_->with_current([&](auto& writer) {
    return container == Container::kObject ? writer.StartObject() : writer.StartArray();
  });
}

void JsonWriter::close(Container container) {
  writers_->with_current([&](auto& writer) {
    return container == Container::kObject ? writer.EndObject() : writer.EndArray();
  });
  --writers_->level;
}

void JsonWriter::literal(std::string_view text) {
  writers_->with_current(
      [&](auto& writer) { writer.RawValue(text.data(), text.size(), rapidjson::kNumberType); });
}

}  // namespace pellucid
