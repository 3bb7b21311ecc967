#include "core/json_writer.h"

#include <cmath>
#include <cstdlib>

#include <fmt/core.h>

#include "core/utf8.h"

namespace pellucid {
namespace {

template <typename Float>
std::string float_literal(Float number) {
  if (std::isnan(number)) return R"("NaN")";
  if (std::isinf(number)) return number > 0 ? R"("Infinity")" : R"("-Infinity")";
  return fmt::format("{}", number);
}

}  // namespace

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_ += ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  begin_value();
  out_ += '"';
  while (!text.empty()) {
    const Utf8Character character = take_character(text);
    if (!character.valid) {
      out_ += "\\ufffd";
    } else if (is_control(character.code)) {
      out_ += fmt::format("\\u{:04x}", static_cast<uint32_t>(character.code));
    } else {
      if (character.code == '"' || character.code == '\\') out_ += '\\';
      out_ += character.bytes;
    }
  }
  out_ += '"';
}

void JsonWriter::value(float number) { literal(float_literal(number)); }

void JsonWriter::value(double number) { literal(float_literal(number)); }

void JsonWriter::thousandths(int64_t count) {
  literal(fmt::format("{}{}.{:03}", count < 0 ? "-" : "", std::abs(count / 1000),
                      std::abs(count % 1000)));
}

void JsonWriter::open(char bracket) {
  begin_value();
  out_ += bracket;
  ++level_;
  container_empty_ = true;
}

void JsonWriter::close(char bracket) {
  --level_;
  if (level_ < indented_levels_ && !container_empty_) new_line();
  out_ += bracket;
  container_empty_ = false;
}

void JsonWriter::literal(std::string_view text) {
  begin_value();
  out_ += text;
}

void JsonWriter::begin_value() {
  if (!after_key_ && level_ > 0) {
    if (!container_empty_) out_ += ',';
    if (level_ <= indented_levels_) {
      new_line();
    } else if (!container_empty_) {
      out_ += ' ';
    }
  }
  after_key_ = false;
  container_empty_ = false;
}

void JsonWriter::new_line() {
  out_ += '\n';
  out_.append(2 * level_, ' ');
}

}  // namespace pellucid
