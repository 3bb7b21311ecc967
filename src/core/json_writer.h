#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace pellucid {

/// Appends JSON to a string. Whatever the values, the result is valid: text is escaped, bytes that
/// are not UTF-8 become U+FFFD, and other than finite numbers "NaN", "Infinity" and "-Infinity".
class JsonWriter {
 public:
  /// The outermost `indented_levels` of containers have a line for each member.
  explicit JsonWriter(std::string& out, size_t indented_levels = 0)
      : out_(out), indented_levels_(indented_levels) {}

  /// `fill()` writes the members.
  template <typename Fill>
  void object(const Fill& fill) {
    open('{');
    fill();
    close('}');
  }
  /// `write(item)` writes one value for each item.
  template <typename Items, typename Write>
  void array(const Items& items, const Write& write) {
    open('[');
    for (const auto& item : items) write(item);
    close(']');
  }
  template <typename Items>
  void array(const Items& items) {
    array(items, [this](const auto& item) { this->value(item); });
  }

  /// Names the next value.
  JsonWriter& key(std::string_view name);

  void value(std::string_view text);
  void value(float number);
  void value(double number);
  template <std::integral T>
  void value(T number) {
    if constexpr (std::same_as<T, bool>) {
      literal(number ? "true" : "false");
    } else {
      literal(std::to_string(number));
    }
  }
  void null() { literal("null"); }
  /// `count` / 1000 with three decimals, exactly.
  void thousandths(int64_t count);

 private:
  void open(char bracket);
  void close(char bracket);
  void literal(std::string_view text);
  void begin_value();
  void new_line();

  std::string& out_;
  size_t indented_levels_;
  size_t level_ = 0;
  bool container_empty_ = true;
  bool after_key_ = false;
};

}  // namespace pellucid
