#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "profile/trace_event.h"
#include "profile/trace_text.h"

namespace pellucid {

/// How a trace fell short of JSON.
struct TraceRepairs {
  /// Events with a string that was not escaped.
  int64_t raw_strings = 0;
  int64_t trailing_commas = 0;
  /// Damaged events and other stretches of text that were passed over.
  int64_t skipped = 0;
  /// How the first of them begins.
  std::string first_skipped;
  bool cut_short = false;
};

/// Gives every event of a Chrome trace in the file's order, repaired, in constant memory. The
/// events may stand in a list, in several, under `traceEvents`, or one to a line.
class TraceScanner {
 public:
  /// An event longer than `longest_event` bytes may be skipped as damaged.
  explicit TraceScanner(const std::string& path, size_t longest_event = size_t{1} << 20);

  /// Null at the end. The event lasts until the next call.
  const TraceEvent* next();

  /// Whether the file has held nothing but white space so far.
  bool is_blank() const { return is_blank_; }
  const TraceRepairs& repairs() const { return repairs_; }

 private:
  /// What lies ahead, after white space and the byte-order marks of joined files.
  std::string_view next_text();
  bool is_event(std::string_view text);
  bool take_event(std::string_view text);
  void skip_to_wrapped_list();
  void skip_damage(std::string_view text);

  TraceText text_;
  TraceEventParser parser_;
  std::string repaired_;
  TraceRepairs repairs_;
  bool is_blank_ = true;
  bool in_list_ = false;
  bool in_wrapper_ = false;
  bool after_comma_ = false;
};

/// Whether the file begins as a JSON list or object does.
bool begins_as_json(const std::string& path);

}  // namespace pellucid
