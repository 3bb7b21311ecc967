#include "profile/trace_repair.h"

#include <algorithm>
#include <cctype>

#include "core/json_writer.h"

namespace pellucid {
namespace {

constexpr size_t kLongestRawString = 16'384;

// Every release of ONNX Runtime spaces an event in this way, which no JSON library does.
constexpr std::string_view kEventOpening = R"({"cat" : ")";
constexpr std::string_view kBeforeName = R"(,"name" :")";
constexpr std::string_view kAfterName = R"(","args" : {)";

/// The length of the well-formed content with which `text` begins, up to its end or a quote.
/// `escapes` are the letters allowed after a backslash.
size_t escaped_length(std::string_view text, std::string_view escapes) {
  const auto is_hex = [](unsigned char digit) { return std::isxdigit(digit) != 0; };
  size_t at = 0;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (static_cast<unsigned char>(text[at]) < ' ') return std::string_view::npos;
    if (text[at] != '\\') continue;
    ++at;
    if (at == text.size() || escapes.find(text[at]) == std::string_view::npos)
      return std::string_view::npos;
    if (text[at] == 'u' && !std::ranges::all_of(text.substr(at + 1, 4), is_hex))
      return std::string_view::npos;
  }
  return at;
}

/// The name in an event of ONNX Runtime's, if it is not escaped. In a name, `\t` is far more likely
/// to be two characters than a tab.
std::optional<std::string_view> raw_name_in(std::string_view text) {
  if (!text.starts_with(kEventOpening)) return std::nullopt;
  text = text.substr(0, kLongestRawString);
  const size_t before = text.substr(0, text.find('\n')).find(kBeforeName);
  if (before == std::string_view::npos) return std::nullopt;
  text.remove_prefix(before + kBeforeName.size());
  const size_t length = text.find(kAfterName);
  if (length == std::string_view::npos) return std::nullopt;
  const std::string_view name = text.substr(0, length);
  if (escaped_length(name, R"("\/u)") == length) return std::nullopt;
  // An event without arguments, or a part of one, runs into the next.
  if (name.find(kEventOpening) != std::string_view::npos) return std::nullopt;
  return name;
}

bool take(std::string_view& text, char symbol) {
  text = without_leading_space(text);
  if (!text.starts_with(symbol)) return false;
  text.remove_prefix(1);
  return true;
}

/// Whether `rest` is what would follow a value, in a container that `closer` ends.
bool follows_value(std::string_view rest, char closer) {
  const bool has_comma = take(rest, ',');
  if (take(rest, closer)) {
    rest = without_leading_space(rest);
    return rest.empty() || std::string_view(",]}{").find(rest[0]) != std::string_view::npos;
  }
  if (!has_comma || closer == ']') return has_comma;
  if (!take(rest, '"')) return false;
  rest.remove_prefix(std::min(rest.find('"'), rest.size()));
  return take(rest, '"') && take(rest, ':');
}

/// The length of an unescaped string: it ends at the first quote after which the JSON goes on.
size_t raw_length(std::string_view text, char closer) {
  std::string_view line = text.substr(0, kLongestRawString);
  line = line.substr(0, line.find('\n'));
  size_t quote = line.find('"');
  while (quote != std::string_view::npos && !follows_value(text.substr(quote + 1), closer)) {
    quote = line.find('"', quote + 1);
  }
  return quote;
}

/// Copies the string that begins at `text`, after its opening quote. Returns its content's length.
size_t copy_string(std::string_view text, bool is_key, char closer, RepairedEvent& event) {
  size_t length = escaped_length(text, R"("\/ubfnrt)");
  if (length < text.size() && (is_key || follows_value(text.substr(length + 1), closer))) {
    event.json.append(1, '"').append(text.substr(0, length + 1));
    return length;
  }
  length = is_key ? std::string_view::npos : raw_length(text, closer);
  if (length != std::string_view::npos) {
    JsonWriter(event.json).value(text.substr(0, length));
    event.had_raw_string = true;
  }
  return length;
}

}  // namespace

std::optional<RepairedEvent> repair_event(std::string_view text) {
  const std::optional<std::string_view> raw_name = raw_name_in(text);
  RepairedEvent event;
  std::string closers;
  char previous = ':';
  for (size_t at = 0; at < text.size(); ++at) {
    const char symbol = text[at];
    const std::string_view rest = text.substr(at + 1);
    const bool expects_key = closers.ends_with('}') && previous != ':';
    if (symbol == ' ' || symbol == '\t' || symbol == '\r' || symbol == '\n') continue;
    if (symbol == '"' && raw_name && raw_name->begin() == rest.begin()) {
      JsonWriter(event.json).value(*raw_name);
      event.had_raw_string = true;
      at += raw_name->size() + 1;
    } else if (symbol == '"') {
      const size_t length = copy_string(rest, expects_key, closers.back(), event);
      if (length == std::string_view::npos) return std::nullopt;
      at += length + 1;
    } else if (symbol == '{' || symbol == '[') {
      if (expects_key) return std::nullopt;
      closers += symbol == '{' ? '}' : ']';
      event.json += symbol;
    } else if (symbol == '}' || symbol == ']') {
      if (previous == ',') {
        event.json.pop_back();
        event.had_trailing_comma = true;
      }
      event.json += symbol;
      closers.pop_back();
      event.length = at + 1;
      if (closers.empty()) return event;
    } else {
      event.json += symbol;
    }
    previous = symbol;
  }
  return std::nullopt;
}

bool has_raw_name(std::string_view text) { return raw_name_in(text).has_value(); }

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

}  // namespace pellucid
