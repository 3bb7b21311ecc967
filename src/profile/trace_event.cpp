#include "profile/trace_event.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <utility>

#include <rapidjson/reader.h>

#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

constexpr unsigned kParseFlags =
    rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNumbersAsStringsFlag;
/// The parser recurses.
constexpr int kDeepestNesting = 64;
/// A start and a duration add up within a Tick. Time since 1970 fits.
constexpr double kMostMicroseconds = 4e15;

template <typename Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

std::optional<Tick> ticks_of_microseconds(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  const std::optional<double> value = number_in<double>(text);
  if (!value || !(std::abs(*value) < kMostMicroseconds)) return std::nullopt;
  // A double has too few digits for the nanoseconds of a late moment, so its parts are read apart.
  const size_t point = text.find('.');
  if (point != std::string_view::npos && *value >= 1 &&
      text.find_first_of("eE") == std::string_view::npos) {
    return number_in<Tick>(text.substr(0, point)).value_or(0) * 1000 +
           std::llround(number_in<double>(text.substr(point)).value_or(0) * 1000);
  }
  const double whole = std::trunc(*value);
  return static_cast<Tick>(whole) * 1000 + std::llround((*value - whole) * 1000);
}

std::optional<int64_t> count_in(std::string_view text) {
  const std::optional<double> value = number_in<double>(text);
  if (!value || !(*value >= 0 && *value < 1e18)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

ElementType type_named(std::string_view name) {
  for (int number = 1; is_element_type(number); ++number) {
    const auto type = static_cast<ElementType>(number);
    if (onnx_name_of(type) == name) return type;
  }
  return ElementType::kUndefined;
}

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members of its handlers.

/// Takes an event's members and arguments. Anything deeper stays JSON.
class EventHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, EventHandler> {
 public:
  /// `strings` has room for the whole text, so views of it stay valid.
  EventHandler(const rapidjson::StringStream& stream, TraceEvent& event, char* strings)
      : stream_(stream), event_(event), strings_(strings) {}

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (is_wanted()) key_ = kept({text, size});
    if (depth_ == 1) in_arguments_ = key_ == "args";
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (is_wanted()) take(kept({text, size}), true);
    return true;
  }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (is_wanted()) take(kept({text, size}), false);
    return true;
  }
  bool Bool(bool value) {
    if (is_wanted()) take(value ? "true" : "false", false);
    return true;
  }
  bool StartObject() {
    if (depth_ == 2) container_ = stream_.src_ - 1;
    return ++depth_ <= kDeepestNesting;
  }
  bool StartArray() {
    if (depth_ == 1) in_arguments_ = false;
    return StartObject();
  }
  bool EndObject(rapidjson::SizeType /*members*/) {
    if (--depth_ == 2 && in_arguments_) take({container_, stream_.src_}, false);
    return true;
  }
  bool EndArray(rapidjson::SizeType elements) { return EndObject(elements); }

 private:
  bool is_wanted() const { return depth_ == 1 || (depth_ == 2 && in_arguments_); }

  std::string_view kept(std::string_view text) {
    return {std::exchange(strings_, std::ranges::copy(text, strings_).out), text.size()};
  }

  void take(std::string_view value, bool is_string) {
    if (depth_ == 2) return event_.arguments.push_back({key_, value, is_string});
    if (key_ == "cat") event_.category = value;
    if (key_ == "name") event_.name = value;
    if (key_ == "ph") event_.phase = value;
    if (key_ == "pid") event_.process = value;
    if (key_ == "tid") event_.thread = value;
    if (key_ == "ts") event_.start = ticks_of_microseconds(value);
    if (key_ == "dur") event_.duration = ticks_of_microseconds(value);
  }

  const rapidjson::StringStream& stream_;
  TraceEvent& event_;
  char* strings_;
  std::string_view key_;
  const char* container_ = nullptr;
  int depth_ = 0;
  bool in_arguments_ = false;
};

/// Lists a value's keys, strings and numbers in order.
struct WordHandler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, WordHandler> {
  struct Word {
    std::string text;
    bool is_key = false;
  };
  std::vector<Word> words;
  /// The position of each object's first word.
  std::vector<size_t> objects;

  bool StartObject() {
    objects.push_back(words.size());
    return true;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    words.push_back({{text, size}, true});
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    words.push_back({{text, size}, false});
    return true;
  }
};

// NOLINTEND(readability-identifier-naming)

WordHandler scan(std::string_view json) {
  const std::string text(json);
  rapidjson::StringStream stream(text.c_str());
  WordHandler handler;
  rapidjson::Reader().Parse<kParseFlags | rapidjson::kParseIterativeFlag>(stream, handler);
  return handler;
}

}  // namespace

std::string_view TraceEvent::argument(std::string_view key) const {
  const auto found = std::ranges::find(arguments, key, &Argument::name);
  return found == arguments.end() ? std::string_view() : found->value;
}

int64_t TraceEvent::count(std::string_view key) const {
  return count_in(argument(key)).value_or(0);
}

bool TraceEventParser::parse(std::string_view text) {
  TraceEvent fresh;
  fresh.arguments = std::move(event_.arguments);
  fresh.arguments.clear();
  event_ = std::move(fresh);
  if (strings_.size() < text.size()) strings_.resize(text.size());

  rapidjson::StringStream stream(std::to_address(text.begin()));
  EventHandler handler(stream, event_, strings_.data());
  if (rapidjson::Reader().Parse<kParseFlags>(stream, handler).IsError()) return false;
  event_.json = text.substr(0, stream.Tell());
  return true;
}

std::vector<TensorInfo> parse_tensor_list(std::string_view json) {
  std::vector<TensorInfo> tensors;
  for (const auto& [text, is_key] : scan(json).words) {
    if (is_key) {
      tensors.emplace_back().type = type_named(text);
    } else if (!tensors.empty()) {
      tensors.back().shape.push_back(count_in(text).value_or(0));
    }
  }
  return tensors;
}

std::vector<StepPart> parse_parts(std::string_view json) {
  const WordHandler scanned = scan(json);
  const auto& words = scanned.words;
  std::vector<StepPart> parts(scanned.objects.size());
  double total = 0;
  for (size_t number = 0; number < parts.size(); ++number) {
    StepPart& part = parts[number];
    const size_t end = number + 1 < parts.size() ? scanned.objects[number + 1] : words.size();
    for (size_t i = scanned.objects[number]; i + 1 < end; ++i) {
      if (!words[i].is_key || words[i + 1].is_key) continue;
      const std::string& key = words[i].text;
      const std::string& value = words[i + 1].text;
      if (key == "name") part.name = value;
      if (key == "op_name") part.op_type = value;
      if (key == "domain") part.domain = value;
      if (key == "node_index") part.node_index = number_in<int>(value).value_or(0);
      if (key == "share") part.share = std::abs(number_in<double>(value).value_or(0));
    }
    total += part.share;
  }
  return std::abs(total - 1) < 1e-6 ? parts : std::vector<StepPart>();
}

std::vector<std::string> parse_string_list(std::string_view json) {
  std::vector<std::string> strings;
  for (auto& word : scan(json).words) strings.push_back(std::move(word.text));
  return strings;
}

}  // namespace pellucid
