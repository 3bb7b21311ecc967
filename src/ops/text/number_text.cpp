#include "ops/text/number_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

template <typename T>
std::string print(T value) {
  if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
    // The least double has 324 places after the point.
    std::array<char, 400> text{};
    char* first = text.data();
    return {first, std::to_chars(first, first + text.size(), value, std::chars_format::fixed).ptr};
  }
}

template <typename T>
void print_as(const Tensor& numbers, Tensor& strings) {
  const Tensor wide = convert(numbers, kElementTypeOf<T>);
  std::ranges::transform(wide.values<T>(), strings.values<std::string>().begin(), print<T>);
}

/// Nothing unless the whole text, but for spaces around it, is a number that T can hold.
template <typename T>
std::optional<T> parse(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <typename T>
T parse_real(const std::string& text) {
  if (const auto value = parse<T>(text)) return *value;
  // Beyond the range of T, so it becomes zero or infinite.
  if (const auto value = parse<long double>(text)) return static_cast<T>(*value);
  fail(ErrorKind::kInvalidArgument, "cannot read '{}' as a number", text);
}

/// The low 64 bits of a whole number; any other is cast as a float is.
uint64_t parse_integer(const std::string& text, ElementType type) {
  if (const auto value = parse<int64_t>(text)) return static_cast<uint64_t>(*value);
  if (const auto value = parse<uint64_t>(text)) return *value;
  return to_integers(convert(Tensor::of<double>({}, {parse_real<double>(text)}), type))[0];
}

template <typename T, typename Parser>
Tensor parse_as(const Tensor& strings, Parser parser) {
  Tensor numbers(kElementTypeOf<T>, strings.shape());
  std::ranges::transform(strings.values<std::string>(), numbers.values<T>().begin(), parser);
  return numbers;
}

}  // namespace

void print_numbers(const Tensor& numbers, Tensor& strings) {
  const ElementType type = numbers.type();
  if (type == ElementType::kFloat64) return print_as<double>(numbers, strings);
  if (type == ElementType::kUint64) return print_as<uint64_t>(numbers, strings);
  if ((kSmallFloats | kFloats | kHalfTypes).contains(type))
    return print_as<float>(numbers, strings);
  print_as<int64_t>(numbers, strings);
}

Tensor parse_numbers(const Tensor& strings, ElementType type) {
  if (type == ElementType::kFloat32) return parse_as<float>(strings, parse_real<float>);
  if (!kIntegers.kSet.contains(type)) return parse_as<double>(strings, parse_real<double>);
  return parse_as<uint64_t>(strings,
                            [=](const std::string& text) { return parse_integer(text, type); });
}

}  // namespace pellucid
