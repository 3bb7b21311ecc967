// Turns a pattern into a Regex. Jumps are relative, so pieces of code can be joined and repeated.

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "core/fail.h"
#include "core/utf8.h"
#include "ops/text/letter_case.h"
#include "ops/text/regex.h"

namespace pellucid {
namespace {

using Action = Regex::Action;
using Code = std::vector<Regex::Instruction>;
using Set = std::vector<Regex::Range>;

constexpr char32_t kLastCharacter = 0x10FFFF;
constexpr int kMostRepeats = 1000;
constexpr int kMostDepth = 200;
constexpr size_t kMostInstructions = 100'000;
/// Instructions and ranges written in all, copies included.
constexpr size_t kMostWork = 20'000'000;

struct NamedSet {
  std::string_view name;
  /// The first and the last character of each range.
  std::string_view ranges;
};

constexpr std::array<NamedSet, 3> kPerlSets{
    {{"dD", "09"}, {"sS", "\t\n\f\r  "}, {"wW", "09AZ__az"}}};
constexpr auto kPosixSets = std::to_array<NamedSet>({
    {"alnum", "09AZaz"},
    {"alpha", "AZaz"},
    {"ascii", {"\0\x7F", 2}},
    {"blank", "\t\t  "},
    {"cntrl", {"\0\x1F\x7F\x7F", 4}},
    {"digit", "09"},
    {"graph", "!~"},
    {"lower", "az"},
    {"print", " ~"},
    {"punct", "!/:@[`{~"},
    {"space", "\t\r  "},
    {"upper", "AZ"},
    {"word", "09AZ__az"},
    {"xdigit", "09AFaf"},
});

Set merged(Set ranges) {
  std::ranges::sort(ranges, {}, &Regex::Range::first);
  Set set;
  for (const Regex::Range range : ranges) {
    if (!set.empty() && range.first <= set.back().last + 1) {
      set.back().last = std::max(set.back().last, range.last);
    } else {
      set.push_back(range);
    }
  }
  return set;
}

Set complement(const Set& set) {
  Set others;
  char32_t next = 0;
  for (const auto [first, last] : set) {
    if (first > next) others.push_back({next, first - 1});
    next = last + 1;
  }
  if (next <= kLastCharacter) others.push_back({next, kLastCharacter});
  return others;
}

int32_t length_of(const Code& code) { return static_cast<int32_t>(code.size()); }

class Parser {
 public:
  explicit Parser(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  Regex parse() && {
    Code program = alternatives(0);
    if (!rest_.empty()) reject("a ')' without '('");
    return {std::move(program), std::move(sets_)};
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool is_multiline = false;
    bool dot_takes_newline = false;
  };
  struct Repeats {
    int least = 0;
    std::optional<int> most;
  };

  [[noreturn]] void reject(std::string_view what) const {
    fail(ErrorKind::kInvalidGraph, "the pattern has {} (near byte {})", what,
         pattern_.size() - rest_.size());
  }
  [[noreturn]] static void refuse(std::string_view what) {
    fail(ErrorKind::kUnsupported, "the pattern {}, which is not supported", what);
  }

  void spend(size_t work) {
    work_ += work;
    if (work_ > kMostWork) refuse("is too large");
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_any(std::string_view if_at_end) {
    if (rest_.empty()) reject(if_at_end);
    const Utf8Character character = take_character(rest_);
    if (!character.valid) reject("bytes that are not UTF-8");
    return character.code;
  }

  /// A number of `least` to `most` digits. One that overflows is the largest.
  std::optional<uint32_t> take_number(int base, size_t least, size_t most) {
    const std::string_view digits = rest_.substr(0, most);
    uint32_t number = UINT32_MAX;
    const size_t count =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ptr -
        digits.data();
    if (count < least) return std::nullopt;
    rest_.remove_prefix(count);
    return number;
  }

  void append(Code& code, const Code& more) {
    if (code.size() + more.size() > kMostInstructions) refuse("is too large");
    spend(more.size() + 1);
    code.insert(code.end(), more.begin(), more.end());
  }

  Code alternatives(int depth) {
    if (depth > kMostDepth) refuse("is nested too deeply");
    Code code;
    std::vector<int32_t> exits;
    Code choice = sequence(depth);
    for (; take("|"); choice = sequence(depth)) {
      code.push_back({Action::kFork, length_of(choice) + 2});
      append(code, choice);
      exits.push_back(length_of(code));
      code.push_back({Action::kJump});
    }
    append(code, choice);
    for (const int32_t exit : exits) code[exit].argument = length_of(code) - exit;
    return code;
  }

  Code sequence(int depth) {
    Code code;
    std::optional<Code> last;
    const auto add = [&](Code piece) {
      if (last) append(code, *last);
      last = std::move(piece);
    };
    bool was_repeated = false;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      const std::optional<Repeats> repeats = take_repeats();
      if (repeats) {
        if (!last || was_repeated) reject("a repetition with nothing to repeat");
        take("?");  // Whether the whole text matches does not depend on greed.
        last = repeated(*last, *repeats);
      } else if (take("\\Q")) {
        while (!rest_.empty() && !take("\\E")) add(literal(take_any("")));
      } else if (!take("(")) {
        add(atom());
      } else if (std::optional<Code> inner = group(depth)) {
        add(std::move(*inner));
      }
      was_repeated = repeats.has_value();
    }
    add({});
    return code;
  }

  std::optional<Repeats> take_repeats() {
    if (take("*")) return Repeats{0, {}};
    if (take("+")) return Repeats{1, {}};
    if (take("?")) return Repeats{0, 1};
    const std::string_view start = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<uint32_t> least = take_number(10, 1, rest_.size());
    const std::optional<uint32_t> most = take(",") ? take_number(10, 1, rest_.size()) : least;
    if (!least || !take("}")) {
      rest_ = start;  // The brace is a character like any other.
      return std::nullopt;
    }
    if (most.value_or(*least) > kMostRepeats || most.value_or(*least) < *least) {
      reject("a bad count of repeats");
    }
    return Repeats{static_cast<int>(*least), most};
  }

  Code repeated(const Code& piece, Repeats repeats) {
    const int32_t length = length_of(piece);
    Code code;
    for (int i = 0; i < repeats.least; ++i) append(code, piece);
    if (repeats.most) {
      for (int left = *repeats.most - repeats.least; left > 0; --left) {
        code.push_back({Action::kFork, left * (length + 1)});
        append(code, piece);
      }
      return code;
    }
    if (repeats.least == 0) {
      code.push_back({Action::kFork, length + 2});
      append(code, piece);
    }
    code.push_back({Action::kFork, -length});
    return code;
  }

  /// After the '('. Nothing for one that only sets flags.
  std::optional<Code> group(int depth) {
    const Flags outer = flags_;
    if (take("?")) {
      if (take("=") || take("!") || take("<=") || take("<!"))
        reject("a lookaround, which RE2 lacks");
      if (take("P<") || take("<")) {
        const size_t end = rest_.find_first_of(">()");
        if (end == 0 || end == std::string_view::npos || rest_[end] != '>') reject("a bad name");
        rest_.remove_prefix(end + 1);
      } else if (take_flags() == ')') {
        return std::nullopt;
      }
    }
    Code code = alternatives(depth + 1);
    if (!take(")")) reject("a '(' without ')'");
    flags_ = outer;
    return code;
  }

  /// Returns the ':' or ')' that ends them.
  char32_t take_flags() {
    for (bool value = true;;) {
      const char32_t flag = take_any("a '(' without ')'");
      if (flag == ':' || flag == ')') return flag;
      if (flag == 'i') {
        flags_.ignores_case = value;
      } else if (flag == 'm') {
        flags_.is_multiline = value;
      } else if (flag == 's') {
        flags_.dot_takes_newline = value;
      } else if (flag == '-' && value) {
        value = false;
      } else if (flag != 'U') {
        reject("an unknown flag");
      }
    }
  }

  Code atom() {
    if (take("^")) return {{flags_.is_multiline ? Action::kAtLineStart : Action::kAtTextStart}};
    if (take("$")) return {{flags_.is_multiline ? Action::kAtLineEnd : Action::kAtTextEnd}};
    if (take("\\A")) return {{Action::kAtTextStart}};
    if (take("\\z")) return {{Action::kAtTextEnd}};
    if (take("\\b")) return {{Action::kAtWordEdge}};
    if (take("\\B")) return {{Action::kOffWordEdge}};
    if (take("\\C")) refuse("matches single bytes with \\C");
    if (take(".")) return one_of(complement(flags_.dot_takes_newline ? Set() : Set{{'\n', '\n'}}));
    if (take("[")) return one_of(bracketed_set());
    if (std::optional<Set> set = take_perl_set()) return one_of(std::move(*set));
    return literal(take_single());
  }

  Code one_of(Set set) {
    spend(set.size() + sizeof(Set));
    sets_.push_back(std::move(set));
    return {{flags_.ignores_case ? Action::kTakeFolded : Action::kTake,
             static_cast<int32_t>(sets_.size() - 1)}};
  }

  Code literal(char32_t code) { return one_of(with_cases({{code, code}})); }

  /// Where case is ignored, adds the characters to which those of `ranges` fold.
  Set with_cases(Set ranges) {
    Set set = merged(std::move(ranges));
    if (!flags_.ignores_case) return set;
    const std::span<const char32_t> foldable = foldable_characters();
    for (const auto [first, last] : Set(set)) {
      auto each = std::ranges::lower_bound(foldable, first);
      for (; each != foldable.end() && *each <= last; ++each) {
        set.push_back({fold_case(*each), fold_case(*each)});
      }
    }
    spend(set.size());
    return merged(std::move(set));
  }

  Set named_set(const NamedSet& named, bool is_negated) {
    Set set;
    for (size_t i = 0; i < named.ranges.size(); i += 2) {
      set.push_back(
          {static_cast<uint8_t>(named.ranges[i]), static_cast<uint8_t>(named.ranges[i + 1])});
    }
    set = with_cases(std::move(set));
    return is_negated ? complement(set) : set;
  }

  std::optional<Set> take_perl_set() {
    if (take("\\p") || take("\\P")) refuse("names a Unicode class with \\p or \\P");
    if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
    for (const NamedSet& named : kPerlSets) {
      const size_t which = named.name.find(rest_[1]);
      if (which == std::string_view::npos) continue;
      rest_.remove_prefix(2);
      return named_set(named, which == 1);
    }
    return std::nullopt;
  }

  std::optional<Set> take_posix_set() {
    constexpr size_t kLongest = 32;
    const size_t end = rest_.substr(0, kLongest).find(":]", 2);
    if (end == std::string_view::npos || !take("[:")) return std::nullopt;
    const bool is_negated = take("^");
    const std::string_view name = rest_.substr(0, rest_.find(":]"));
    const auto found = std::ranges::find(kPosixSets, name, &NamedSet::name) - kPosixSets.begin();
    if (found == std::ssize(kPosixSets)) reject("an unknown class of characters");
    rest_.remove_prefix(name.size() + 2);
    return named_set(kPosixSets[found], is_negated);
  }

  /// After the '['.
  Set bracketed_set() {
    const bool is_negated = take("^");
    Set named;
    Set ranges;
    do {  // A ']' that comes first is a member.
      std::optional<Set> set = take_posix_set();
      if (!set) set = take_perl_set();
      if (set) {
        named.insert(named.end(), set->begin(), set->end());
        continue;
      }
      const char32_t first = take_single();
      const char32_t last = !rest_.starts_with("-]") && take("-") ? take_single() : first;
      if (last < first) reject("a range that runs backwards");
      ranges.push_back({first, last});
    } while (!take("]"));
    ranges = with_cases(std::move(ranges));
    named.insert(named.end(), ranges.begin(), ranges.end());
    const Set set = merged(std::move(named));
    return is_negated ? complement(set) : set;
  }

  /// One character, which may be escaped.
  char32_t take_single() {
    if (!take("\\")) return take_any("a '[' without ']'");
    // One digit other than 0 would refer back to a group.
    if (const auto octal = take_number(8, rest_.starts_with('0') ? 1 : 2, 3)) return *octal;
    if (take("x")) {
      const bool is_braced = take("{");
      const auto code = is_braced ? take_number(16, 1, rest_.size()) : take_number(16, 2, 2);
      if (!code || *code > kLastCharacter || (is_braced && !take("}"))) reject("a bad \\x escape");
      return *code;
    }
    const char32_t code = take_any("a '\\' at its end");
    if (code >= '1' && code <= '9') reject("a backreference, which RE2 lacks");
    if (code < 0x80) {
      const size_t control = std::string_view("afnrtv").find(static_cast<char>(code));
      if (control != std::string_view::npos) return U"\a\f\n\r\t\v"[control];
      if (to_lower(code) == to_upper(code)) return code;  // Any but a letter stands for itself.
    }
    reject("an unknown escape");
  }

  std::string_view pattern_;
  std::string_view rest_;
  Flags flags_;
  std::vector<Set> sets_;
  size_t work_ = 0;
};

}  // namespace

Regex parse_regex(std::string_view pattern) { return Parser(pattern).parse(); }

}  // namespace pellucid
