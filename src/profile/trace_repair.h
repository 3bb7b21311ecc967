#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace pellucid {

struct RepairedEvent {
  std::string json;
  /// Of the text that it replaces.
  size_t length = 0;
  bool had_raw_string = false;
  bool had_trailing_comma = false;
};

/// Copies the object with which `text` begins, escaping the strings that were written raw and
/// dropping trailing commas. None if the object does not end. Other faults are copied too.
std::optional<RepairedEvent> repair_event(std::string_view text);

/// Whether `text` begins with an event in ONNX Runtime's layout whose name needs escaping. Such an
/// event may be valid JSON by accident, as with the name `a\b`.
bool has_raw_name(std::string_view text);

std::string_view without_leading_space(std::string_view text);

}  // namespace pellucid
