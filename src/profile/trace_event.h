#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

/// One event of a Chrome trace. Its text belongs to whatever gave it, and lasts until the next
/// event. A member that the event lacks is empty.
struct TraceEvent {
  struct Argument {
    std::string_view name;
    /// A string's content, or else the value as JSON.
    std::string_view value;
    bool is_string = false;
  };

  /// The whole event as valid JSON, repaired if need be.
  std::string_view json;
  std::string_view category;
  std::string_view name;
  std::string_view phase;
  std::string_view process;
  std::string_view thread;
  std::optional<Tick> start;
  std::optional<Tick> duration;
  /// Those that are not null.
  std::vector<Argument> arguments;

  std::string_view argument(std::string_view key) const;
  /// 0 unless the argument is a count, written as a number or as a string.
  int64_t count(std::string_view key) const;
};

class TraceEventParser {
 public:
  /// Reads the object with which `text` begins. False unless that is valid JSON. A null character
  /// must follow `text`.
  bool parse(std::string_view text);
  const TraceEvent& event() const { return event_; }

 private:
  TraceEvent event_;
  std::string strings_;
};

/// Reads `[{"float": [1, 3]}, {"int64": []}]`.
std::vector<TensorInfo> parse_tensor_list(std::string_view json);

/// Reads the argument `parts`. Empty unless the shares add up to 1.
std::vector<StepPart> parse_parts(std::string_view json);

/// Reads `["a", "b"]`.
std::vector<std::string> parse_string_list(std::string_view json);

}  // namespace pellucid
