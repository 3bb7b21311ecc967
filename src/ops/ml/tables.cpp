#include "ops/ml/tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

template <typename T>
Tensor view_of(const std::vector<T>& list) {
  return Tensor::view(kElementTypeOf<T>, {std::ssize(list)}, const_cast<T*>(list.data()));
}

Tensor table_of(const AttributeValue& value, std::string_view name) {
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) return view_of(*list);
  if (const auto* list = std::get_if<std::vector<float>>(&value)) return view_of(*list);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) return view_of(*list);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || !(kStrings | kRunnableTypes).contains(tensor->type())) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' must hold numbers or strings", name);
  }
  return tensor->reshaped({tensor->size()});
}

/// Integers that are equal where the numbers are.
std::vector<int64_t> codes_of(const Tensor& numbers) {
  if (kIntegers.kSet.contains(numbers.type())) return to_integers(numbers);
  std::vector<int64_t> codes;
  codes.reserve(numbers.size());
  for (const double x : to_doubles(numbers)) {
    codes.push_back(std::isnan(x) ? -1 : std::bit_cast<int64_t>(x == 0 ? 0.0 : x));
  }
  return codes;
}

}  // namespace

Tensor find_table(const Node& node, std::initializer_list<std::string_view> names) {
  Tensor found;
  std::string_view found_name;
  for (const std::string_view name : names) {
    const AttributeValue* value = node.attributes.find_value(name);
    if (value == nullptr) continue;
    Tensor table = table_of(*value, name);
    if (table.size() == 0) continue;
    if (found.size() != 0) {
      fail(ErrorKind::kInvalidGraph, "attributes '{}' and '{}' exclude each other", found_name,
           name);
    }
    found = std::move(table);
    found_name = name;
  }
  return found;
}

Tensor required_table(const Node& node, std::initializer_list<std::string_view> names) {
  Tensor table = find_table(node, names);
  if (table.size() != 0) return table;
  std::string list;
  for (const std::string_view name : names) {
    list += fmt::format("{}'{}'", list.empty() ? "" : " or ", name);
  }
  fail(ErrorKind::kInvalidGraph, "the required attribute {} is missing or empty", list);
}

std::vector<double> numbers_of(const Node& node, std::initializer_list<std::string_view> names) {
  const Tensor table = find_table(node, names);
  if (table.type() == ElementType::kString) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' must hold numbers", *names.begin());
  }
  return table.size() == 0 ? std::vector<double>() : to_doubles(table);
}

void require_length(std::string_view name, int64_t length, int64_t expected) {
  if (length != expected) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' must have {} elements, but has {}", name,
         expected, length);
  }
}

KeyIndex::KeyIndex(const Tensor& keys) {
  int64_t position = 0;
  if (keys.type() == ElementType::kString) {
    for (const std::string& key : keys.values<std::string>()) strings_[key] = position++;
  } else if (keys.size() != 0) {
    for (const int64_t code : codes_of(keys)) numbers_[code] = position++;
  }
}

std::vector<int64_t> KeyIndex::positions(const Tensor& values) const {
  std::vector<int64_t> result;
  result.reserve(values.size());
  const auto look_up = [&](const auto& index, const auto& key) {
    const auto found = index.find(key);
    result.push_back(found != index.end() ? found->second : kNotFound);
  };
  if (values.type() == ElementType::kString) {
    for (const std::string& value : values.values<std::string>()) look_up(strings_, value);
  } else {
    for (const int64_t code : codes_of(values)) look_up(numbers_, code);
  }
  return result;
}

void take_into(const Tensor& table, std::span<const int64_t> positions, const Tensor& fallback,
               Tensor& target) {
  visit_storage(target.type(), [&]<typename T>(const T&) {
    const T* from = reinterpret_cast<const T*>(table.data());
    const T* otherwise = reinterpret_cast<const T*>(fallback.data());
    T* to = reinterpret_cast<T*>(target.data());
    for (const int64_t at : positions) *to++ = at == kNotFound ? *otherwise : from[at];
  });
}

Tensor zero_of(ElementType type) {
  Tensor zero(type, {});
  if (type != ElementType::kString) std::fill_n(zero.data(), zero.byte_size(), std::byte{0});
  return zero;
}

}  // namespace pellucid
