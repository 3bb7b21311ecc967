#include "graph/attributes.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace pellucid {
namespace {

std::string_view kind_of(const AttributeValue& value) {
  static constexpr std::array<std::string_view, std::variant_size_v<AttributeValue>> kKinds = {
      "an integer",
      "a float",
      "a string",
      "a tensor",
      "a graph",
      "a list of integers",
      "a list of floats",
      "a list of strings",
      "a list of tensors",
      "a list of graphs",
      "a reference to a function's attribute",
      "of an unsupported kind"};
  return kKinds[value.index()];
}

}  // namespace

const AttributeValue* Attributes::find_value(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  return found == items_.end() ? nullptr : &found->value;
}

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  const auto* value = find<int64_t>(name);
  return value != nullptr ? *value : fallback;
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

float Attributes::real(std::string_view name, float fallback) const {
  const auto* value = find<float>(name);
  return value != nullptr ? *value : fallback;
}

std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  const auto* value = find<std::string>(name);
  return value != nullptr ? *value : std::string(fallback);
}

std::vector<int64_t> Attributes::integers(std::string_view name,
                                          std::vector<int64_t> fallback) const {
  if (const auto* value = find<std::vector<int64_t>>(name)) return *value;
  return fallback;
}

void Attributes::set(std::string_view name, AttributeValue value) {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  if (found != items_.end()) {
    found->value = std::move(value);
  } else {
    items_.push_back({std::string(name), std::move(value)});
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(items_, [&](const Attribute& item) { return item.name == name; });
}

void Attributes::fail_missing(std::string_view name) {
  fail(ErrorKind::kInvalidGraph, "the required attribute '{}' is missing", name);
}

void Attributes::fail_wrong_type(std::string_view name, const AttributeValue& found,
                                 const AttributeValue& expected) {
  fail(ErrorKind::kInvalidGraph, "attribute '{}' is {}, but must be {}", name, kind_of(found),
       kind_of(expected));
}

}  // namespace pellucid
