#include "tools/render/value_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "core/utf8.h"
#include "tools/render/digest.h"
#include "tools/render/terminal.h"

namespace pellucid {
namespace {

using Texts = std::vector<std::string>;

/// Longer lists and tensors are abridged even in the exact style.
constexpr int64_t kMostExactElements = 10;

std::string listed(std::span<const std::string> items, std::string_view separator) {
  return joined(items, separator, [](const std::string& item) { return item; });
}

std::string last_characters(std::string_view text, size_t count) {
  size_t length = 0;
  for (std::string_view rest = text; !rest.empty(); ++length) take_character(rest);
  for (; length > count; --length) take_character(text);
  return std::string(text);
}

std::string digest_text(uint64_t hash) { return fmt::format(" #{:012x}", hash >> 16); }

/// The shortest that reads back the same, always with a point or an exponent.
template <typename Real>
std::string real_text(Real value) {
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

double read_real(std::string_view text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

bool has_legible_elements(const Tensor& tensor) {
  return tensor.type() == ElementType::kString || kRunnableTypes.kSet.contains(tensor.type());
}

/// The first `most` elements. `widen` shows a float32 with the digits of a double, as Python does.
Texts element_texts(Tensor tensor, int64_t most, bool widen) {
  const int64_t count = std::min(most, tensor.size());
  Texts texts;
  if (tensor.type() == ElementType::kString) {
    for (const std::string& text : tensor.values<std::string>().first(count)) {
      texts.push_back(python_string(text));
    }
    return texts;
  }
  Tensor start = Tensor::view(tensor.type(), {count}, tensor.data());
  if (kHalfTypes.kSet.contains(start.type())) start = convert(start, ElementType::kFloat32);
  if (start.type() == ElementType::kFloat32 && !widen) {
    for (const float value : start.values<float>()) texts.push_back(real_text(value));
  } else if (kFloats.kSet.contains(start.type())) {
    for (const double value : to_doubles(start)) texts.push_back(real_text(value));
  } else {
    for (const int64_t value : to_integers(start)) {
      if (start.type() == ElementType::kBool) {
        texts.emplace_back(value != 0 ? "True" : "False");
      } else if (start.type() == ElementType::kUint64) {
        texts.push_back(std::to_string(static_cast<uint64_t>(value)));
      } else {
        texts.push_back(std::to_string(value));
      }
    }
  }
  return texts;
}

/// NumPy's way: one notation for all, and the points lined up.
void align_reals(const std::vector<double>& values, double scientific_from, Texts& texts) {
  constexpr size_t kMostDecimals = 8;
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  const bool scientific = most >= scientific_from || least < 0.99999e-4 || most / least > 1000;
  const auto spell = [&](double value, size_t decimals) {
    return scientific ? fmt::format("{:#.{}e}", value, decimals)
                      : fmt::format("{:#.{}f}", value, decimals);
  };
  std::vector<size_t> decimals(values.size());
  size_t widest = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    const double rounded = read_real(spell(read_real(texts[i]), kMostDecimals));
    while (decimals[i] < kMostDecimals && read_real(spell(rounded, decimals[i])) != rounded) {
      ++decimals[i];
    }
    widest = std::max(widest, decimals[i]);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    texts[i] = scientific ? spell(values[i], widest)
                          : spell(values[i], decimals[i]).append(widest - decimals[i], ' ');
  }
}

std::string array_text(const Tensor& tensor) {
  const ElementType type = tensor.type();
  Texts texts = element_texts(tensor, tensor.size(), false);
  if ((kFloats + kHalfTypes).kSet.contains(type)) {
    align_reals(to_doubles(tensor), type == ElementType::kFloat64 ? 1e8 : 1e6, texts);
  }
  size_t width = type == ElementType::kBool ? std::string_view("False").size() : 0;
  for (const std::string& text : texts) width = std::max(width, text.size());
  if (type != ElementType::kString) {
    for (std::string& text : texts) text.insert(0, width - text.size(), ' ');
  }
  const bool implied = Types<double, int64_t, bool>::kSet.contains(type) && !texts.empty();
  return fmt::format("array([{}]{}{})", listed(texts, ", "), implied ? "" : ", dtype=",
                     implied ? "" : (type == ElementType::kString ? "object" : name_of(type)));
}

std::string tuple_text(const Shape& shape) {
  const std::string sizes = joined(shape, ", ", [](int64_t size) { return std::to_string(size); });
  return '(' + sizes + (shape.size() == 1 ? ",)" : ")");
}

std::string exact_elements(const Tensor& tensor) {
  if (!has_legible_elements(tensor) || tensor.size() > kMostExactElements) {
    return digest_text(digest(tensor));
  }
  return " [" + listed(element_texts(tensor, tensor.size(), false), ", ") + ']';
}

/// The start of the tensor as nested lists.
std::string tensor_start(const Tensor& tensor) {
  constexpr size_t kCharacters = 10;
  if (!has_legible_elements(tensor)) return fmt::format("{}...", name_of(tensor.type()));
  if (tensor.size() == 0) return "[]";
  std::string text(tensor.rank(), '[');
  int64_t count = 0;
  for (const std::string& element : element_texts(tensor, kCharacters, true)) {
    ++count;
    size_t closed = 0;
    int64_t block = 1;
    for (int axis = tensor.rank(); axis-- > 0;) {
      block *= tensor.shape()[axis];
      if (count % block != 0) break;
      ++closed;
    }
    text.append(element).append(closed, ']');
    if (count < tensor.size()) text.append(", ").append(closed, '[');
  }
  return cut_short(text, kCharacters);
}

class AttributeWriter {
 public:
  AttributeWriter(const AttributeValue& value, AttributeStyle style)
      : value_(value), style_(style) {}

  std::string operator()(int64_t value) const { return std::to_string(value); }

  std::string operator()(float value) const {
    if (style_ == AttributeStyle::kFamiliar) return fmt::format("{:.2f}", value);
    return is_exact() ? real_text(value) : real_text(double{value});
  }

  std::string operator()(const std::string& value) const {
    std::string text = bytes_text(value);
    if (cut_short(text, 50) == text) return text;
    return cut_short(text, 40) + last_characters(text, 10) + mark();
  }

  std::string operator()(const Tensor& tensor) const {
    if (!is_exact()) return tensor_start(tensor);
    return std::string(name_of(tensor.type())) + tuple_text(tensor.shape()) +
           exact_elements(tensor);
  }

  std::string operator()(const std::vector<int64_t>& items) const {
    const size_t most = style_ == AttributeStyle::kFamiliar ? items.size() : 5;
    return list(items, most, 3, *this);
  }

  std::string operator()(const std::vector<float>& items) const {
    return list(items, 4, 2,
                [&](float item) { return is_exact() ? real_text(item) : real_text(double{item}); });
  }

  std::string operator()(const Texts& items) const {
    return items.size() <= 4 ? joined(items, ",", bytes_text) : list(items, 4, 2, bytes_text);
  }

  std::string operator()(const std::vector<Tensor>& items) const {
    return list(items, 4, 2, *this);
  }
  std::string operator()(const AttributeReference& value) const {
    return '$' + printable(value.name);
  }
  std::string operator()(const OpaqueAttribute& /*value*/) const { return "<type>" + mark(); }
  std::string operator()(const Subgraph& /*graph*/) const { return "<graph>"; }
  std::string operator()(const std::vector<Subgraph>& /*graphs*/) const { return "<graphs>"; }

 private:
  static std::string bytes_text(const std::string& text) { return 'b' + python_string(text); }

  bool is_exact() const { return style_ == AttributeStyle::kExact; }
  std::string mark() const { return is_exact() ? digest_text(digest(value_)) : ""; }

  /// All of up to `most` items; of more, their count and `kept` from each end.
  template <typename T, typename Text>
  std::string list(const std::vector<T>& items, size_t most, size_t kept, const Text& text) const {
    if (items.size() <= (is_exact() ? kMostExactElements : most)) {
      return '[' + joined(items, ",", text) + ']';
    }
    return fmt::format("{}:[{}...{}]{}", items.size(),
                       joined(std::span(items).first(kept), ",", text),
                       joined(std::span(items).last(kept), ",", text), mark());
  }

  const AttributeValue& value_;
  AttributeStyle style_;
};

std::string element_type_text(const ValueType& type) {
  std::string element = fmt::format(
      "dtype('{}')", type.element == ElementType::kString ? "O" : name_of(type.element));
  const std::string content = joined(type.content, "", element_type_text);
  switch (type.kind) {
    using enum ValueType::Kind;
    case kTensor:
      return element;
    case kSparseTensor:
      return "sparse(" + element + ')';
    case kSequence:
      return "sequence(" + content + ')';
    case kOptional:
      return "optional(" + content + ')';
    case kMap:
      return "map(" + element + ", " + content + ')';
    case kUndeclared:
      break;
  }
  return "'NOTENSOR'";
}

}  // namespace

std::string cut_short(std::string_view text, size_t count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) take_character(rest);
  return std::string(text.substr(0, text.size() - rest.size())) + (rest.empty() ? "" : "...");
}

std::string python_string(std::string_view text) {
  const auto has = [&](char letter) { return text.find(letter) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  std::string escaped;
  for (const char letter : text) {
    if (letter == quote || letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return quote + printable(escaped) + quote;
}

std::string declared_type_text(const ValueType& type, bool exact) {
  const ValueType* inner = &type;
  while (!inner->content.empty()) inner = &inner->content.front();
  std::string shape = "None";
  if (inner->shape && (exact || !inner->shape->empty())) {
    const auto size_text = [](const Dimension& dimension) {
      return dimension.size.value_or(-1) >= 0 ? std::to_string(*dimension.size)
                                              : python_string(dimension.name);
    };
    shape = '[' + joined(*inner->shape, ", ", size_text) + ']';
  }
  return "type=" + element_type_text(type) + " shape=" + shape;
}

std::string initializer_text(const Tensor& tensor, bool exact) {
  std::string text =
      fmt::format("type={} shape={}", name_of(tensor.type()), tuple_text(tensor.shape()));
  if (exact) return text + " --" + exact_elements(tensor);
  if (tensor.size() < 5 && has_legible_elements(tensor)) text += " -- " + array_text(tensor);
  return text;
}

std::string attribute_text(const AttributeValue& value, AttributeStyle style) {
  return std::visit(AttributeWriter(value, style), value);
}

std::string shape_text(const ValueInfo& value) {
  if (value.type == ElementType::kUndefined) return "?";
  const std::string type(name_of(value.type));
  if (!value.shape) return type + "[...]";
  const auto size_text = [](const Dimension& dimension) {
    if (dimension.size) return std::to_string(*dimension.size);
    return dimension.name.empty() ? "?" : printable(dimension.name);
  };
  return type + '[' + joined(*value.shape, ", ", size_text) + ']';
}

}  // namespace pellucid
