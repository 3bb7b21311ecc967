// Operators that join, split, clean and match strings.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/fail.h"
#include "core/utf8.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"
#include "ops/text/letter_case.h"
#include "ops/text/regex.h"
#include "ops/text/tokenizer.h"

namespace pellucid {
namespace {

void infer_concat(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0].type = ElementType::kString;
  if (inputs[0].dims && inputs[1].dims) {
    outputs[0].dims = broadcast_dims(*inputs[0].dims, *inputs[1].dims);
  }
}

void run_concat(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape& shape = outputs[0].shape();
  const Strides first = broadcast_strides(inputs[0].shape(), shape);
  const Strides second = broadcast_strides(inputs[1].shape(), shape);
  Shape index(shape.size(), 0);
  for (std::string& result : outputs[0].values<std::string>()) {
    result = inputs[0].values<std::string>()[offset_of(index, first)] +
             inputs[1].values<std::string>()[offset_of(index, second)];
    next_index(index, shape);
  }
}

/// Unicode's property White_Space.
bool is_space(const Utf8Character& character) {
  constexpr std::u32string_view kSingles = U" \x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000";
  const char32_t code = character.code;
  return character.valid && ((code >= '\t' && code <= '\r') || (code >= 0x2000 && code <= 0x200A) ||
                             kSingles.find(code) != std::u32string_view::npos);
}

/// A negative `most_splits` sets no limit.
std::vector<std::string_view> split_at_spaces(std::string_view text, int64_t most_splits) {
  std::vector<std::string_view> parts;
  for (bool follows_space = true; !text.empty();) {
    const Utf8Character character = take_character(text);
    if (is_space(character)) {
      follows_space = true;
      continue;
    }
    if (follows_space && (most_splits < 0 || std::ssize(parts) <= most_splits)) {
      parts.push_back(character.bytes);
    } else {
      parts.back() = {parts.back().begin(), text.begin()};
    }
    follows_space = false;
  }
  return parts;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view delimiter,
                                       int64_t most_splits) {
  std::vector<std::string_view> parts;
  while (std::ssize(parts) != most_splits) {
    const size_t end = text.find(delimiter);
    if (end == std::string_view::npos) break;
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  parts.push_back(text);
  return parts;
}

void infer_split(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kString, .dims = inputs[0].dims};
  if (outputs[0].dims) outputs[0].dims->emplace_back();
  outputs[1] = {.type = ElementType::kInt64, .dims = inputs[0].dims};
}

void run_split(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::string delimiter = node.attributes.text("delimiter", "");
  const int64_t most_splits = node.attributes.integer("maxsplit", -1);
  std::vector<std::vector<std::string_view>> rows;
  int64_t width = 0;
  for (const std::string& text : inputs[0].values<std::string>()) {
    rows.push_back(delimiter.empty() ? split_at_spaces(text, most_splits)
                                     : split_at(text, delimiter, most_splits));
    width = std::max<int64_t>(width, std::ssize(rows.back()));
  }
  Shape shape = inputs[0].shape();
  outputs[1] = Tensor(ElementType::kInt64, shape);
  shape.push_back(width);
  outputs[0] = Tensor(ElementType::kString, shape);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    std::ranges::copy(rows[row], outputs[0].values<std::string>().begin() + row * width);
    outputs[1].values<int64_t>()[row] = std::ssize(rows[row]);
  }
}

using CharacterMap = char32_t (*)(char32_t);

/// Null for no change.
CharacterMap case_change_of(const Node& node) {
  constexpr std::array<CharacterMap, 3> kChanges{nullptr, to_lower, to_upper};
  return kChanges[choice_of(node, "case_change_action", {"NONE", "LOWER", "UPPER"})];
}

std::string changed(const std::string& text, CharacterMap map) {
  return map != nullptr ? map_characters(text, map) : text;
}

void infer_normalizer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  case_change_of(node);
  const Fact& input = inputs[0];
  outputs[0].type = ElementType::kString;
  if (!input.dims) return;
  if (input.rank() != 1 && (input.rank() != 2 || input.dims->front().differs_from(1))) {
    fail(ErrorKind::kRuntime, "the input must have shape [C] or [1, C], but has shape {}",
         to_string(*input.dims));
  }
  outputs[0].dims.emplace(input.rank(), 1).back() = Dim();
}

Kernel prepare_normalizer(const Node& node) {
  const CharacterMap fold = attribute<bool>(node, "is_case_sensitive") ? nullptr : fold_case;
  const auto stopwords = std::make_shared<std::unordered_set<std::string>>();
  for (const std::string& word : list_of<std::string>(node, "stopwords")) {
    stopwords->insert(changed(word, fold));
  }
  return [=, change = case_change_of(node)](Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    std::vector<std::string> kept;
    for (const std::string& word : inputs[0].values<std::string>()) {
      if (!stopwords->contains(changed(word, fold))) kept.push_back(changed(word, change));
    }
    if (kept.empty()) kept.emplace_back();
    Shape shape = inputs[0].shape();
    shape.back() = std::ssize(kept);
    outputs[0] = Tensor::of(shape, kept);
  };
}

void infer_full_match(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kBool, .dims = inputs[0].dims};
}

Kernel prepare_full_match(const Node& node) {
  const auto regex = compile_pattern(node.attributes.text("pattern", ""));
  return [regex](Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    std::ranges::transform(inputs[0].values<std::string>(), outputs[0].values<bool>().begin(),
                           [&](const std::string& text) { return RE2::FullMatch(text, *regex); });
  };
}

}  // namespace

std::span<const Operator> string_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "StringConcat",
       .since = 20,
       .inputs = {2, 2},
       .types = kStrings,
       .infer = infer_concat,
       .reference = run_concat},
      {.name = "StringSplit",
       .since = 20,
       .outputs = {2, 2},
       .attributes = {{"delimiter", AttributeType::kString}, {"maxsplit", AttributeType::kInt}},
       .types = kStrings,
       .infer = infer_split,
       .reference = run_split,
       .makes_outputs = true},
      {.name = "StringNormalizer",
       .since = 10,
       .attributes = {{"case_change_action", "NONE"},
                      {"is_case_sensitive", 0},
                      {"locale", AttributeType::kString},
                      {"stopwords", AttributeType::kStringList}},
       .types = kStrings,
       .infer = infer_normalizer,
       .prepare = prepare_normalizer,
       .makes_outputs = true},
      {.name = "RegexFullMatch",
       .since = 20,
       .attributes = {{"pattern", AttributeType::kString}},
       .types = kStrings,
       .infer = infer_full_match,
       .prepare = prepare_full_match},
      tokenizer_operator(),
  };
  return kOperators;
}

}  // namespace pellucid
