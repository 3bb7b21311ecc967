#pragma once

// Regular expressions in RE2's syntax. Matching follows all alternatives at once (Thompson's
// method), so it takes linear time in the text, and no stack.

#include <cstdint>
#include <string_view>
#include <vector>

namespace pellucid {

struct Regex {
  struct Range {
    char32_t first = 0;
    char32_t last = 0;
  };

  enum class Action : uint8_t {
    kTake,        ///< A character in sets[argument].
    kTakeFolded,  ///< A character whose fold_case() is in sets[argument].
    kJump,        ///< Goes on `argument` instructions from here.
    kFork,        ///< Goes on both there and with the next instruction.
    kAtTextStart,
    kAtTextEnd,
    kAtLineStart,
    kAtLineEnd,
    kAtWordEdge,
    kOffWordEdge,
  };
  struct Instruction {
    Action action = Action::kTake;
    int32_t argument = 0;
  };

  /// A match runs off its end.
  std::vector<Instruction> program;
  /// The ranges of each are ascending and disjoint.
  std::vector<std::vector<Range>> sets;
};

/// Throws kInvalidGraph for bad syntax, and kUnsupported for \p, \P, \C and too large a program.
Regex parse_regex(std::string_view pattern);

/// Whether all of the UTF-8 `text` matches.
bool is_full_match(const Regex& regex, std::string_view text);

}  // namespace pellucid
