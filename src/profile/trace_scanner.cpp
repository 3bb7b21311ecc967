#include "profile/trace_scanner.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "profile/trace_repair.h"

namespace pellucid {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kWrapperKey = R"("traceEvents")";
constexpr std::array<std::string_view, 8> kEventKeys = {
    R"("cat")", R"("pid")", R"("tid")", R"("dur")", R"("ts")", R"("ph")", R"("name")", R"("args")"};
constexpr size_t kExcerptLength = 60;

bool opens_event(std::string_view text) {
  if (!text.starts_with('{')) return false;
  text = without_leading_space(text.substr(1));
  return std::ranges::any_of(kEventKeys, [&](auto key) { return text.starts_with(key); });
}

/// Not so "[INFO]", in a line of a log.
bool opens_list(std::string_view text) {
  if (!text.starts_with('[')) return false;
  text = without_leading_space(text.substr(1));
  return text.empty() || std::string_view("{]/").find(text[0]) != std::string_view::npos;
}

bool opens_wrapper(std::string_view text) {
  return text.starts_with('{') && without_leading_space(text.substr(1)).starts_with(kWrapperKey);
}

}  // namespace

TraceScanner::TraceScanner(const std::string& path, size_t longest_event)
    : text_(path, longest_event) {}

const TraceEvent* TraceScanner::next() {
  for (std::string_view text = next_text(); !text.empty(); text = next_text()) {
    is_blank_ = false;
    const bool after_comma = std::exchange(after_comma_, text[0] == ',');
    if (text[0] == ',') {
      text_.skip(1);
    } else if (opens_list(text)) {
      repairs_.cut_short |= std::exchange(in_list_, true);
      text_.skip(1);
    } else if (text[0] == ']') {
      if (after_comma) ++repairs_.trailing_commas;
      in_list_ = false;
      text_.skip(1);
      if (in_wrapper_) skip_to_wrapped_list();
    } else if (text[0] == '{' && !in_list_ && !is_event(text)) {
      skip_to_wrapped_list();
    } else if (text[0] == '{' && take_event(text)) {
      return &parser_.event();
    } else {
      skip_damage(text);
    }
  }
  repairs_.cut_short |= in_list_;
  return nullptr;
}

std::string_view TraceScanner::next_text() {
  for (;;) {
    const std::string_view text = text_.ahead();
    const size_t space = text.starts_with(kByteOrderMark)
                             ? kByteOrderMark.size()
                             : text.size() - without_leading_space(text).size();
    if (space == 0) return text;
    text_.skip(space);
  }
}

/// Tells an event that stands alone from a wrapper.
bool TraceScanner::is_event(std::string_view text) {
  return text.starts_with(R"({"cat")") || (parser_.parse(text) && !parser_.event().phase.empty());
}

bool TraceScanner::take_event(std::string_view text) {
  if (!has_raw_name(text) && parser_.parse(text)) {
    text_.skip(parser_.event().json.size());
    return true;
  }
  std::optional<RepairedEvent> event = repair_event(text);
  if (!event) return false;
  repaired_ = std::move(event->json);
  if (!parser_.parse(repaired_)) return false;
  if (event->had_raw_string) ++repairs_.raw_strings;
  if (event->had_trailing_comma) ++repairs_.trailing_commas;
  text_.skip(event->length);
  return true;
}

void TraceScanner::skip_to_wrapped_list() {
  in_wrapper_ = true;
  for (std::string_view text = text_.ahead(); !text.empty(); text = text_.ahead()) {
    const size_t key = text.find(kWrapperKey);
    if (key == std::string_view::npos) {
      // The key may lie across the window's edge.
      text_.skip(text.size() - (text_.shows_end() ? 0 : kWrapperKey.size()));
      continue;
    }
    text_.skip(key + kWrapperKey.size());
    if (!next_text().starts_with(':')) continue;
    text_.skip(1);
    if (next_text().starts_with('[')) return;
  }
}

/// Goes on to where an event, or outside a list a list, seems to begin.
void TraceScanner::skip_damage(std::string_view text) {
  const bool was_event = text[0] == '{';
  std::string excerpt(text.substr(0, std::min(text.find_first_of("\r\n"), kExcerptLength)));
  char previous = text[0];
  text_.skip(1);
  for (text = next_text(); !text.empty(); text = next_text()) {
    // After a colon stands a part of the damaged event.
    if (previous != ':' && opens_event(text)) break;
    if (!in_list_ && !was_event && (opens_list(text) || opens_wrapper(text))) break;
    if (in_list_ && !was_event && text[0] == ']') break;
    previous = text[0];
    text_.skip(1);
  }
  if (text.empty() && was_event) {
    repairs_.cut_short = true;
  } else if (repairs_.skipped++ == 0) {
    repairs_.first_skipped = std::move(excerpt);
  }
}

bool begins_as_json(const std::string& path) {
  TraceText file(path, 4096);
  const std::string_view text = without_leading_space(file.ahead());
  return text.starts_with('[') || text.starts_with('{');
}

}  // namespace pellucid
