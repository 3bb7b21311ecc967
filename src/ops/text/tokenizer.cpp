#include "ops/text/tokenizer.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/utf8.h"
#include "ops/ml/tables.h"
#include "ops/text/regex.h"

namespace pellucid {
namespace {

using Tokens = std::vector<std::string_view>;

/// Whether `text` has `count` characters or more.
bool has_characters(std::string_view text, int64_t count) {
  for (; count > 0 && !text.empty(); --count) take_character(text);
  return count == 0;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text).valid) return false;
  }
  return true;
}

/// The place after the character at `place`. From the end of `text` it is beyond that.
size_t after_character(std::string_view text, size_t place) {
  text.remove_prefix(place);
  return place + (text.empty() ? 1 : take_character(text).bytes.size());
}

struct Found {
  size_t begin = 0;
  size_t end = 0;
};

/// The first match from `start` on. Anchors such as \b see the whole text.
std::optional<Found> find_match(const RE2& regex, std::string_view text, size_t start) {
  re2::StringPiece match;
  if (start > text.size() ||
      !regex.Match({text.data(), text.size()}, start, text.size(), RE2::UNANCHORED, &match, 1)) {
    return std::nullopt;
  }
  const auto begin = static_cast<size_t>(match.data() - text.data());
  return Found{begin, begin + match.size()};
}

/// What a node's attributes say. With neither kind of pattern, each character is a token.
struct TokenRules {
  std::vector<std::string> separators;
  std::string expression;
  int64_t least_characters = 1;
  bool marks_ends = false;
  std::string padding;

  explicit TokenRules(const Node& node)
      : least_characters(attribute<int64_t>(node, "mincharnum")),
        marks_ends(attribute<int64_t>(node, "mark") != 0),
        padding(attribute<std::string>(node, "pad_value")) {
    const auto listed = list_of<std::string>(node, "separators");
    separators.assign(listed.begin(), listed.end());
    if (separators.empty()) expression = node.attributes.text("tokenexp", "");
    if (separators.empty() && expression.empty()) {
      fail(ErrorKind::kInvalidGraph, "either 'separators' or 'tokenexp' must be given");
    }
    if (least_characters < 1) {
      fail(ErrorKind::kInvalidGraph, "'mincharnum' must be positive, but is {}", least_characters);
    }
    if (expression != "." && (separators.size() != 1 || !separators[0].empty())) return;
    if (least_characters > 1) {
      fail(ErrorKind::kInvalidGraph, "'mincharnum' is {}, but each token is one character",
           least_characters);
    }
    separators.clear();
    expression.clear();
  }
};

class TextTokenizer {
 public:
  explicit TextTokenizer(const Node& node) : rules_(node) {
    for (const std::string& separator : rules_.separators) {
      separators_.push_back(compile_pattern(separator, MatchChoice::kLongest));
    }
    if (!rules_.expression.empty()) {
      expression_ = compile_pattern(rules_.expression, MatchChoice::kLongest);
    }
  }

  void operator()(Inputs<Tensor> inputs, std::span<Tensor> outputs) const {
    std::vector<Tokens> rows;
    int64_t width = 0;
    for (const std::string& text : inputs[0].values<std::string>()) {
      if (!is_utf8(text)) fail(ErrorKind::kInvalidArgument, "string {} is not UTF-8", rows.size());
      width = std::max<int64_t>(width, std::ssize(rows.emplace_back(tokens_of(text))));
    }
    // Without any token there are no marks either.
    const bool marks_ends = rules_.marks_ends && width > 0;
    Shape shape = inputs[0].shape();
    shape.push_back(marks_ends ? width + 2 : width);
    outputs[0] = Tensor(ElementType::kString, shape);
    auto next = outputs[0].values<std::string>().begin();
    for (const Tokens& row : rows) {
      if (marks_ends) *next++ = "\x02";
      next = std::ranges::copy(row, next).out;
      if (marks_ends) *next++ = "\x03";
      next = std::fill_n(next, width - std::ssize(row), rules_.padding);
    }
  }

 private:
  Tokens tokens_of(std::string_view text) const {
    if (expression_ != nullptr) return matches_in(text);
    Tokens tokens;
    if (separators_.empty()) {
      while (!text.empty()) tokens.push_back(take_character(text).bytes);
      return tokens;
    }
    // Each separator in turn divides what those before it have left.
    tokens = {text};
    for (const auto& separator : separators_) {
      for (const std::string_view piece : std::exchange(tokens, {})) {
        divide(piece, *separator, tokens);
      }
    }
    return tokens;
  }

  Tokens matches_in(std::string_view text) const {
    Tokens tokens;
    size_t start = 0;
    while (const std::optional<Found> found = find_match(*expression_, text, start)) {
      const bool is_kept = keep(text.substr(found->begin, found->end - found->begin), tokens);
      start = is_kept ? found->end : after_character(text, found->begin);
    }
    return tokens;
  }

  void divide(std::string_view text, const RE2& separator, Tokens& tokens) const {
    size_t start = 0;
    while (const std::optional<Found> found = find_match(separator, text, start)) {
      keep(text.substr(start, found->begin - start), tokens);
      start = found->end > found->begin ? found->end : after_character(text, found->begin);
    }
    if (start < text.size()) keep(text.substr(start), tokens);
  }

  /// Appends a token that is long enough.
  bool keep(std::string_view token, Tokens& tokens) const {
    const bool is_kept = has_characters(token, rules_.least_characters);
    if (is_kept) tokens.push_back(token);
    return is_kept;
  }

  TokenRules rules_;
  std::vector<std::shared_ptr<const RE2>> separators_;
  std::shared_ptr<const RE2> expression_;
};

void infer_tokens(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  [[maybe_unused]] const TokenRules checked(node);
  const Fact& input = inputs[0];
  outputs[0] = {.type = ElementType::kString, .dims = input.dims};
  if (!input.dims) return;
  if (input.rank() != 1 && input.rank() != 2) {
    fail(ErrorKind::kRuntime, "the input must have shape [C] or [N, C], but has shape {}",
         to_string(*input.dims));
  }
  outputs[0].dims->emplace_back();
}

}  // namespace

Operator tokenizer_operator() {
  return {.name = "Tokenizer",
          .domain = kMicrosoftDomain,
          .attributes = {{"mark", AttributeType::kInt},
                         {"mincharnum", AttributeType::kInt},
                         {"pad_value", AttributeType::kString},
                         {"separators", AttributeType::kStringList},
                         {"tokenexp", AttributeType::kString}},
          .types = kStrings,
          .infer = infer_tokens,
          .prepare = [](const Node& node) -> Kernel { return TextTokenizer(node); },
          .makes_outputs = true};
}

}  // namespace pellucid
