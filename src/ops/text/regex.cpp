#include "ops/text/regex.h"

#include <algorithm>

#include "core/utf8.h"
#include "ops/text/letter_case.h"

namespace pellucid {
namespace {

using Action = Regex::Action;

/// Stands before the first character and after the last.
constexpr char32_t kNoCharacter = 0xFFFFFFFF;

bool is_in_word(char32_t code) {
  return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') ||
         (code >= '0' && code <= '9') || code == '_';
}

bool holds(Action assertion, char32_t before, char32_t after) {
  switch (assertion) {
    case Action::kAtTextStart:
      return before == kNoCharacter;
    case Action::kAtTextEnd:
      return after == kNoCharacter;
    case Action::kAtLineStart:
      return before == kNoCharacter || before == '\n';
    case Action::kAtLineEnd:
      return after == kNoCharacter || after == '\n';
    case Action::kAtWordEdge:
      return is_in_word(before) != is_in_word(after);
    default:
      return is_in_word(before) == is_in_word(after);
  }
}

bool contains(const std::vector<Regex::Range>& set, char32_t code) {
  const auto found = std::ranges::lower_bound(set, code, {}, &Regex::Range::last);
  return found != set.end() && found->first <= code;
}

}  // namespace

bool is_full_match(const Regex& regex, std::string_view text) {
  const auto end = static_cast<int32_t>(regex.program.size());
  // For each instruction, the last round that reached it: no round runs one twice.
  std::vector<size_t> reached(end + 1);
  std::vector<int32_t> pending{0};
  std::vector<int32_t> advanced;
  char32_t before = kNoCharacter;
  for (size_t round = 1; !pending.empty(); ++round) {
    char32_t next = kNoCharacter;
    if (!text.empty()) {
      const Utf8Character character = take_character(text);
      if (!character.valid) return false;
      next = character.code;
    }
    while (!pending.empty()) {
      const int32_t at = pending.back();
      pending.pop_back();
      if (reached[at] == round) continue;
      reached[at] = round;
      if (at == end) {
        if (next == kNoCharacter) return true;
        continue;
      }
      const auto [action, argument] = regex.program[at];
      if (action == Action::kTake || action == Action::kTakeFolded) {
        const char32_t code = action == Action::kTake ? next : fold_case(next);
        if (contains(regex.sets[argument], code)) advanced.push_back(at + 1);
      } else if (action == Action::kJump || action == Action::kFork) {
        pending.push_back(at + argument);
        if (action == Action::kFork) pending.push_back(at + 1);
      } else if (holds(action, before, next)) {
        pending.push_back(at + 1);
      }
    }
    pending.swap(advanced);
    before = next;
  }
  return false;
}

}  // namespace pellucid
